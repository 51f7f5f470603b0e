//! Deletes chosen messages, or all of an inbox's mail.

use rusqlite::{Connection, ToSql};

use super::sql::{Json, Sql};
use super::{History, Hub, Result, jobs, threading};

#[derive(Clone)]
pub(crate) enum DeleteScope {
    /// The ids of messages, sends and parcels.
    These(Vec<String>),
    /// Everything of the persona with this id.
    AllOf(String),
}

impl DeleteScope {
    /// Returns an SQL condition for `messages`, `jobs` and `outbox`, and the value to bind to it.
    fn condition(&self) -> (&'static str, Box<dyn ToSql + '_>) {
        match self {
            Self::These(ids) => ("id IN (SELECT value FROM json_each(?1))", Box::new(Json(ids))),
            Self::AllOf(persona) => ("persona = ?1", Box::new(persona)),
        }
    }

    /// Returns whether a job is working on any of this mail, or any of it has yet to be sent.
    fn is_busy(&self, db: &Connection) -> rusqlite::Result<bool> {
        let (these, value) = self.condition();
        let sql = format!(
            "SELECT 1 FROM jobs WHERE {these} AND (state = 'running' OR NOT needs_model AND state IN ('behind', 'ready'))
             UNION ALL SELECT 1 FROM deliveries CROSS JOIN outbox ON id = parcel
                       WHERE deliveries.state IN ('pending', 'relayed', 'failed') AND deliveries.state = 'pending' AND {these}"
        );
        Ok(db.value::<bool>(&sql, [value])?.is_some())
    }

    fn delete(&self, db: &Connection) -> rusqlite::Result<()> {
        let ((these, value), listed) = (self.condition(), "IN (SELECT value FROM json_each(?))");
        for job in db.rows(&format!("SELECT id FROM jobs WHERE {these}"), [&value], |row| row.get::<_, String>(0))? {
            jobs::remove(db, &job)?;
        }
        let sql = format!("DELETE FROM outbox WHERE {these} RETURNING original");
        let mut originals = db.rows(&sql, [&value], |row| row.get::<_, Option<i64>>(0))?;
        let (sql, mut ids, mut threads) =
            (format!("DELETE FROM messages WHERE {these} RETURNING id, thread, original"), Vec::new(), Vec::new());
        for (id, thread, original) in db.rows(&sql, [&value], |row| <(String, String, Option<i64>)>::try_from(row))? {
            ids.push(id);
            threads.push(thread);
            originals.push(original);
        }
        // Keep an original that is still in use, since one mail may have reached several personas.
        let unused = "NOT EXISTS (SELECT 1 FROM messages WHERE original = originals.id)";
        db.run(&format!("DELETE FROM originals WHERE id {listed} AND {unused}"), [Json(&originals)])?;
        db.run(&format!("DELETE FROM memories WHERE message {listed}"), [Json(&ids)])?;
        db.run(&format!("DELETE FROM summaries WHERE thread {listed}"), [Json(&threads)])?;
        threading::drop_empty_threads(db, Some(&threads))?;
        if let DeleteScope::AllOf(persona) = self {
            let rest = [
                "DELETE FROM agent_drafts WHERE persona = ?1",
                "DELETE FROM api_tokens WHERE personas = json_array(?1) AND name IN (SELECT token FROM inbox_keys)",
                "DELETE FROM webhooks WHERE id IN (SELECT webhook FROM webhook_personas WHERE persona = ?1)
                     AND NOT EXISTS (SELECT 1 FROM webhook_personas WHERE webhook = id AND persona != ?1)",
                "DELETE FROM webhook_personas WHERE persona = ?1",
                "DELETE FROM persona_activity WHERE persona = ?1",
            ];
            rest.into_iter().try_for_each(|sql| db.run(sql, [persona]).map(drop))?;
        }
        Ok(())
    }
}

impl Hub {
    pub(crate) async fn is_done_with(&self, doomed: DeleteScope) -> Result<bool> {
        self.db.read(move |db| Ok(!doomed.is_busy(db)?)).await
    }

    /// Deletes the mail with its originals and memories. Returns false, and deletes nothing, if the mail is busy.
    pub(crate) async fn delete_mail(&self, doomed: DeleteScope) -> Result<bool> {
        self.db.write(move |db| if doomed.is_busy(db)? { Ok(false) } else { doomed.delete(db).map(|()| true) }).await
    }

    /// Deletes the data of a persona that was exported to another gateway, including its queued work. Identities stay.
    pub(crate) async fn delete_exported(&self, persona: String) -> Result<()> {
        let delete = move |db: &Connection| {
            DeleteScope::AllOf(persona.clone()).delete(db)?;
            for table in ["memories", "summaries", "syntheses", "piece_versions", "thread_ids", "cited_ids"] {
                db.run(&format!("DELETE FROM {table} WHERE persona = ?"), [&persona])?;
            }
            db.run("DELETE FROM state WHERE key = ?", [super::transfer::import_mark(&persona)]).map(drop)
        };
        self.db.write(delete).await
    }
}

impl History {
    pub(crate) async fn delete(&self, thread: String, ids: Vec<String>) -> Result<()> {
        let delete = move |db: &Connection| {
            db.run("DELETE FROM messages WHERE id IN (SELECT value FROM json_each(?))", [Json(ids)])?;
            let emptied = "DELETE FROM threads WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM messages WHERE thread = ?1)";
            db.run(emptied, [thread]).map(drop)
        };
        self.db.write(delete).await
    }
}
