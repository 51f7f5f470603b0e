//! The `tell_owner` tool, which notifies the owner without a hand-off. Anyone can trigger it, so it is rate limited.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Done, Error, Invocation, Roles, attach};
use crate::outgoing::{self, verbatim};
use crate::store::Parcel;

const MESSAGE_CHARS: usize = 4_000;
/// Daily limits on notes: per sender, and per persona. Proven and unproven senders are counted separately.
const PROVEN_BUDGETS: (u32, u32) = (5, 50);
const UNPROVEN_BUDGETS: (u32, u32) = (1, 10);

pub const TOOL: Builtin = Builtin {
    grant: Roles::Anyone,
    offered: |config, _| config.owner_contact.is_some(),
    is_of_use: |run| run.config.owner_contact.as_ref().is_some_and(|it| !run.envelope.reply_recipients().contains(it)),
    shows: |run, argument| argument != "attachments" || run.has_files,
    ..Builtin::new::<Arguments>(
        "tell_owner",
        "Pass a message up to the person whom you work for, if they need to know. You go on answering here.",
        |call| Box::pin(run(call)),
    )
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// It must make sense to somebody who has not seen this conversation.
    #[serde(alias = "text", alias = "note", alias = "body")]
    message: String,
    /// Each is received/NAME, for a file of this conversation.
    #[serde(default)]
    attachments: Vec<String>,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Arguments { message, attachments }, run) = (call.arguments()?, call.run);
    if !(1..=MESSAGE_CHARS).contains(&message.trim().chars().count()) {
        return Err(Error::refused(format!("the message must have 1 to {MESSAGE_CHARS} characters.")));
    }
    let (speaker, name) = (&run.envelope.message.speaker, run.persona.profile.name());
    let text = format!(
        "{}\n{name} wrote this while answering in thread {}, and goes on answering there:\n\n{}",
        verbatim(&message),
        run.thread(),
        verbatim(&speaker.describe()),
    );
    let (subject, files) =
        (format!("A note from {name}: {}", run.envelope.message.subject), attach::read(call, attachments).await?);
    let parcel = outgoing::to_owner(run.config, run.persona, None, &subject, text, files.attachments);
    let parcel = Parcel { id: call.key(), ..parcel.ok_or(Error::refused("there is no owner."))? };
    // Unproven mail has separate budgets, so that a forger cannot use up a real person's.
    let (pool, (each, all)) =
        if run.is_proven() { ("", PROVEN_BUDGETS) } else { (" (unproven mail)", UNPROVEN_BUDGETS) };
    let budgets =
        [(format!("notes for {}{pool}", speaker.contact), each), (format!("notes of {}{pool}", run.persona.id()), all)];
    match run.send_within(parcel, budgets.into()).await? {
        true => Ok(Done::text("The owner is told. Their answer does not come back here, so promise none.")),
        false => Err(Error::refused("today's notes to the owner are used up, so this one was not sent.")),
    }
}
