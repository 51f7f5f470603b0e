//! One persona's threads and messages.

use chrono::{DateTime, Utc};
use postal::db::Database;
use rusqlite::{Connection, Row, named_params, params};
use serde::{Deserialize, Serialize};

use super::audience::WAS_PARTY;
use super::sql::{self, Json, Name, Sql};
use super::{Audience, Result, Shelf};
use crate::envelope::{Contact, Message};
use crate::ids::{MessageId, Output, ThreadId};

/// A thread lists at most this many participants. Each message still records all of its own parties.
const LISTED_PARTICIPANTS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Inbound,
    Outbound,
    /// Written by the gateway itself, such as a responsibility's prompt.
    Synthetic,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The id of the accepted message or, for an outbound message, of its parcel.
    pub id: String,
    pub thread: String,
    pub direction: Direction,
    pub at: i64,
    /// Why the message got no run.
    pub set_aside: Option<String>,
    pub message: Message,
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    pub id: String,
    pub channel: String,
    pub subject: String,
    pub participants: Vec<Contact>,
    pub message_count: u32,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
}

/// Links an outbound record to its origin.
#[derive(Clone, Default)]
pub(crate) struct Relation {
    /// The job that sent the record.
    pub job: Option<MessageId>,
    /// The message that the record replies to.
    pub answers: Option<MessageId>,
}

/// A record with its relation.
pub(crate) struct Filed {
    pub record: Record,
    pub relation: Relation,
}

impl Record {
    /// Returns whether the gateway wrote this in the speaker's name, as it does for a due follow-up.
    pub(crate) fn is_prompted_by_gateway(&self) -> bool {
        self.direction == Direction::Synthetic && self.message.speaker.trust != crate::envelope::Trust::Operator
    }
}

#[derive(Clone)]
pub struct History {
    pub(super) db: Database,
}

pub(super) const THREAD: &str = "id, channel, subject, participants, created_at, updated_at, (SELECT count(*) FROM messages WHERE thread = threads.id)";
pub(super) const RECORD: &str = "id, thread, direction, at, set_aside, content";
pub(super) const FILED: &str = "id, thread, direction, at, set_aside, content, job, answers, seq";

impl History {
    /// Writes the records to history. Filing a record again replaces it.
    pub async fn file(&self, records: Vec<Record>) -> Result<()> {
        let related = |record: Record| {
            let job = MessageId::that_named(&record.id);
            let answers = job.clone().filter(|job| record.id == job.name(Output::Reply));
            (record, Relation { job, answers })
        };
        self.file_related(records.into_iter().map(related).collect()).await
    }

    /// Works like [`Self::file`], but takes each record's relation instead of deriving it from the id.
    pub(crate) async fn file_related(&self, records: Vec<(Record, Relation)>) -> Result<()> {
        self.db
            .write(move |db| records.iter().try_for_each(|(record, relation)| file(db, record, relation, false)))
            .await
    }

    /// Files the missing records as pending. Only the operator sees them until their jobs file them again.
    pub(super) async fn file_pending(&self, records: Vec<Filed>) -> Result<()> {
        let file_new = move |db: &Connection| {
            for Filed { record, relation } in &records {
                if db.value::<bool>("SELECT 1 FROM messages WHERE id = ?", [&record.id])?.is_none() {
                    file(db, record, relation, true)?;
                }
            }
            Ok(())
        };
        self.db.write(file_new).await
    }

    /// Clears the message's `set_aside` reason. A person has answered it, so it is now part of its conversation.
    pub(crate) async fn take_up(&self, id: MessageId) -> Result<()> {
        let take_up = move |db: &Connection| {
            let sql = "UPDATE messages SET set_aside = NULL WHERE id = ? AND set_aside IS NOT NULL RETURNING thread";
            let thread: Option<String> = db.value(sql, [id])?;
            db.run("UPDATE threads SET shelf = ? WHERE id = ?", params![Shelf::Conversations as u8, thread]).map(drop)
        };
        self.db.write(take_up).await
    }

