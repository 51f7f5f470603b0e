//! The `note_gap` tool. The model names a question it could not answer, and the run's commit records it for the team.

use schemars::JsonSchema;

use super::{Builtin, Done, Error, Invocation, Roles};

pub const TOOL: Builtin = Builtin {
    grant: Roles::Anyone,
    is_of_use: |run| !run.envelope.scheduled && !run.standing().is_admin(),
    ..Builtin::new::<Arguments>(
        "note_gap",
        "Note a question that your knowledge should answer and does not, so that the team can add it. Then reply as usual.",
        |call| Box::pin(run(call)),
    )
};

#[derive(JsonSchema, serde::Deserialize)]
struct Arguments {
    /// In one general sentence, without names or other personal details.
    question: String,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    match call.arguments::<Arguments>()?.question.trim() {
        "" => Err(Error::refused("the question is empty.")),
        _ => Ok(Done::text("Noted. Nobody will answer the sender because of this, so promise nothing.")),
    }
}
