//! Copies of the databases that agree with each other, made while a gateway writes to them.
//!
//! The hub is copied first. It keeps a job until the job's history is on disk, so a later copy of a history lacks
//! nothing, and what it has beyond the hub's moment is taken out.

use std::path::Path;

use postal::db::Database;
use rusqlite::Connection;

use super::sql::{self, Sql};
use super::{HUB_MIGRATIONS, History, Hub, Result, TEMPORAL_MIGRATIONS};

pub const HUB_FILE: &str = "hub.db";
pub const HISTORY_FILE: &str = crate::workspace::contents::HISTORY_FILE;

impl Hub {
    /// Whoever has the copy is not logged in to the console by it.
    pub async fn snapshot(&self, to: &Path) -> Result<()> {
        self.db.copy_to(to).await?;
        end_sessions(to)
    }
}

pub(crate) fn end_sessions(hub: &Path) -> Result<()> {
    Ok(Connection::open(hub)?.execute_batch("DELETE FROM console_keys")?)
}

impl History {
    /// `hub` is the hub's copy, which was begun at the time `since`.
    pub async fn snapshot(&self, to: &Path, hub: &Path, since: i64) -> Result<()> {
        self.db.copy_to(to).await?;
        align(to, hub, since)
    }
}

/// Takes out of a copy of a history what it has beyond a copy of the hub, which was begun at the time `since`.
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

/// Opens a copy as a gateway would, and says what is wrong with it.
pub async fn damage(file: &Path) -> Result<Option<String>> {
    let migrations = if file.ends_with(HUB_FILE) { HUB_MIGRATIONS } else { TEMPORAL_MIGRATIONS };
    // A copy has a rollback journal, under which a reader would hold up the writer.
    Connection::open(file)?.pragma_update(None, "journal_mode", "WAL")?;
    Database::open(file, migrations)?.read(sql::damage).await
}
