//! What the hub keeps of a message: its original, its reply route and its thread.

use rusqlite::Connection;

use super::sql::{Json, Sql};
use super::threading::Place;
use super::{Delivery, Hub, Result, outbox};
use crate::envelope::{Contact, Route};

impl Hub {
    /// Returns the raw message as it was received or sent.
    pub async fn original(&self, message: &str) -> Result<Option<Vec<u8>>> {
        let message = message.to_owned();
        let sql = "SELECT raw FROM messages JOIN originals ON originals.id = original WHERE messages.id = ?1
            UNION ALL SELECT raw FROM outbox JOIN originals ON originals.id = original WHERE outbox.id = ?1";
        self.db.read(move |db| db.value(sql, [message])).await
    }

    /// Returns, for each of these messages or parcels, the size of its original and the state of each delivery.
    pub(crate) async fn sizes_and_deliveries(&self, ids: Vec<String>) -> Result<Vec<(u32, Vec<Delivery>)>> {
        let size = "SELECT length(raw) FROM originals WHERE id = coalesce(
            (SELECT original FROM messages WHERE id = ?1), (SELECT original FROM outbox WHERE id = ?1))";
        let read = move |db: &Connection| {
            ids.iter().map(|id| Ok((db.value(size, [id])?.unwrap_or(0), outbox::deliveries(db, id)?))).collect()
        };
        self.db.read(read).await
    }

    /// Returns the message's reply route, if one was recorded.
    pub async fn route_of(&self, message: &str) -> Result<Option<Route>> {
        let message = message.to_owned();
        let route = self.db.read(move |db| db.value("SELECT route FROM messages WHERE id = ?", [message])).await?;
        Ok(route.map(|Json(route)| route))
    }

    /// Returns the message's persona, thread and speaker.
    pub async fn locate(&self, message: &str) -> Result<Option<(String, String, Contact)>> {
        let (sql, message) = ("SELECT persona, thread, speaker FROM messages WHERE id = ?", message.to_owned());
        let read = |row: &rusqlite::Row| Ok((row.get(0)?, row.get(1)?, super::sql::name(row, 2)?));
        Ok(self.db.read(move |db| db.rows(sql, [message], read)).await?.pop())
    }

    pub(crate) async fn persona_of_parcel(&self, id: &str) -> Result<Option<String>> {
        self.db.look_up(|db| db.value("SELECT persona FROM outbox WHERE id = ?", [id])).await
    }

    /// Returns the subject of a job's message or of an outgoing mail.
    pub(crate) async fn subject_of(&self, id: &str) -> Result<Option<String>> {
        let of_job = "SELECT envelope ->> '$.message.subject' FROM job_contents WHERE id = ?";
        let of_parcel =
            "SELECT substr(raw, 1, 16384) FROM outbox JOIN originals ON originals.id = original WHERE outbox.id = ?";
        let read = |db: &Connection| Ok((db.value::<String>(of_job, [id])?, db.value::<Vec<u8>>(of_parcel, [id])?));
        let (subject, start) = self.db.look_up(read).await?;
        Ok(subject.or_else(|| Some(crate::mail::read(&start?).ok()?.subject)).filter(|subject| !subject.is_empty()))
    }

    /// Returns the message beside which a job or parcel is shown: the message it was sent for, or else the job's own.
    pub(crate) async fn message_behind(&self, id: &str) -> Result<Option<String>> {
        let sql = "SELECT coalesce(answers, id) FROM messages WHERE id = coalesce((SELECT job FROM outbox WHERE id = ?1), ?1)";
        self.db.look_up(|db| db.value(sql, [id])).await
    }

    /// Returns the thread of the message with this external id, or else of a message that has cited the id.
    pub async fn thread_of(&self, persona: &str, external_id: &str) -> Result<Option<String>> {
        let (persona, external_id) = (persona.to_owned(), external_id.to_owned());
        let cited = "SELECT thread FROM cited_ids WHERE persona = ? AND external_id = ?";
        let find = move |db: &Connection| match thread_of(db, &persona, &external_id)? {
            None => db.value(cited, [persona, external_id]),
            found => Ok(found),
        };
        self.db.read(find).await
    }
}

pub(super) fn keep_original(db: &Connection, raw: &[u8]) -> rusqlite::Result<i64> {
    db.run("INSERT INTO originals (raw) VALUES (?)", [raw])?;
    Ok(db.last_insert_rowid())
}

pub(super) fn thread_of(db: &Connection, persona: &str, external_id: &str) -> rusqlite::Result<Option<String>> {
    db.value("SELECT thread FROM thread_ids WHERE persona = ? AND external_id = ?", [persona, external_id])
}

pub(super) fn join_thread(db: &Connection, persona: &str, external_id: &str, thread: &str) -> rusqlite::Result<()> {
    db.run("INSERT OR IGNORE INTO thread_ids VALUES (?, ?, ?)", [persona, external_id, thread]).map(drop)
}

pub(super) fn place_of(db: &Connection, message: &str) -> rusqlite::Result<Option<Place>> {
    let place = |row: &rusqlite::Row| Ok(Place { thread: row.get(0)?, conversation: row.get(1)? });
    Ok(db.rows("SELECT thread, conversation FROM messages WHERE id = ?", [message], place)?.pop())
}
