//! Records the notices sent to the owner, so that a topic is not repeated too often.

use std::time::Duration;

use chrono::{DateTime, Utc};
use rusqlite::{Connection, params};
use serde::Serialize;

use super::sql::{self, Sql, elapsed};
use super::{Hub, Parcel, Result, now, outbox};

#[derive(Serialize)]
pub struct NoticeRow {
    pub subject: String,
    pub at: DateTime<Utc>,
}

impl Hub {
    /// Records the notice and queues its parcel. Does nothing, and returns false, if `topic` came up within `quiet`.
    pub async fn notice(
        &self,
        topic: String,
        quiet: Duration,
        subject: String,
        parcel: Option<Parcel>,
    ) -> Result<bool> {
        let size = parcel.as_ref().map_or(0, |parcel| parcel.body.len());
        let record = move |db: &Connection| {
            if db.value("SELECT at FROM notices WHERE topic = ?", [&topic])?.is_some_and(|at| elapsed(at) < quiet) {
                return Ok(false);
            }
            db.run("INSERT OR REPLACE INTO notices VALUES (?, ?, ?)", params![topic, subject, now()])?;
            parcel.map_or(Ok(()), |parcel| outbox::enqueue(db, &parcel))?;
            Ok(true)
        };
        let recorded = self.db.write_sized(size, record).await?;
        self.new_parcels.notify_one();
        Ok(recorded)
    }

    /// Returns the notices of the last day, newest first.
    pub async fn recent_notices(&self, limit: u32) -> Result<Vec<NoticeRow>> {
        let sql = "SELECT subject, at FROM notices WHERE at > ? - 86400000 ORDER BY at DESC LIMIT ?";
        let notice = |row: &rusqlite::Row| Ok(NoticeRow { subject: row.get(0)?, at: sql::time(row, 1)? });
        self.db.read(move |db| db.rows(sql, params![now(), limit], notice)).await
    }
}
