//! The queue of outgoing messages, and the delivery state of each recipient's copy.

use std::time::Duration;

use postal::address::Address;
use postal::retry::{Backoff, Failure};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::messages::keep_original;
use super::sql::{self, Name, Sql, after, elapsed, remaining};
use super::{Hub, Result, events, given_ids, mail_events, now, threading};
use crate::envelope::{Contact, EMAIL};
use crate::mail::Bounce;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Reply,
    /// A notice to the owner.
    Notice,
    /// A message that is not a reply.
    Message,
}

/// An outgoing message, rendered once. Every attempt sends these same bytes.
#[derive(Clone)]
pub struct Parcel {
    pub id: String,
    pub persona: String,
    pub purpose: Purpose,
    pub external_id: String,
    /// The thread that answers to this parcel will join.
    pub thread: Option<String>,
    /// A parcel's contacts keep their letter case, since only the recipient's server may interpret it.
    pub sender: Contact,
    pub recipients: Vec<Contact>,
    pub body: Vec<u8>,
}

/// A claimed parcel, with only the recipients that are still pending.
pub struct Attempt {
    pub parcel: Parcel,
    /// Increases when the operator retries failed deliveries of the parcel.
    pub generation: u32,
}

/// What became of one recipient's copy.
#[derive(Clone, Debug)]
pub enum Progress {
    Sent,
    /// A relay has committed the copy. Its final result is recorded by [`Hub::settle_relayed`].
    Relayed,
    Failed(Failure),
}

impl From<std::result::Result<(), Failure>> for Progress {
    fn from(result: std::result::Result<(), Failure>) -> Self {
        result.map_or_else(Self::Failed, |()| Self::Sent)
    }
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Delivery {
    pub recipient: Contact,
    pub state: String,
    pub detail: Option<String>,
}

impl Hub {
    /// Claims up to `room` due parcels of each channel, taking turns across personas. Also returns the time until the
    /// next parcel is due.
    pub async fn claim_parcels(&self, room: usize) -> Result<(Vec<Attempt>, Option<Duration>)> {
        self.claim_parcels_beside(room, Vec::new()).await
    }

    /// Works like [`Self::claim_parcels`]. `under_way` has the channel of each delivery that already takes up `room`.
    pub async fn claim_parcels_beside(
        &self,
        room: usize,
        under_way: Vec<String>,
    ) -> Result<(Vec<Attempt>, Option<Duration>)> {
        let claim = move |db: &Connection| {
            let (mut attempts, mut next_due, mut channel) = (Vec::new(), Vec::new(), String::new());
            while let Some(next) =
                db.value("SELECT min(channel) FROM outbox WHERE state = 'waiting' AND channel > ?", [&channel])?
            {
                channel = next;
                let room = room.saturating_sub(under_way.iter().filter(|busy| **busy == channel).count());
                line_up(db, &channel)?;
                let first = "SELECT id FROM outbox WHERE state = 'waiting' AND channel = ? AND turn >= 0
                             ORDER BY turn, due_at LIMIT ?";
                let ids: Vec<String> = db.rows(first, params![channel, room as i64], |row| row.get(0))?;
                let is_full = ids.len() == room;
                for id in ids {
                    attempts.push(begin_attempt(db, id)?);
                }
                let next = "SELECT min(due_at) FROM outbox WHERE state = 'waiting' AND channel = ? AND turn IS NULL";
                next_due.extend(db.value(next, [&channel])?.filter(|_| !is_full).map(remaining));
            }
            Ok((attempts, next_due.into_iter().min()))
        };
        self.db.write(claim).await
    }

    /// Records an attempt and schedules the retry. Returns the copies that have now failed permanently.
    pub async fn settle_parcel(
        &self,
        id: &str,
        results: Vec<(Contact, Progress)>,
        backoff: Backoff,
    ) -> Result<Vec<Delivery>> {
        let id = id.to_owned();
        self.db.write(move |db| settle(db, &id, results, backoff)).await
    }

