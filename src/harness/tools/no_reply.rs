//! The `no_reply` tool. Silence is a tool call because a magic word in the text could be triggered by a quote.

use schemars::JsonSchema;

use super::{Builtin, Done, Error, Invocation, Roles};

pub const TOOL: Builtin = Builtin {
    grant: Roles::Anyone,
    ..Builtin::new::<Arguments>(
        "no_reply",
        "End without sending a reply: for a mere thank-you, spam, or when there is nothing to report.",
        |call| Box::pin(run(call)),
    )
};

#[derive(JsonSchema)]
#[expect(dead_code, reason = "the operator reads it in the thread, with the call")]
struct Arguments {
    /// Why, for the operator.
    reason: Option<String>,
}

async fn run(_: &Invocation<'_>) -> Result<Done, Error> {
    Ok(Done::text("Nothing more is sent.").ending_run())
}
