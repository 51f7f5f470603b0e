//! The `follow_up` tool ("Remind me on Friday").
//! It reruns the speaker's message later, in the same thread and with the same trust.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Done, Error, Invocation, Roles, times};
use crate::envelope::Trust;
use crate::store::FollowUp;

const NOTE_CHARS: usize = 400;
const FURTHEST_DAYS: i64 = 366;
/// The quota is low because anyone can forge an address, and each follow-up sends a mail to that address.
const UNPROVEN_QUOTA: u32 = 1;
const DUE: &str =
    "(The sender has written nothing new. The follow-up that you set in this thread is due: act on your note.)";

pub const TOOL: Builtin = Builtin {
    grant: Roles::Anyone,
    is_of_use: |run| !run.envelope.scheduled,
    offered: |config, _| config.limits.follow_ups > 0,
    ..Builtin::new::<Arguments>(
        "follow_up",
        "Come back to this thread once at a later time, as for \"remind me on Friday\". You are then shown your note, \
         and what you write goes to the same people. It cannot repeat.",
        |call| Box::pin(run(call)),
    )
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A local time (2030-01-31 09:00), a time with its offset (RFC 3339), or a delay (90m, 3d).
    when: String,
    /// What to do or say then, in a sentence or two.
    note: String,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Arguments { when, note }, run) = (call.arguments()?, call.run);
    if run.envelope.scheduled {
        return Err(Error::refused("a scheduled run cannot set a follow-up."));
    }
    if note.trim().is_empty() || note.chars().count() > NOTE_CHARS {
        return Err(Error::refused(format!("the note must have 1 to {NOTE_CHARS} characters.")));
    }
    let due_at = times::ahead(run, "when", &when, FURTHEST_DAYS)?;
    let (speaker, limit) = (&run.envelope.message.speaker, run.config.limits.follow_ups);
    let quota = if speaker.trust >= Trust::Proven { limit } else { UNPROVEN_QUOTA };
    let follow_up = FollowUp {
        id: call.key(),
        persona: run.persona.id().into(),
        thread: run.thread().to_string(),
        speaker: speaker.contact.clone(),
        due_at,
        // The note goes in a header. In the body, a link or address in it would count as written by the speaker.
        envelope: run.envelope.for_follow_up_run(DUE, vec![("Your note".into(), note.clone())]),
        note,
    };
    let due_at = run.set_follow_up(follow_up, quota).await?;
    let due_at = due_at.ok_or_else(|| Error::refused(format!("this sender may have no more than {quota} waiting.")))?;
    let done = Done::text(format!("Set for {}.", run.persona.zone().in_full(due_at)));
    // Later runs in the thread read the note, so they must inherit this run's exposure to foreign text.
    Ok(if call.exposure.foreign { done.foreign() } else { done })
}
