//! Queues work that is not a new message: sends, approved calls, and a run for a message that had none.

use rusqlite::{Connection, params};
use sha2::{Digest, Sha256};

use super::identities::{Meeting, forms, meet};
use super::messages::place_of;
use super::sql::{Json, Name, Sql};
use super::threading::Place;
use super::{Accepted, Hub, Result, Ruling, jobs, now, overtaking, queue as entries};
use crate::envelope::{Contact, Envelope, Handling, Route};
use crate::ids::{MessageId, ThreadId};
use crate::work::{Outbound, Work};

/// The result of the operator's request to give a message a run.
#[derive(PartialEq)]
pub(crate) enum ForceRunResult {
    Queued,
    /// The message's job is already running.
    UnderWay,
    HadItsRun,
    /// The message has expired or been erased.
    Gone,
}

impl Hub {
    /// Queues a send, once for each `cause`. Without a `thread`, the send begins a new one.
    pub(crate) async fn send(&self, outbound: Outbound, thread: Option<ThreadId>, cause: String) -> Result<MessageId> {
        let size = outbound.said.attachments.iter().map(|file| file.bytes.len()).sum();
        let send = move |db: &Connection| queue(db, Work::Outbound(outbound), thread, cause.as_bytes());
        let accepted = self.db.write_sized(size, send).await?;
        self.new_work.notify_one();
        Ok(accepted.id.as_str().into())
    }

    /// Gives a stored message a run, whatever it was set aside or held for. `envelope` says where the reply goes.
    pub(crate) async fn insist_on_run(&self, id: MessageId, envelope: Envelope) -> Result<ForceRunResult> {
        let insisted = self.db.write(move |db| insist_on_run(db, &id, envelope)).await?;
        self.new_work.notify_one();
        Ok(insisted)
    }
}

/// Queues a send or a call, once for each `cause`. It joins the conversation of the message that it answers, and never
/// waits for that message's run.
pub(super) fn queue(db: &Connection, work: Work, thread: Option<ThreadId>, cause: &[u8]) -> rusqlite::Result<Accepted> {
    let persona = work.persona().to_owned();
    if let Some(id) = queued_for(db, &persona, cause)? {
        return Ok(Accepted { id, persona, duplicate: true });
    }
    let id = MessageId::generate();
    let thread = thread.unwrap_or_else(|| ThreadId::begun_by(&id));
    if let Work::Outbound(Outbound { agent_mail: Some(_), route: Some(Route::Mail(route)), .. }) = &work
        && let ([addressee], true) = (&route.to[..], *thread == *id)
    {
        super::threading::enter_addressee(db, &thread, &Contact::email(&addressee.address))?;
    }
    let answered = work.answers().map(|message| place_of(db, message)).transpose()?.flatten();
    let place = answered.unwrap_or_else(|| Place::main(thread));
    db.run(
        "INSERT INTO messages (id, persona, thread, conversation, speaker, answers, dedupe_key, received_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            id,
            persona,
            place.thread,
            place.conversation,
            work.author(),
            work.answers(),
            key(&persona, cause),
            now()
        ],
    )?;
    if let Work::Outbound(outbound @ Outbound { review: None, .. }) = &work {
        overtaking::answered(db, &place, outbound)?;
        // The persona's note that a colleague will answer does not count as the answer.
        if outbound.said.author.is_some() || super::hand_offs::colleague_in(db, &place)?.is_none() {
            super::desk::answered(db, &place.thread)?;
        }
        outbound
            .said
            .author
            .iter()
            .try_for_each(|it| super::outcomes::count_person(db, &place.thread, Some(it.address())))?;
    }
    jobs::enqueue_work(db, &id, &place, &work)?;
    Ok(Accepted { id: id.to_string(), persona, duplicate: false })
}

