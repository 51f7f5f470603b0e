//! Silence is a call, so that no magic word can be quoted into a reply or out of one.

use super::{Builtin, Done, Error, Invocation, Parameter, Roles};

pub const TOOL: Builtin = Builtin {
    parameters: &[Parameter::text("reason", "Why, for the operator.").optional()],
    grant: Roles::Anyone,
    ..Builtin::new(
        "no_reply",
        "End without sending a reply: for a mere thank-you, spam, or when there is nothing to report.",
        |call| Box::pin(run(call)),
    )
};

async fn run(_: &Invocation<'_>) -> Result<Done, Error> {
    Ok(Done::text("Nothing more is sent.").ending_run())
}
