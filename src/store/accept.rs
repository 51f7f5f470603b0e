//! The transaction behind `250`: dedupe, thread, charge the reply budgets, queue.

use rusqlite::{Connection, params};
use sha2::{Digest, Sha256};

use super::identities::{Meeting, meet};
use super::messages::{join_thread, keep_original, thread_of};
use super::sql::{Json, Sql};
use super::{Hub, Result, activity, bridges, budgets, events, jobs, now, outbox, overtaking};
use crate::config::Limits;
use crate::envelope::{Arrival, Envelope, Handling, Trust, new_id};
use crate::mail::Kind;

pub struct Accepted {
    pub id: String,
    pub persona: String,
    /// It was accepted before, under this id.
    pub duplicate: bool,
}

impl Hub {
    pub async fn accept(&self, mut arrival: Arrival, limits: Limits, meeting: Meeting) -> Result<Vec<Accepted>> {
        let size = arrival.raw.as_ref().map_or(0, Vec::len);
        let new_work = self.new_work.clone();
        let accept_all = move |db: &Connection| {
            // From inside the transaction, so that the worker's claim can still join it and share its fsync.
            new_work.notify_one();
            let mut original = None;
            let (mut accepted, mut is_news) = (Vec::new(), false);
            for mut envelope in std::mem::take(&mut arrival.envelopes) {
                is_news |= meet(db, &mut envelope, meeting)?;
                accepted.push(accept(db, &arrival, envelope, &mut original, &limits)?);
            }
            bridges::advance(db, &arrival.cursors)?;
            Ok((accepted, is_news))
        };
        let accepted = self.db.write_sized(size, accept_all).await;
        self.failing.store(accepted.is_err(), std::sync::atomic::Ordering::Relaxed);
        let (accepted, is_news) = accepted?;
        if is_news {
            self.new_people.notify_one();
        }
        Ok(accepted)
    }
}

fn accept(
    db: &Connection,
    arrival: &Arrival,
    mut envelope: Envelope,
    original: &mut Option<i64>,
    limits: &Limits,
) -> rusqlite::Result<Accepted> {
    let (persona, key) = (envelope.persona.clone(), dedupe_key(&arrival.fingerprint, &envelope));
    if let Some(id) = db.value("SELECT id FROM messages WHERE dedupe_key = ?", [key])? {
        return Ok(Accepted { id, persona, duplicate: true });
    }
    if let (None, Some(raw)) = (&original, &arrival.raw) {
        *original = Some(keep_original(db, raw)?);
    }
    let id = new_id();
    let known = arrival.cites.iter().find_map(|cited| thread_of(db, &persona, cited).transpose());
    let thread = arrival.thread.clone().or(known.transpose()?).unwrap_or_else(|| id.clone());
    // Cited ids count too: a smarthost may have replaced ours with one that we meet only here.
    for external_id in envelope.message.external_id.iter().chain(&arrival.cites) {
        join_thread(db, &persona, external_id, &thread)?;
    }
    let (speaker, is_new) = (&envelope.message.speaker, !envelope.scheduled && !envelope.handling.is_sequel());
    db.run(
        "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        params![id, persona, thread, speaker.contact, key, *original, now(), envelope.route.as_ref().map(Json)],
    )?;
    if let Some(bounce) = &arrival.bounce {
        outbox::record_bounce(db, &persona, bounce)?;
    } else if speaker.trust >= Trust::Proven && envelope.message.kind == Kind::Person && is_new {
        outbox::lift_suppression(db, &speaker.contact)?;
    }
    if limits.enabled
        && envelope.handling == Handling::Run
        && let Some(spent) = budgets::charge(db, &envelope, &thread, arrival.exempt, limits)?
    {
        envelope.handling = Handling::OverBudget(spent);
    }
    jobs::enqueue(db, &id, &persona, &thread)?;
    db.run("INSERT INTO job_contents (id, envelope) VALUES (?, ?)", params![id, Json(&envelope)])?;
    if let Handling::TakeOver(colleague) = &envelope.handling {
        overtaking::take_over(db, &id, colleague)?;
    } else if !envelope.handling.is_sequel() {
        activity::count_message(db)?;
        events::message_received(db, &id, &envelope)?;
    }
    if thread != id {
        overtaking::mark_stale(db, &thread)?;
    }
    Ok(Accepted { id, persona, duplicate: false })
}

/// Queues further work on a message that has had its run, once for each `cause`.
pub(super) fn continue_thread(db: &Connection, thread: &str, envelope: Envelope, cause: &str) -> rusqlite::Result<()> {
    let arrival = Arrival { thread: Some(thread.into()), fingerprint: cause.into(), ..Arrival::default() };
    accept(db, &arrival, envelope, &mut None, &Limits::default()).map(drop)
}

/// The id of the job that [`continue_thread`] has queued for `cause`.
pub(super) fn sequel(db: &Connection, envelope: &Envelope, cause: &str) -> rusqlite::Result<Option<String>> {
    let key = dedupe_key(cause.as_bytes(), envelope);
    db.value("SELECT id FROM messages WHERE dedupe_key = ?", [key])
}

pub(super) fn dedupe_key(fingerprint: &[u8], envelope: &Envelope) -> [u8; 32] {
    let message = &envelope.message;
    let parts = [&envelope.persona, message.speaker.contact.as_str(), message.external_id.as_deref().unwrap_or("")];
    Sha256::new_with_prefix(parts.join("\0")).chain_update([0]).chain_update(fingerprint).finalize().into()
}