    /// Returns the thread's latest messages that `audience` may be shown, oldest first.
    pub async fn turns(&self, thread: &str, audience: &Audience, limit: u32) -> Result<Vec<Record>> {
        let filed = self.turns_in(vec![thread.into()], audience, limit).await?;
        Ok(filed.into_iter().map(|filed| filed.record).collect())
    }

    /// Works like [`Self::turns`] across several threads.
    pub(crate) async fn turns_in(&self, threads: Vec<ThreadId>, audience: &Audience, limit: u32) -> Result<Vec<Filed>> {
        let members = audience.contacts();
        let sql = format!(
            "SELECT {FILED} FROM messages WHERE thread = :thread AND set_aside IS NULL AND NOT pending AND {WAS_PARTY}
             ORDER BY seq DESC LIMIT :limit"
        );
        let read = move |db: &Connection| {
            let mut found = Vec::new();
            for thread in &threads {
                let values = named_params! {":thread": thread, ":members": members, ":limit": limit};
                found.extend(db.rows(&sql, values, |row| Ok((row.get::<_, i64>("seq")?, filed(row)?)))?);
            }
            found.sort_by_key(|(seq, _)| *seq);
            let too_old = found.len().saturating_sub(limit as usize);
            Ok(found.into_iter().skip(too_old).map(|(_, filed)| filed).collect())
        };
        self.db.read(read).await
    }

    /// Returns the first reply to the message `id`, or the reply that the job `id` sent. For the operator only.
    pub(crate) async fn reply_to(&self, id: &str) -> Result<Option<Filed>> {
        let sql =
            format!("SELECT {FILED} FROM messages WHERE answers = ?1 OR job = ?1 AND id = ?2 ORDER BY seq LIMIT 1");
        let values = [id.to_owned(), MessageId::from(id).name(Output::Reply)];
        Ok(self.db.read(move |db| db.rows(&sql, values, filed)).await?.pop())
    }

    /// Returns all of the thread's messages. For the operator only.
    pub async fn transcript(&self, thread: &str) -> Result<Vec<Record>> {
        self.latest(thread, usize::MAX).await
    }

    /// Returns the thread's last `limit` messages, oldest first. For the operator only.
    pub async fn latest(&self, thread: &str, limit: usize) -> Result<Vec<Record>> {
        Ok(self.latest_filed(thread, limit).await?.into_iter().map(|filed| filed.record).collect())
    }

    /// Works like [`Self::latest`], and includes each record's relation.
    pub(crate) async fn latest_filed(&self, thread: &str, limit: usize) -> Result<Vec<Filed>> {
        let sql = format!("SELECT {FILED} FROM messages WHERE thread = ? ORDER BY seq DESC LIMIT ?");
        let values = (thread.to_owned(), i64::try_from(limit).unwrap_or(i64::MAX));
        Ok(self.db.read(move |db| db.rows(&sql, values, filed)).await?.into_iter().rev().collect())
    }

    /// Returns the thread's last message that is `wanted`, without reading earlier ones. For the operator only.
    pub async fn last(&self, thread: &str, wanted: fn(&Record) -> bool) -> Result<Option<Record>> {
        let sql = format!("SELECT {RECORD} FROM messages WHERE thread = ? ORDER BY seq DESC");
        let thread = thread.to_owned();
        let find = move |db: &Connection| {
            let mut statement = db.prepare_cached(&sql)?;
            let mut records = statement.query_map([thread], record)?;
            records.find(|found| found.as_ref().map_or(true, wanted)).transpose()
        };
        self.db.read(find).await
    }