    /// Records a relay's final result for one copy; `failure` is `None` if it was delivered. Returns false if the copy
    /// was already settled.
    pub async fn settle_relayed(&self, id: &str, recipient: Contact, failure: Option<String>) -> Result<bool> {
        let (state, id) = (if failure.is_some() { "failed" } else { "sent" }, id.to_owned());
        // A relay reports failures as text. A 5xx reply code in that text means that a server refused the mail.
        let sql = "UPDATE deliveries SET state = ?1, detail = ?2, refused = coalesce(?2 GLOB '*5[0-5][0-9] *', 0)
                   WHERE parcel = ?3 AND recipient = ?4 AND state IN ('pending', 'relayed')";
        let settle = move |db: &Connection| {
            let was = "SELECT state = 'relayed' FROM deliveries WHERE parcel = ? AND recipient = ?";
            let counted_as_sent = db.value(was, params![id, recipient])? == Some(true);
            let is_news = db.run(sql, params![state, failure, id, recipient])? > 0;
            if is_news && (failure.is_some() || !counted_as_sent) {
                end_delivery(db, &id, &recipient, failure.as_deref())?;
                mail_events::sent(db, &id, failure.is_none().then_some(recipient).into_iter().collect())?;
            }
            Ok(is_news)
        };
        self.db.write(settle).await
    }

    /// Requeues the parcels that the previous process was sending when it ended.
    pub async fn resume_parcels(&self) -> Result<()> {
        self.db.write(|db| db.run("UPDATE outbox SET state = 'waiting' WHERE state = 'sending'", []).map(drop)).await
    }

    pub async fn hasten_mail(&self) -> Result<()> {
        self.hasten(EMAIL).await
    }

    /// Makes all of a channel's parcels due now. A parcel that is being sent is retried at once if that attempt fails.
    pub async fn hasten(&self, channel: &'static str) -> Result<()> {
        let sql = "UPDATE outbox SET due_at = 0 WHERE channel = ? AND id IN (
            SELECT id FROM outbox WHERE state = 'waiting' UNION ALL SELECT id FROM outbox WHERE state = 'sending')";
        self.db.write(move |db| db.run(sql, [channel])).await?;
        self.new_parcels.notify_one();
        Ok(())
    }

    pub async fn deliveries(&self, parcel: &str) -> Result<Vec<Delivery>> {
        let parcel = parcel.to_owned();
        self.db.read(move |db| deliveries(db, &parcel)).await
    }

    pub async fn has_sent(&self, external_id: &str) -> Result<bool> {
        let external_id = external_id.to_owned();
        let sql = "SELECT 1 FROM outbox WHERE external_id = ?";
        let is_ours = move |db: &Connection| {
            Ok(db.value::<bool>(sql, [&external_id])?.is_some() || given_ids::our_id(db, &external_id)?.is_some())
        };
        self.db.look_up(is_ours).await
    }

    /// Returns those of `contacts` that have bounced permanently and have not written since.
    pub async fn suppressed(&self, contacts: Vec<Contact>) -> Result<Vec<Contact>> {
        let sql = "SELECT contact FROM suppressions WHERE contact IN (SELECT value FROM json_each(?))";
        self.db.look_up(move |db| db.rows(sql, [sql::Json(contacts)], |row| sql::name(row, 0))).await
    }
}

pub(super) fn deliveries(db: &Connection, parcel: &str) -> rusqlite::Result<Vec<Delivery>> {
    let delivery =
        |row: &rusqlite::Row| Ok(Delivery { recipient: sql::name(row, 0)?, state: row.get(1)?, detail: row.get(2)? });
    db.rows("SELECT recipient, state, detail FROM deliveries WHERE parcel = ?", [parcel], delivery)
}

/// Queues a parcel that belongs to no job, such as a notice.
pub(super) fn enqueue(db: &Connection, parcel: &Parcel) -> rusqlite::Result<()> {
    enqueue_for(db, parcel, None)
}

pub(super) fn enqueue_for(db: &Connection, parcel: &Parcel, job: Option<&str>) -> rusqlite::Result<()> {
    let original = keep_original(db, &parcel.body)?;
    db.run(
        "INSERT INTO outbox (id, persona, purpose, external_id, sender, original, state, queued_at, due_at, channel, job)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, 'waiting', ?7, ?7, ?8, ?9)",
        params![
            parcel.id,
            parcel.persona,
            Name(parcel.purpose),
            parcel.external_id,
            parcel.sender,
            original,
            now(),
            parcel.sender.channel(),
            job
        ],
    )?;
    for recipient in &parcel.recipients {
        db.run("INSERT OR IGNORE INTO deliveries VALUES (?, ?, 'pending', NULL, 0)", params![parcel.id, recipient])?;
    }
    threading::enter_recipients(db, parcel)
}

