//! The state that mailbox and chat bridges keep across restarts: read cursors and sending progress.

use std::time::Duration;

use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;

use super::sql::{self, Json, Sql};
use super::{Hub, Result, now};
use crate::envelope::Cursor;

/// A copy of a sent mail, to be put in a mailbox's Sent folder.
pub struct SentCopy {
    pub parcel: String,
    pub message_id: String,
    pub raw: Vec<u8>,
}

impl Hub {
    /// Returns the cursor's value and the time since it was written.
    pub async fn cursor<T: DeserializeOwned + Send + 'static>(&self, key: &str) -> Result<Option<(T, Duration)>> {
        let (sql, key) = ("SELECT value, at FROM cursors WHERE key = ?", key.to_owned());
        let read = |row: &rusqlite::Row| Ok((sql::json(row, 0)?, sql::elapsed(row.get(1)?)));
        Ok(self.db.read(move |db| db.rows(sql, [key], read)).await?.pop())
    }

    /// Returns the most recently written cursors whose keys begin with `prefix`.
    pub async fn cursors<T: DeserializeOwned + Send + 'static>(&self, prefix: &str, limit: u32) -> Result<Vec<T>> {
        let sql = "SELECT value FROM cursors WHERE key > ?1 AND key < ?1 || '~' ORDER BY at DESC LIMIT ?2";
        let values = (prefix.to_owned(), limit);
        self.db.read(move |db| db.rows(sql, values, |row| sql::json(row, 0))).await
    }

    /// Saves cursors for traffic that produces no message. Otherwise they are saved when the message is accepted.
    pub async fn advance(&self, cursors: Vec<Cursor>) -> Result<()> {
        self.db.write(move |db| advance(db, &cursors)).await
    }

    pub async fn parts_sent(&self, parcel: &str) -> Result<usize> {
        let (sql, parcel) = ("SELECT parts_sent FROM outbox WHERE id = ?", parcel.to_owned());
        Ok(self.db.read(move |db| db.value::<u32>(sql, [parcel])).await?.unwrap_or(0) as usize)
    }

    pub async fn set_parts_sent(&self, parcel: &str, parts: usize) -> Result<()> {
        let values = (parts as i64, parcel.to_owned());
        self.db.write(move |db| db.run("UPDATE outbox SET parts_sent = ? WHERE id = ?", values).map(drop)).await
    }

    pub async fn queue_sent_copy(&self, parcel: &str, mailbox: &str) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO sent_copies SELECT id, ?2 FROM outbox WHERE id = ?1";
        let values = [parcel.to_owned(), mailbox.to_owned()];
        self.db.write(move |db| db.run(sql, values).map(drop)).await
    }

    pub async fn next_sent_copy(&self, mailbox: &str) -> Result<Option<SentCopy>> {
        let sql = "SELECT parcel, external_id, raw FROM sent_copies CROSS JOIN outbox ON outbox.id = parcel
            JOIN originals ON originals.id = original WHERE mailbox = ? ORDER BY parcel LIMIT 1";
        let copy =
            |row: &rusqlite::Row| Ok(SentCopy { parcel: row.get(0)?, message_id: row.get(1)?, raw: row.get(2)? });
        let mailbox = mailbox.to_owned();
        Ok(self.db.read(move |db| db.rows(sql, [mailbox], copy)).await?.pop())
    }

    /// Returns the parcels yet to be copied to the Sent folder, each with its Message-ID and the time since sending.
    pub(crate) async fn waiting_sent_copies(&self, mailbox: &str) -> Result<Vec<(String, String, Duration)>> {
        let sql = "SELECT parcel, external_id, due_at FROM sent_copies CROSS JOIN outbox ON outbox.id = parcel
            WHERE mailbox = ? ORDER BY parcel";
        let copy = |row: &rusqlite::Row| Ok((row.get(0)?, row.get(1)?, sql::elapsed(row.get(2)?)));
        let mailbox = mailbox.to_owned();
        self.db.read(move |db| db.rows(sql, [mailbox], copy)).await
    }

    pub async fn finish_sent_copy(&self, parcel: String) -> Result<()> {
        self.db.write(move |db| db.run("DELETE FROM sent_copies WHERE parcel = ?", [parcel]).map(drop)).await
    }
}

pub(super) fn advance(db: &Connection, cursors: &[Cursor]) -> rusqlite::Result<()> {
    let sql = "INSERT OR REPLACE INTO cursors VALUES (?, ?, ?)";
    cursors.iter().try_for_each(|Cursor { key, value }| db.run(sql, params![key, Json(value), now()]).map(drop))
}
