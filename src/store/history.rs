//! One persona's threads and messages.

use chrono::{DateTime, Utc};
use postal::db::Database;
use rusqlite::{Connection, Row, named_params, params};
use serde::{Deserialize, Serialize};

use super::audience::WAS_PARTY;
use super::sql::{self, Json, Name, Sql};
use super::{Audience, Result};
use crate::envelope::{Contact, Message};

/// The thread list names this many; each message keeps all of its own.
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
    /// The id of the accepted message, or of the parcel that carried it.
    pub id: String,
    pub thread: String,
    pub direction: Direction,
    pub at: i64,
    /// Why it got no run.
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

#[derive(Clone)]
pub struct History {
    pub(super) db: Database,
}

pub(super) const THREAD: &str = "id, channel, subject, participants, created_at, updated_at, (SELECT count(*) FROM messages WHERE thread = threads.id)";
pub(super) const RECORD: &str = "id, thread, direction, at, set_aside, content";

impl History {
    /// Filing a record again replaces it.
    pub async fn file(&self, records: Vec<Record>) -> Result<()> {
        self.db.write(move |db| records.iter().try_for_each(|record| file(db, record))).await
    }

    /// The thread's latest messages that `audience` may be shown, oldest first.
    pub async fn turns(&self, thread: &str, audience: &Audience, limit: u32) -> Result<Vec<Record>> {
        let (thread, members) = (thread.to_owned(), audience.contacts());
        let sql = format!(
            "SELECT {RECORD} FROM messages WHERE thread = :thread AND set_aside IS NULL AND {WAS_PARTY}
             ORDER BY seq DESC LIMIT :limit"
        );
        let read = move |db: &Connection| {
            db.rows(&sql, named_params! {":thread": thread, ":members": members, ":limit": limit}, record)
        };
        Ok(self.db.read(read).await?.into_iter().rev().collect())
    }

    /// For the operator: everything in the thread.
    pub async fn transcript(&self, thread: &str) -> Result<Vec<Record>> {
        self.latest(thread, usize::MAX).await
    }

    /// For the operator: the thread's last `limit` messages, oldest first.
    pub async fn latest(&self, thread: &str, limit: usize) -> Result<Vec<Record>> {
        let sql = format!("SELECT {RECORD} FROM messages WHERE thread = ? ORDER BY seq DESC LIMIT ?");
        let values = (thread.to_owned(), i64::try_from(limit).unwrap_or(i64::MAX));
        Ok(self.db.read(move |db| db.rows(&sql, values, record)).await?.into_iter().rev().collect())
    }

    /// For the operator: the thread's last message that is `wanted`. It reads none before that.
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

    /// For the operator: the latest threads whose id starts with `prefix`, newest first.
    pub async fn threads(&self, prefix: &str, limit: u32) -> Result<Vec<Thread>> {
        let prefix = prefix.to_owned();
        let sql = format!(
            "SELECT {THREAD} FROM threads WHERE id >= ?1 AND id < ?1 || '~' ORDER BY +updated_at DESC LIMIT ?2"
        );
        self.db.read(move |db| db.rows(&sql, params![prefix, limit], thread)).await
    }

    /// For the operator.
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

fn file(db: &Connection, record: &Record) -> rusqlite::Result<()> {
    let Record { id, thread, direction, at, set_aside, message } = record;
    // What a job produces is named after it.
    if db.value::<bool>("SELECT 1 FROM withdrawn_jobs WHERE id = substr(?, 1, length(id))", [id])?.is_some() {
        return Ok(());
    }
    let known = db.value("SELECT participants FROM threads WHERE id = ?", [thread])?;
    let mut participants: Vec<Contact> = known.map(|Json(known)| known).unwrap_or_default();
    for party in &message.parties {
        if participants.len() < LISTED_PARTICIPANTS && !participants.contains(party) {
            participants.push(party.clone());
        }
    }
    let names_thread = set_aside.is_none() && *direction != Direction::Outbound;
    db.run(
        "INSERT INTO threads VALUES (?1, ?2, ?3, ?4, ?5, ?5) ON CONFLICT DO UPDATE
         SET subject = iif(?6, ?3, subject), participants = ?4, updated_at = max(updated_at, ?5)",
        params![thread, message.channel, message.subject, Json(participants), at, names_thread],
    )?;
    let seq: Option<i64> = db.value(
        "INSERT INTO messages (id, thread, direction, at, set_aside, content) VALUES (?, ?, ?, ?, ?, ?)
         ON CONFLICT (id) DO UPDATE SET set_aside = excluded.set_aside, content = excluded.content RETURNING seq",
        params![id, thread, Name(direction), at, set_aside, Json(message)],
    )?;
    for party in &message.parties {
        db.run("INSERT OR IGNORE INTO message_parties VALUES (?, ?)", params![seq, party])?;
    }
    Ok(())
}