pub(super) fn has(db: &Connection, id: &str) -> rusqlite::Result<bool> {
    Ok(db.value::<bool>("SELECT 1 FROM outbox WHERE id = ?", [id])?.is_some())
}

/// Gives due parcels their turns, with fair queueing: each goes behind its persona's others, or else to the front.
fn line_up(db: &Connection, channel: &str) -> rusqlite::Result<()> {
    let due = "SELECT id, persona FROM outbox WHERE state = 'waiting' AND channel = ? AND turn IS NULL AND due_at <= ?
               ORDER BY due_at LIMIT 256";
    let place = "UPDATE outbox SET turn = coalesce(
                     (SELECT max(turn) + 1 FROM outbox INDEXED BY outbox_turns
                      WHERE state = 'waiting' AND channel = ?1 AND persona = ?2 AND turn IS NOT NULL),
                     (SELECT min(turn) FROM outbox WHERE state = 'waiting' AND channel = ?1 AND turn >= 0),
                     0)
                 WHERE id = ?3";
    for (id, persona) in db.rows(due, (channel, now()), |row| <(String, String)>::try_from(row))? {
        db.run(place, (channel, persona, id))?;
    }
    Ok(())
}

fn begin_attempt(db: &Connection, id: String) -> rusqlite::Result<Attempt> {
    let begin = "UPDATE outbox SET state = 'sending', attempts = attempts + 1, due_at = ?, turn = NULL WHERE id = ?";
    db.run(begin, (now(), &id))?;
    let pending = "SELECT recipient FROM deliveries WHERE parcel = ? AND state = 'pending'";
    let recipients = db.rows(pending, [&id], |row| sql::name(row, 0))?;
    let sql = "SELECT persona, purpose, external_id, sender, raw, generation
               FROM outbox JOIN originals ON originals.id = original WHERE outbox.id = ?";
    db.prepare_cached(sql)?.query_row([&id], |row| {
        let parcel = Parcel {
            id: id.clone(),
            persona: row.get(0)?,
            purpose: sql::name(row, 1)?,
            external_id: row.get(2)?,
            thread: None,
            sender: sql::name(row, 3)?,
            recipients,
            body: row.get(4)?,
        };
        Ok(Attempt { parcel, generation: row.get(5)? })
    })
}

fn settle(
    db: &Connection,
    id: &str,
    results: Vec<(Contact, Progress)>,
    backoff: Backoff,
) -> rusqlite::Result<Vec<Delivery>> {
    let sql = "SELECT attempts, queued_at FROM outbox WHERE id = ?";
    let Some((attempts, queued_at)) = db.rows(sql, [id], |row| <(u32, i64)>::try_from(row))?.pop() else {
        return Ok(Vec::new());
    };
    let (mut delay, mut failed, mut sent) = (None, Vec::new(), Vec::new());
    for (recipient, progress) in results {
        let is_refused = matches!(&progress, Progress::Failed(failure) if failure.is_permanent());
        let (state, detail) = match progress {
            Progress::Sent => ("sent", None),
            Progress::Relayed => ("relayed", None),
            Progress::Failed(failure) => {
                let next = backoff.next(&failure, attempts, elapsed(queued_at));
                delay = delay.max(next);
                (if next.is_some() { "pending" } else { "failed" }, Some(failure.to_string()))
            }
        };
        let sql = "UPDATE deliveries SET state = ?, detail = ?, refused = ? WHERE parcel = ? AND recipient = ? AND state = 'pending'";
        if db.run(sql, params![state, detail, is_refused, id, recipient])? == 0 || state == "pending" {
            continue;
        }
        end_delivery(db, id, &recipient, detail.as_deref())?;
        if state == "failed" {
            failed.push(Delivery { recipient, state: state.into(), detail });
        } else {
            sent.push(recipient);
        }
    }
    mail_events::sent(db, id, sent)?;
    db.run(
        "UPDATE outbox SET due_at = iif(due_at = 0, ?3, ?2), state = iif(
             EXISTS (SELECT 1 FROM deliveries WHERE parcel = ?1 AND state = 'pending'), 'waiting', 'settled')
         WHERE id = ?1",
        params![id, after(delay.unwrap_or_default()), now()],
    )?;
    Ok(failed)
}

