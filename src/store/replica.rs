//! The two databases that exist only for the replica, since Litestream copies nothing but SQLite files.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, TransactionBehavior, params};
use serde::{Deserialize, Serialize};

use super::sql::{Json, Sql};
use crate::workspace::contents::is_within_workspace;

pub(crate) const FILES: &str = "files.db";
pub(crate) const CHECKPOINT: &str = "checkpoint.db";
/// Larger files are left out. SQLite holds a whole value in memory, and limits it to a gigabyte.
const LARGEST_FILE: u64 = 256 << 20;

/// A point in time at which the replica was complete. It is written after everything that it names has been copied.
#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// The id of the gateway that wrote it.
    pub writer: String,
    pub at: i64,
    /// Litestream's id for the hub's last transaction at that time.
    pub hub: u64,
    /// The personas that have a history.
    pub histories: Vec<String>,
}

fn open(file: &Path, table: &str) -> Result<Connection> {
    let db = Connection::open(file)?;
    db.busy_timeout(Duration::from_secs(30))?;
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON; CREATE TABLE IF NOT EXISTS {table}"
    ))?;
    Ok(db)
}

pub(crate) struct Checkpoints(Connection);

impl Checkpoints {
    pub fn open(file: &Path) -> Result<Self> {
        open(file, "checkpoint (id INTEGER PRIMARY KEY, value TEXT NOT NULL)").map(Self)
    }

    pub fn latest(&self) -> Result<Option<Checkpoint>> {
        Ok(self.0.value("SELECT value FROM checkpoint", [])?.map(|Json(checkpoint)| checkpoint))
    }

    pub fn record(&self, checkpoint: &Checkpoint) -> Result<()> {
        Ok(self.0.run("INSERT OR REPLACE INTO checkpoint VALUES (1, ?)", [Json(checkpoint)]).map(drop)?)
    }
}

/// A copy of the workspace's plain files.
pub(crate) struct Files(Connection);

impl Files {
    pub fn open(file: &Path) -> Result<Self> {
        let table = "files (name TEXT PRIMARY KEY, stamp TEXT NOT NULL, mode INTEGER NOT NULL, content BLOB NOT NULL)";
        open(file, table).map(Self)
    }

    /// Updates the copy. Each of `trees` is a path in the workspace, with the files that are now at or below it.
    /// Returns whether any earlier content was deleted or replaced.
    pub fn update(&mut self, root: &Path, trees: Vec<(String, Vec<String>)>) -> Result<bool> {
        let mut has_deleted = false;
        let db = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (start, names) in trees {
            let sql = "SELECT name, stamp FROM files WHERE name = ?1 OR name > ?1 || '/' AND name < ?1 || '0'";
            let mut known: HashMap<String, String> = db.rows(sql, [start], |row| row.try_into())?.into_iter().collect();
            for name in names {
                let Ok(file) = root.join(&name).metadata() else { continue };
                let stamp = format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec());
                match known.remove(&name) {
                    Some(known) if known == stamp => continue,
                    known => has_deleted |= known.is_some(),
                }
                if file.len() > LARGEST_FILE {
                    tracing::warn!(name, "a file over 256 MiB is left out of the replica");
                    // An earlier, smaller version must not come back in its place.
                    db.run("DELETE FROM files WHERE name = ?", [&name])?;
                    continue;
                }
                let content = match fs::read(root.join(&name)) {
                    Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                    content => content.with_context(|| name.clone())?,
                };
                db.run("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", params![name, stamp, file.mode(), content])?;
            }
            has_deleted |= !known.is_empty();
            known.keys().try_for_each(|gone| db.run("DELETE FROM files WHERE name = ?", [gone]).map(drop))?;
        }
        db.commit()?;
        Ok(has_deleted)
    }

    /// Writes the files below `root`, and returns how many there are.
    pub fn unpack(&self, root: &Path) -> Result<usize> {
        let mut statement = self.0.prepare("SELECT name, mode, content FROM files")?;
        let (mut rows, mut count) = (statement.query([])?, 0);
        while let Some(row) = rows.next()? {
            let (name, mode): (String, u32) = (row.get(0)?, row.get(1)?);
            ensure!(is_within_workspace(name.as_ref()), "{name:?} is no file of a workspace");
            postal::files::write_secret(&root.join(&name), row.get_ref(2)?.as_bytes()?)?;
            fs::set_permissions(root.join(&name), fs::Permissions::from_mode(mode & 0o777))?;
            count += 1;
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_has_grown_too_large_is_not_restored_as_it_was() {
        let (root, restored) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut files = Files::open(&root.path().join(FILES)).unwrap();
        let file = fs::File::create(root.path().join(".secrets")).unwrap();
        for (length, kept) in [(1, 1), (LARGEST_FILE + 1, 0)] {
            file.set_len(length).unwrap();
            files.update(root.path(), vec![(".secrets".into(), vec![".secrets".into()])]).unwrap();
            assert_eq!(files.unpack(restored.path()).unwrap(), kept);
        }
    }
}