/// Queues a run that no new message has triggered, once for each `cause`, in the lane of the message `origin`. Without
/// a `place`, the run begins a new thread. Returns the run's thread.
pub(super) fn queue_run(
    db: &Connection,
    envelope: &Envelope,
    place: Option<Place>,
    (origin, answers): (&str, Option<&MessageId>),
    cause: &str,
) -> rusqlite::Result<ThreadId> {
    let id = MessageId::generate();
    let place = place.unwrap_or_else(|| Place::main(ThreadId::begun_by(&id)));
    let (key, speaker) = (key(&envelope.persona, cause.as_bytes()), &envelope.message.speaker.contact);
    let route = envelope.route.as_ref().map(Json);
    let added = db.run(
        "INSERT OR IGNORE INTO messages (id, persona, thread, conversation, speaker, answers, dedupe_key, received_at,
                                         route, lane, source)
         SELECT ?, persona, ?, ?, ?, ?, ?, ?, ?, lane, source FROM messages WHERE id = ?",
        params![id, place.thread, place.conversation, speaker, answers, key, now(), route, origin],
    )?;
    if added > 0 {
        jobs::enqueue_message(db, &id, &place, envelope, true)?;
    }
    Ok(place.thread)
}

/// Returns the id of the job that [`queue`] made for `cause`.
pub(super) fn queued_for(db: &Connection, persona: &str, cause: &[u8]) -> rusqlite::Result<Option<String>> {
    db.value("SELECT id FROM messages WHERE dedupe_key = ?", [key(persona, cause)])
}

/// Queues a message again under a new id, so that its old run cannot commit to it. No budget is charged again.
pub(super) fn requeue_anew(db: &Connection, old: &MessageId, envelope: &Envelope) -> rusqlite::Result<()> {
    let (id, Some(place)) = (MessageId::generate(), place_of(db, old)?) else { return Ok(()) };
    db.run(
        "INSERT INTO messages (id, persona, thread, conversation, speaker, forwarder, dedupe_key, received_at, route,
                               lane, source)
         SELECT ?, persona, thread, conversation, speaker, forwarder, ?, ?, ?, lane, source FROM messages WHERE id = ?",
        params![id, key(&envelope.persona, old.as_bytes()), now(), envelope.route.as_ref().map(Json), old],
    )?;
    jobs::enqueue_message(db, &id, &place, envelope, envelope.handling == Handling::Run)
}

fn insist_on_run(db: &Connection, id: &MessageId, envelope: Envelope) -> rusqlite::Result<ForceRunResult> {
    let Some(place) = place_of(db, id)? else { return Ok(ForceRunResult::Gone) };
    // Refuse a second run, which would reuse the first run's ids for its calls and its draft.
    let had_run =
        "SELECT 1 FROM runs WHERE message = ?1 UNION ALL SELECT 1 FROM outbox WHERE job = ?1 AND purpose = 'reply'
                   UNION ALL SELECT 1 FROM job_contents WHERE id = ?1 AND outcome IS NOT NULL";
    if db.value::<bool>(had_run, [id])?.is_some() {
        return Ok(ForceRunResult::HadItsRun);
    }
    match db.value::<String>("SELECT state FROM jobs WHERE id = ?", [id])?.as_deref() {
        Some("running") => return Ok(ForceRunResult::UnderWay),
        Some(_) => drop(db.run("UPDATE job_contents SET envelope = ? WHERE id = ?", params![Json(&envelope), id])?),
        None => jobs::enqueue_message(db, id, &place, &envelope, true)?,
    }
    // Mail that was set aside created no identity, so create it now. Use a copy, so that a block does not stop the run.
    let mut introduced = envelope.clone();
    meet(db, &mut introduced, Meeting::default())?;
    if let Some(visitor) = forms::visitor(db, &envelope.message)? {
        forms::record(db, id, &mut introduced, &visitor)?;
    }
    db.run("UPDATE messages SET route = ? WHERE id = ?", params![envelope.route.as_ref().map(Json), id])?;
    db.run("UPDATE jobs SET ruling = ?, needs_model = 1 WHERE id = ?", params![Name(Ruling::ForceRunResult), id])?;
    entries::restart_job(db, id).map(|_| ForceRunResult::Queued)
}

fn key(persona: &str, cause: &[u8]) -> [u8; 32] {
    Sha256::new_with_prefix(format!("work\0{persona}\0")).chain_update(cause).finalize().into()
}