/// Records the end of one delivery. A failed reply reopens its thread, since the customer still needs an answer.
fn end_delivery(db: &Connection, parcel: &str, recipient: &Contact, failure: Option<&str>) -> rusqlite::Result<()> {
    let sql = "SELECT job FROM outbox WHERE id = ? AND purpose = 'reply'";
    if failure.is_some()
        && let Some(job) = db.value::<String>(sql, [parcel])?
    {
        super::desk::set_status_by(db, &job, super::Status::Open)?;
        super::errands::give_up_on(db, &job, recipient)?;
    }
    // A server that rejects an unknown mailbox at once sends no bounce, so suppress the address here (RFC 3463 §3.2).
    if let Some(detail) = failure.filter(|detail| detail.split([' ', ':', '-']).any(|word| word == "5.1.1")) {
        db.run("INSERT OR REPLACE INTO suppressions VALUES (lower(?), ?, ?)", params![recipient, detail, now()])?;
    }
    failure.iter().try_for_each(|detail| mail_events::bounced(db, parcel, recipient, detail))?;
    events::delivery_ended(db, parcel, recipient, failure)
}

/// Records a bounce and returns true, but only if it cites one of our Message-IDs, which only the recipients know.
pub(super) fn record_bounce(db: &Connection, persona: &str, bounce: &Bounce) -> rusqlite::Result<bool> {
    let copies: Vec<(String, Contact)> = db.rows(
        "SELECT id, recipient FROM outbox JOIN deliveries ON parcel = id
         WHERE persona = ? AND external_id IN (SELECT value FROM json_each(?))
         AND id = (SELECT max(id) FROM outbox WHERE persona = ?1 AND external_id IN (SELECT value FROM json_each(?2)))",
        params![persona, sql::Json(&bounce.cited_ids)],
        |row| Ok((row.get(0)?, sql::name(row, 1)?)),
    )?;
    for failure in &bounce.failures {
        let contact = Contact::email(&failure.address);
        let named = copies.iter().find(|(_, to)| to.address().parse().is_ok_and(|to: Address| to == failure.address));
        // If there was only one recipient, their mail may have been forwarded to the address that failed.
        let Some((parcel, recipient)) = named.or(copies.first().filter(|_| copies.len() == 1)) else { continue };
        let detail = format!("bounced: {}", failure.diagnostic);
        let sql = "UPDATE deliveries SET state = 'failed', detail = ?, refused = ? WHERE parcel = ? AND recipient = ?";
        db.run(sql, params![detail, failure.permanent, parcel, recipient])?;
        end_delivery(db, parcel, recipient, Some(&detail))?;
        if failure.permanent && named.is_some() {
            db.run(
                "INSERT OR REPLACE INTO suppressions VALUES (?, ?, ?)",
                params![contact, failure.diagnostic, now()],
            )?;
        }
    }
    Ok(!copies.is_empty())
}

pub(super) fn lift_suppression(db: &Connection, contact: &Contact) -> rusqlite::Result<()> {
    db.run("DELETE FROM suppressions WHERE contact = ?", [contact]).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn queue(hub: &Hub, persona: &'static str, parcels: u32) {
        let contact = Contact::email(&"ann@example.org".parse().unwrap());
        let parcel = move |number| Parcel {
            id: format!("{persona}{number:03}"),
            persona: persona.into(),
            purpose: Purpose::Reply,
            external_id: format!("<{persona}{number}>"),
            thread: None,
            sender: contact.clone(),
            recipients: vec![contact.clone()],
            body: b"hi".into(),
        };
        hub.db.write(move |db| (0..parcels).try_for_each(|number| enqueue(db, &parcel(number)))).await.unwrap();
    }

    async fn claimed(hub: &Hub, room: usize) -> Vec<String> {
        hub.claim_parcels(room).await.unwrap().0.into_iter().map(|attempt| attempt.parcel.id).collect()
    }

    #[tokio::test]
    async fn personas_take_turns_and_each_keeps_its_order() {
        let folder = tempfile::tempdir().unwrap();
        let hub = Hub::open(folder.path()).unwrap();
        queue(&hub, "a", 100).await;
        assert_eq!(claimed(&hub, 2).await, ["a000", "a001"]);
        queue(&hub, "b", 2).await;
        assert_eq!(claimed(&hub, 5).await, ["a002", "b000", "a003", "b001", "a004"]);
        assert_eq!(claimed(&hub, 100).await.len(), 95);
    }
}