    /// Returns the latest threads whose id starts with `prefix`, newest first. For the operator only.
    pub async fn threads(&self, prefix: &str, limit: u32) -> Result<Vec<Thread>> {
        let prefix = prefix.to_owned();
        let sql = format!(
            "SELECT {THREAD} FROM threads WHERE id >= ?1 AND id < ?1 || '~' ORDER BY +updated_at DESC LIMIT ?2"
        );
        self.db.read(move |db| db.rows(&sql, params![prefix, limit], thread)).await
    }

    /// Returns the record with this id. For the operator only.
    pub async fn record(&self, id: &str) -> Result<Option<Record>> {
        let (sql, id) = (format!("SELECT {RECORD} FROM messages WHERE id = ?"), id.to_owned());
        Ok(self.db.read(move |db| db.rows(&sql, [id], record)).await?.pop())
    }

    pub async fn damage(&self) -> Result<Option<String>> {
        self.db.read(sql::damage).await
    }
}

pub(super) fn thread(row: &Row) -> rusqlite::Result<Thread> {
    Ok(Thread {
        id: row.get(0)?,
        channel: row.get(1)?,
        subject: row.get(2)?,
        participants: sql::json(row, 3)?,
        created_at: sql::time(row, 4)?,
        updated_at: sql::time(row, 5)?,
        message_count: row.get(6)?,
    })
}

pub(super) fn record(row: &Row) -> rusqlite::Result<Record> {
    Ok(Record {
        id: row.get(0)?,
        thread: row.get(1)?,
        direction: sql::name(row, 2)?,
        at: row.get(3)?,
        set_aside: row.get(4)?,
        message: sql::json(row, 5)?,
    })
}

pub(super) fn filed(row: &Row) -> rusqlite::Result<Filed> {
    let relation = Relation { job: row.get(6)?, answers: row.get(7)? };
    Ok(Filed { record: record(row)?, relation })
}

fn file(db: &Connection, record: &Record, relation: &Relation, pending: bool) -> rusqlite::Result<()> {
    let Record { id, thread, direction, at, set_aside, message } = record;
    if db.value::<bool>("SELECT 1 FROM withdrawn_jobs WHERE id = coalesce(?, ?)", params![relation.job, id])?.is_some()
    {
        return Ok(());
    }
    let known = db.value("SELECT participants FROM threads WHERE id = ?", [thread])?;
    let mut participants: Vec<Contact> = known.map(|Json(known)| known).unwrap_or_default();
    for party in &message.parties {
        if participants.len() < LISTED_PARTICIPANTS && !participants.contains(party) {
            participants.push(party.clone());
        }
    }
    let writer = message.speaker.name.as_deref().filter(|_| *direction == Direction::Inbound);
    let names_thread = set_aside.is_none() && *direction != Direction::Outbound;
    db.run(
        "INSERT INTO threads VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?7, ?8) ON CONFLICT DO UPDATE
         SET subject = iif(?6, ?3, subject), participants = ?4, updated_at = max(updated_at, ?5), shelf = min(shelf, ?7),
             writers = iif(instr(writers, ?8), writers, substr(?8 || char(10) || writers, 1, 2000))",
        params![thread, message.channel, message.subject, Json(participants), at, names_thread, Shelf::of(record) as u8, writer.unwrap_or_default()],
    )?;
    let seq: Option<i64> = db.value(
        "INSERT INTO messages (id, thread, direction, at, set_aside, content, job, answers, pending)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
         ON CONFLICT (id) DO UPDATE SET set_aside = excluded.set_aside, content = excluded.content, pending = 0
         RETURNING seq",
        params![id, thread, Name(direction), at, set_aside, Json(message), relation.job, relation.answers, pending],
    )?;
    // A search may have indexed the message before its job extracted the attachments' text, so index it again.
    if !message.attachments.is_empty() {
        db.run("UPDATE mail_index SET terms = ? WHERE rowid = ?", params![super::mail_search::terms(message), seq])?;
    }
    for party in &message.parties {
        db.run("INSERT OR IGNORE INTO message_parties VALUES (?, ?)", params![seq, party])?;
    }
    Ok(())
}
