//! Consistent copies of the databases, made while a gateway writes to them.
//!
//! The hub is copied first. It keeps a job until the job's history is on disk, so a history that is copied later lacks
//! nothing. Whatever that history has gained since the hub was copied is then deleted from the copy.

use std::path::Path;

use postal::db::Database;
use rusqlite::Connection;

use super::sql::{self, Sql};
use super::{HUB_MIGRATIONS, History, Hub, Result, TEMPORAL_MIGRATIONS};

pub const HUB_FILE: &str = "hub.db";
pub const HISTORY_FILE: &str = crate::workspace::contents::HISTORY_FILE;

impl Hub {
    /// Copies the hub without its console sessions, so that having the copy logs nobody in.
    pub async fn snapshot(&self, to: &Path) -> Result<()> {
        self.db.copy_to(to).await?;
        end_sessions(to)
    }
}

pub(crate) fn end_sessions(hub: &Path) -> Result<()> {
    Ok(Connection::open(hub)?.execute_batch("DELETE FROM console_keys")?)
}

impl History {
    /// Copies the history and aligns it with `hub`, a copy of the hub that was begun at the time `since`.
    pub async fn snapshot(&self, to: &Path, hub: &Path, since: i64) -> Result<()> {
        self.db.copy_to(to).await?;
        align(to, hub, since)
    }
}

/// Deletes from a copied history the messages that are newer than `hub`, a copy that was begun at the time `since`.
pub(crate) fn align(history: &Path, hub: &Path, since: i64) -> Result<()> {
    let db = Connection::open(history)?;
    db.execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")?;
    db.run("ATTACH ? AS hub", [hub.to_string_lossy()])?;
    let sql = "DELETE FROM messages WHERE at >= ?1 AND (coalesce(job, id) NOT IN (SELECT id FROM hub.messages)
        OR id NOT IN (SELECT id FROM hub.outbox) AND job IN (SELECT id FROM hub.job_contents WHERE outcome IS NULL))";
    db.run(sql, [since])?;
    db.run("DELETE FROM threads WHERE updated_at >= ? AND id NOT IN (SELECT thread FROM messages)", [since])?;
    Ok(())
}

/// Opens a copy as a gateway would, and returns a description of any corruption.
pub async fn damage(file: &Path) -> Result<Option<String>> {
    let migrations = if file.ends_with(HUB_FILE) { HUB_MIGRATIONS } else { TEMPORAL_MIGRATIONS };
    // A copy starts in rollback-journal mode, where a reader would block the writer.
    Connection::open(file)?.pragma_update(None, "journal_mode", "WAL")?;
    Database::open(file, migrations)?.read(sql::damage).await
}
