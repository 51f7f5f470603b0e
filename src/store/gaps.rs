//! Questions that runs could not answer. They are kept until somebody closes them.

use rusqlite::{Connection, Row, params};

use super::sql::{Json, Sql};
use super::{Hub, Result};

pub(crate) struct Gap {
    pub id: i64,
    pub persona: String,
    pub thread: String,
    pub question: String,
    /// The question's packed embedding, if the current embedding model has made one.
    pub vector: Option<Vec<u8>>,
}

impl Hub {
    /// Returns the latest gaps, newest first.
    pub(crate) async fn gaps(&self, model: String, limit: u32) -> Result<Vec<Gap>> {
        let sql = "SELECT gaps.id, persona, thread, question, iif(model = ?, vector, NULL)
                   FROM gaps CROSS JOIN messages ON messages.id = message ORDER BY gaps.id DESC LIMIT ?";
        let read = |row: &Row| {
            let (id, persona, thread, question, vector) = row.try_into()?;
            Ok(Gap { id, persona, thread, question, vector })
        };
        self.db.read(move |db| db.rows(sql, params![model, limit], read)).await
    }

    pub(crate) async fn set_gap_vectors(&self, model: String, vectors: Vec<(i64, Vec<u8>)>) -> Result<()> {
        let sql = "UPDATE gaps SET model = ?, vector = ? WHERE id = ?";
        self.db
            .write(move |db| vectors.iter().try_for_each(|(id, it)| db.run(sql, params![model, it, id]).map(drop)))
            .await
    }

    pub(crate) async fn close_gaps(&self, ids: Vec<i64>) -> Result<()> {
        self.db
            .write(move |db| {
                db.run("DELETE FROM gaps WHERE id IN (SELECT value FROM json_each(?))", [Json(ids)]).map(drop)
            })
            .await
    }
}

pub(super) fn record(db: &Connection, message: &str, question: &str) -> rusqlite::Result<()> {
    db.run(
        "INSERT OR IGNORE INTO gaps (message, question) SELECT id, ? FROM messages WHERE id = ?",
        [question, message],
    )
    .map(drop)
}
