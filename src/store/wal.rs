//! Decides when SQLite may start a write-ahead log afresh, so that Litestream never misses a commit in it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use rusqlite::{Connection, OpenFlags};

/// A log of more pages than this is recycled. With SQLite's page size that is 32 MB.
const LONGEST_LOG: i64 = 8192;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// A reader that is still at an earlier commit holds a checkpoint up. Most finish within this many milliseconds.
const CHECKPOINT_TRIES: u32 = 100;

fn open(database: &Path) -> Result<Connection> {
    let db = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.pragma_update(None, "wal_autocheckpoint", 0)?;
    Ok(db)
}

/// Returns whether the checkpoint has moved the whole log into the database, and the log's length in pages.
fn checkpoint(db: &Connection, mode: &str) -> Result<(bool, i64)> {
    let (is_busy, pages, moved): (bool, i64, i64) =
        db.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.try_into())?;
    Ok((!is_busy && moved == pages, pages))
}

pub(crate) fn is_long(database: &Path) -> Result<bool> {
    Ok(checkpoint(&open(database)?, "NOOP")?.1 > LONGEST_LOG)
}

/// An open read transaction. While it lasts, SQLite overwrites no commit that is made after its start.
pub(crate) struct ReadLock(#[expect(dead_code, reason = "closing it ends the transaction")] Connection);

impl ReadLock {
    pub fn take(database: &Path) -> Result<Self> {
        Self::on(open(database)?)
    }

    /// Empties the log first. Litestream then finds no trace of where it had stopped, and copies the whole database.
    pub fn after_truncating(database: &Path) -> Result<Self> {
        let db = open(database)?;
        ensure!(checkpoint(&db, "TRUNCATE")?.0, "{} is being read, as by a backup", database.display());
        Self::on(db)
    }

    fn on(db: Connection) -> Result<Self> {
        db.execute_batch("BEGIN")?;
        db.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
        Ok(Self(db))
    }
}

/// Keeps the writers of every process waiting.
pub(crate) struct WriteLock(Connection);

impl WriteLock {
    pub fn take(database: &Path) -> Result<Self> {
        let db = open(database)?;
        db.execute_batch("BEGIN IMMEDIATE")?;
        Ok(Self(db))
    }

    /// Moves the log into the database, starts it afresh and lets the writers in. Litestream must have read all of it.
    pub fn restart_log(self, database: &Path) -> Result<ReadLock> {
        let other = open(database)?;
        for _ in 0..CHECKPOINT_TRIES {
            if checkpoint(&other, "PASSIVE")?.0 {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        let read_lock = ReadLock::on(other)?;
        // The next write restarts the log. It is made here, since the gateway's own writer would also shorten the file,
        // and Litestream takes a shorter file for a reason to copy the whole database again.
        self.0.execute_batch("ROLLBACK; INSERT OR REPLACE INTO _litestream_seq VALUES (2, random())")?;
        Ok(read_lock)
    }
}
