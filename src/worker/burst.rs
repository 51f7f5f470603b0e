//! Answers several queued mails from one person with a single reply.

use crate::envelope::{EMAIL, Envelope, Handling, Route};
use crate::gateway::Gateway;
use crate::identity;
use crate::model::estimate_tokens;
use crate::persona::Persona;
use crate::store::{self, Job};

/// The most mails that are answered together. Each must fit a share of the history budget, so the run sees them all.
const LONGEST_BURST: u32 = 10;

/// Leaves this message to the run for the same person's next one, if that is queued. Returns true if it did.
pub async fn leave_to_next(gateway: &Gateway, persona: &Persona, job: &Job) -> store::Result<bool> {
    let (hub, message) = (&gateway.hub, &job.envelope.message);
    // A mail with attachments gets its own run, because history has no images and only the start of a long file.
    let fits = message.attachments.is_empty()
        && estimate_tokens(message.own_words()) < gateway.config.prompt.history / (2 * LONGEST_BURST as usize);
    if !persona.additions().answer_together || message.channel != EMAIL || job.envelope.scheduled || !fits {
        return Ok(false);
    }
    let Some((later, next)) = hub.next_in_line(&job.id).await? else { return Ok(false) };
    if !continues(&job.envelope, &next) || hub.left_to(&job.id).await? + 1 >= LONGEST_BURST {
        return Ok(false);
    }
    hub.answer_with(&job.id, later).await.map(|()| true)
}

/// Returns whether the run for `next` will have the same audience, and so will be shown `first`.
fn continues(first: &Envelope, next: &Envelope) -> bool {
    let (one, other) = (&first.message, &next.message);
    matches!((&first.route, &next.route), (Some(Route::Mail(_)), Some(Route::Mail(_))))
        && next.handling == Handling::Run
        && !next.scheduled
        && !identity::is_link_command(other)
        && (&one.speaker.contact, &one.parties) == (&other.speaker.contact, &other.parties)
        && first.reply_recipients() == next.reply_recipients()
}
