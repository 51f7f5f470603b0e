//! One-off follow-ups, each kept as the envelope that will be accepted when it is due.

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Row, params};
use serde::Serialize;

use super::sql::{self, Json, Sql};
use super::{Hub, Result};
use crate::envelope::{Contact, Envelope, Trust};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FollowUp {
    pub id: String,
    pub persona: String,
    pub thread: String,
    pub speaker: Contact,
    pub due_at: DateTime<Utc>,
    pub note: String,
    #[serde(skip)]
    pub envelope: Envelope,
}

impl Hub {
    /// Schedules a follow-up to `message`, idempotently. Returns its due time, or `None` if the quota is spent.
    pub async fn set_follow_up(&self, message: &str, follow_up: FollowUp, quota: u32) -> Result<Option<DateTime<Utc>>> {
        let message = message.to_owned();
        let set = move |db: &Connection| {
            let FollowUp { id, persona, speaker, due_at, note, envelope, .. } = follow_up;
            if let Some(set_before) = db.value("SELECT due_at FROM follow_ups WHERE id = ?", [&id])? {
                return Ok(DateTime::from_timestamp_millis(set_before));
            }
            // Unproven mail has a separate quota, so that a forger cannot use up the real person's.
            let key = format!("{persona} {speaker} {}", envelope.message.speaker.trust >= Trust::Proven);
            if db.value("SELECT count(*) FROM follow_ups WHERE quota = ?", [&key])? >= Some(quota) {
                return Ok(None);
            }
            let values = params![id, message, key, due_at.timestamp_millis(), note, Json(&envelope)];
            db.run("INSERT INTO follow_ups VALUES (?, ?, ?, ?, ?, ?)", values).map(|_| Some(due_at))
        };
        let due_at = self.db.write(set).await?;
        self.new_follow_ups.notify_one();
        Ok(due_at)
    }

    /// Returns the pending follow-ups, soonest first.
    pub async fn follow_ups(&self, persona: Option<String>, limit: u32) -> Result<Vec<FollowUp>> {
        let sql = "SELECT follow_ups.id, persona, thread, speaker, due_at, note, envelope
                   FROM follow_ups CROSS JOIN messages ON messages.id = message
                   WHERE persona = coalesce(?, persona) ORDER BY due_at LIMIT ?";
        self.db.read(move |db| db.rows(sql, params![persona, limit], follow_up)).await
    }

    /// Removes the follow-up. Returns false if it does not exist.
    pub async fn remove_follow_up(&self, id: &str) -> Result<bool> {
        let id = id.to_owned();
        Ok(self.db.write(move |db| db.run("DELETE FROM follow_ups WHERE id = ?", [id])).await? > 0)
    }
}

fn follow_up(row: &Row) -> rusqlite::Result<FollowUp> {
    Ok(FollowUp {
        id: row.get(0)?,
        persona: row.get(1)?,
        thread: row.get(2)?,
        speaker: sql::name(row, 3)?,
        due_at: sql::time(row, 4)?,
        note: row.get(5)?,
        envelope: sql::json(row, 6)?,
    })
}
