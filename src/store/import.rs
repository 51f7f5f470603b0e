//! Reads the TypeScript Protege's history, and imports messages that were already handled elsewhere.

use std::path::Path;

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Row, params};
use serde_json::Value;

use super::accept::dedupe_key;
use super::identities::{Meeting, meet};
use super::messages::{join_thread, keep_original};
use super::sql::{self, Sql};
use super::{Direction, History, Hub, Record, Result};
use crate::envelope::Envelope;

pub struct OldMessage {
    /// The rowid, which increases with each stored message.
    pub row: i64,
    pub id: String,
    pub thread: String,
    pub is_outbound: bool,
    pub message_id: String,
    pub in_reply_to: Option<String>,
    pub sender: String,
    pub recipients: Value,
    pub subject: String,
    pub text: String,
    pub at: DateTime<Utc>,
    pub raw_path: String,
    pub metadata: Value,
}

pub struct OldCall {
    pub id: String,
    pub tool: String,
    pub input: Value,
    pub result: Value,
    pub at: DateTime<Utc>,
}

pub struct OldRun {
    responsibility: String,
    status: String,
    triggered_at: DateTime<Utc>,
    finished_at: Option<DateTime<Utc>>,
    error: Option<String>,
}

pub struct OldHistory(Connection);

impl OldHistory {
    /// Opens a copy of the old database. It must be a copy, because this adds indexes to it.
    pub fn open(copy: &Path) -> Result<Self> {
        let db = Connection::open(copy)?;
        db.execute_batch("CREATE INDEX by_thread ON messages (thread_id); CREATE INDEX by_call ON thread_tool_events (run_id, tool_call_id)")?;
        db.execute_batch("CREATE INDEX by_parent ON thread_tool_events (parent_message_id)")?;
        Ok(Self(db))
    }

    /// Returns the thread ids, oldest first.
    pub fn threads(&self) -> Result<Vec<String>> {
        Ok(self.0.rows("SELECT thread_id FROM messages GROUP BY 1 ORDER BY min(rowid)", [], |row| row.get(0))?)
    }

    pub fn messages(&self, thread: &str) -> Result<Vec<OldMessage>> {
        let sql =
            "SELECT rowid, id, thread_id, direction = 'outbound', message_id, in_reply_to, sender, recipients, subject,
            text_body, received_at, raw_mime_path, metadata_json FROM messages WHERE thread_id = ? ORDER BY rowid";
        let read = |r: &Row| {
            let (row, id, thread, is_outbound, message_id, in_reply_to, sender) = r.try_into()?;
            let (recipients, metadata) = (sql::json(r, 7).unwrap_or_default(), sql::json(r, 12).unwrap_or_default());
            let (subject, text, at, raw_path) = (r.get(8)?, r.get(9)?, r.get(10)?, r.get(11)?);
            Ok(OldMessage {
                row,
                id,
                thread,
                is_outbound,
                message_id,
                in_reply_to,
                sender,
                recipients,
                subject,
                text,
                at,
                raw_path,
                metadata,
            })
        };
        Ok(self.0.rows(sql, [thread], read)?)
    }

    /// Returns the tool calls that were made in answer to the message and have a result.
    pub fn calls(&self, message: &OldMessage) -> Result<Vec<OldCall>> {
        let sql = "SELECT call.tool_call_id, call.tool_name, call.payload_json, result.payload_json, result.created_at
            FROM thread_tool_events call JOIN thread_tool_events result USING (run_id, tool_call_id)
            WHERE call.parent_message_id = ? AND call.thread_id = ? AND call.event_type = 'tool_call'
                AND result.rowid = (SELECT min(rowid) FROM thread_tool_events WHERE run_id = call.run_id
                    AND tool_call_id = call.tool_call_id AND event_type = 'tool_result' AND step_index > call.step_index)
            ORDER BY call.rowid";
        let read = |row: &Row| {
            let [mut payload, result] = [2, 3].map(|column| sql::json::<Value>(row, column).unwrap_or_default());
            let input = payload.get_mut("input").map(Value::take).unwrap_or_default();
            Ok(OldCall { id: row.get(0)?, tool: row.get(1)?, input, result, at: row.get(4)? })
        };
        Ok(self.0.rows(sql, [&message.message_id, &message.thread], read)?)
    }

    /// Returns the finished scheduled runs. A database from a release without a scheduler has none.
    pub fn runs(&self) -> Vec<OldRun> {
        let sql = "SELECT name, replace(status, 'concurrency', 'overlap'), triggered_at, finished_at, error_message
            FROM responsibility_runs JOIN responsibilities ON responsibilities.id = responsibility_id
            WHERE status NOT IN ('queued', 'running')";
        let read = |row: &Row| {
            let (responsibility, status, triggered_at, finished_at, error) = row.try_into()?;
            Ok(OldRun { responsibility, status, triggered_at, finished_at, error })
        };
        self.0.rows(sql, [], read).unwrap_or_default()
    }
}

/// A message to import, which was already handled elsewhere.
pub struct Past {
    pub record: Record,
    pub raw: Option<Vec<u8>>,
    /// The fingerprint that a redelivery of the message would have.
    pub fingerprint: Vec<u8>,
}

impl Hub {
    /// Records the messages for threading and deduplication, without queueing any job.
    pub async fn take_in(&self, persona: &str, messages: Vec<Past>) -> Result<()> {
        let persona = persona.to_owned();
        self.db.write(move |db| messages.into_iter().try_for_each(|past| take_in(db, &persona, past))).await
    }
}

fn take_in(db: &Connection, persona: &str, Past { record, raw, fingerprint }: Past) -> rusqlite::Result<()> {
    let Record { id, thread, direction, at, message, .. } = record;
    message.external_id.iter().try_for_each(|external_id| join_thread(db, persona, external_id, &thread))?;
    let mut envelope = Envelope::new(persona, message, None);
    super::threading::enter_past(db, &thread.as_str().into(), &envelope, direction == Direction::Outbound)?;
    let key = dedupe_key(&fingerprint, &envelope);
    let is_known =
        db.value::<bool>("SELECT 1 FROM messages WHERE id = ? OR dedupe_key = ?", params![id, key])?.is_some();
    if direction == Direction::Outbound || is_known {
        return Ok(());
    }
    meet(db, &mut envelope, Meeting::default())?;
    let speaker = &envelope.message.speaker.contact;
    db.run("UPDATE identity_channels SET news = NULL WHERE contact = ?", [speaker])?;
    let original = raw.map(|raw| keep_original(db, &raw)).transpose()?;
    db.run(
        "INSERT INTO messages (id, persona, thread, conversation, speaker, dedupe_key, original, received_at)
         VALUES (?1, ?2, ?3, ?3, ?4, ?5, ?6, ?7)",
        params![id, persona, thread, speaker, key, original, at],
    )
    .map(drop)
}

impl History {
    pub async fn take_in_runs(&self, runs: Vec<OldRun>) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO responsibility_runs (responsibility, due_at, status, detail, finished_at) VALUES (?, ?, ?, ?, ?)";
        let insert = move |db: &Connection, OldRun { responsibility, status, triggered_at, finished_at, error }| {
            let values = params![
                responsibility,
                triggered_at.timestamp_millis(),
                status,
                error,
                finished_at.map(|at| at.timestamp_millis())
            ];
            db.run(sql, values).map(drop)
        };
        self.db.write(move |db| runs.into_iter().try_for_each(|run| insert(db, run))).await
    }
}
