//! Errands: tasks that a persona carries out with outsiders. Their runs have only a brief and the tools lent to them.

pub mod answers;
pub mod letters;

use chrono::{DateTime, Utc};

use crate::envelope::{Contact, Envelope, Handling, Route};
use crate::gateway::Gateway;
use crate::store::{self, Errand, ErrandState, Job};

impl Errand {
    /// Returns whether `contact` is the principal or an outsider of this errand, and so may see the brief.
    pub fn includes(&self, contact: &Contact) -> bool {
        self.terms.principal == *contact || self.terms.outsiders.contains(contact)
    }

    pub fn outsiders_in_words(&self) -> String {
        self.terms.outsiders.iter().map(Contact::label).collect::<Vec<_>>().join(", ")
    }
}

/// Prepares a job for its errand, if it has one. Returns false if the job was queued by an errand that has since ended.
pub async fn admit(gateway: &Gateway, job: &mut Job) -> store::Result<bool> {
    let Some(errand) = narrow_reply(gateway, &job.id, &job.thread, &mut job.envelope).await? else {
        return Ok(!Errand::has_set_going(&job.envelope));
    };
    if !job.envelope.scheduled && job.envelope.handling == Handling::Run {
        gateway.hub.hear_outsider(errand.id).await?;
    }
    Ok(true)
}

/// Returns the errand in which the speaker is an outsider, and removes from the reply's Cc anyone who is not part of
/// it. Otherwise an outsider could expose the brief by copying people in.
pub async fn narrow_reply(
    gateway: &Gateway,
    job: &str,
    thread: &str,
    envelope: &mut Envelope,
) -> store::Result<Option<Errand>> {
    let mut errands = gateway.hub.errand_in(thread, job).await?.into_iter();
    let errand = errands.find(|errand| errand.terms.outsiders.contains(&envelope.message.speaker.contact));
    if let (Some(errand), Some(Route::Mail(route))) = (&errand, &mut envelope.route) {
        route.cc.retain(|mailbox| errand.includes(&Contact::email(&mailbox.address)));
    }
    Ok(errand)
}

/// Chases or expires the errands that are due, and returns when the next one is due.
pub async fn advance(gateway: &Gateway, now: DateTime<Utc>) -> store::Result<Option<DateTime<Utc>>> {
    while let Some((errand, due)) = gateway.hub.next_errand_due().await? {
        if due > now {
            return Ok(Some(due));
        } else if errand.ends_at > now.max(Utc::now()) {
            gateway.hub.chase(errand).await?;
        } else {
            let report = gateway.personas.get(&errand.persona).and_then(|persona| letters::expiry(&persona, &errand));
            gateway.hub.end_errand(errand.id, (ErrandState::Expired, errand.outcome), None, report).await?;
        }
    }
    Ok(None)
}
