//! Runs Litestream, which copies SQLite files to a replica, and tells it which files to copy and when.
//!
//! Litestream follows a database's write-ahead log. Version 0.5.10 silently skips commits if SQLite starts that log
//! afresh before Litestream has read to its end, which happens during Litestream's own checkpoints and whenever it is not
//! running. So its checkpoints are off, and this module keeps one rule: a log restarts only when Litestream has read all
//! of it, and after any gap in which that is not certain, the database is copied whole.

mod process;
mod replica;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::task::block_in_place;

use self::process::{Control, Process, SOCKET};
pub(crate) use self::replica::Replica;
use crate::store::wal::{self, ReadLock, WriteLock};

/// This folder in `memory/` holds Litestream's configuration and socket, and the databases made only for the replica.
pub(crate) const FOLDER: &str = ".standby";
/// Litestream keeps its working files beside each database, in a hidden folder whose name ends like this.
pub(crate) const WORKING_SUFFIX: &str = "-litestream";
/// The first copy of a large database can take long.
const UPLOAD_SECONDS: u32 = 3600;
/// Writers wait for at most this long while Litestream reads the end of a log.
const LONGEST_WRITE_LOCK: Duration = Duration::from_secs(3);

pub(crate) struct Litestream {
    folder: PathBuf,
    replica: Replica,
    control: Control,
    process: Option<Process>,
    /// The databases whose logs Litestream has followed without a gap, by their names in the replica.
    followed: BTreeMap<String, PathBuf>,
}

impl Litestream {
    /// The process starts with the first database that it is to follow.
    pub fn new(folder: &Path, replica: &Replica) -> Result<Self> {
        let control = Control::at(folder)?;
        Ok(Self { folder: folder.into(), replica: replica.clone(), control, process: None, followed: BTreeMap::new() })
    }

    /// Adds those of `databases` that are not followed yet. Each of them is copied whole.
    pub async fn follow(&mut self, databases: impl IntoIterator<Item = (String, PathBuf)>) -> Result<()> {
        let is_new = |(name, file): &(String, PathBuf)| !self.followed.contains_key(name) || is_released(file);
        let new: BTreeMap<_, _> = databases.into_iter().filter(is_new).collect();
        if new.is_empty() {
            return Ok(());
        }
        let mut locks = self.lock_all_but(None)?;
        self.process = None;
        for (name, file) in new {
            // Working files may describe another replica. Without them, Litestream asks this one where to go on.
            remove_working_files(&file)?;
            locks.push(block_in_place(|| ReadLock::after_truncating(&file))?);
            self.followed.insert(name, file);
        }
        self.start(locks).await
    }

    /// Returns once the replica has all that is committed in `file`, and gives the id of its last transaction.
    pub async fn sync(&mut self, name: &str, file: &Path) -> Result<u64> {
        self.follow([(name.into(), file.into())]).await?;
        if block_in_place(|| wal::is_long(file))? {
            self.recycle_log(file).await?;
        }
        let synced = self.control.ask("sync", json!({"path": file, "wait": true, "timeout": UPLOAD_SECONDS})).await?;
        synced["replicated_txid"].as_u64().context("litestream names no transaction")
    }

    /// Has Litestream close a database. If it is synced again, it is copied whole.
    pub async fn forget(&mut self, name: &str) {
        if let Some(file) = self.followed.remove(name) {
            self.control.ask("unregister", json!({"path": file})).await.ok();
        }
    }

    /// Starts a long log afresh. Litestream is restarted for that, since it holds a read lock for as long as it runs.
    async fn recycle_log(&mut self, file: &Path) -> Result<()> {
        let mut locks = self.lock_all_but(Some(file))?;
        // Most of the log is read before the writers have to wait.
        self.read_log(file).await?;
        let write_lock = block_in_place(|| WriteLock::take(file))?;
        tokio::time::timeout(LONGEST_WRITE_LOCK, self.read_log(file)).await.context("litestream is too slow")??;
        self.process = None;
        locks.push(block_in_place(|| write_lock.restart_log(file))?);
        self.start(locks).await
    }

    /// Keeps the logs from restarting while Litestream does. A database that has been released or deleted is dropped.
    fn lock_all_but(&mut self, except: Option<&Path>) -> Result<Vec<ReadLock>> {
        self.followed.retain(|_, file| !is_released(file));
        let files = self.followed.values().filter(|file| except != Some(file));
        block_in_place(|| files.map(|file| ReadLock::take(file)).collect())
    }

    /// Holds `_locks` until the new process has taken its own, which it does when it first reads a log.
    async fn start(&mut self, _locks: Vec<ReadLock>) -> Result<()> {
        self.process = Some(Process::start(&self.folder, &self.replica, &self.followed).await?);
        for file in self.followed.values() {
            self.read_log(file).await?;
        }
        Ok(())
    }

    /// Has Litestream copy new commits to its working files.
    fn read_log(&self, file: &Path) -> impl Future<Output = Result<serde_json::Value>> {
        // With a timeout, Litestream 0.5.10 would lose the read lock that it takes here as soon as it has answered.
        self.control.ask("sync", json!({"path": file}))
    }
}

fn working_files(database: &Path) -> PathBuf {
    database.with_file_name(format!(".{}{WORKING_SUFFIX}", database.file_name().unwrap_or_default().display()))
}

/// Another process may have [released](release) the database, which shows only in the missing folder.
fn is_released(database: &Path) -> bool {
    !working_files(database).exists()
}

fn remove_working_files(database: &Path) -> std::io::Result<()> {
    if is_released(database) { Ok(()) } else { fs::remove_dir_all(working_files(database)) }
}

/// Whoever holds the returned lock decides which databases Litestream has open.
pub(crate) async fn take_turn(folder: &Path) -> Result<File> {
    let lock = File::open(folder)?;
    Ok(tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??)
}

/// Has Litestream close `database`, and deletes its working files, until the returned lock is dropped.
///
/// Litestream holds a read lock that keeps SQLite from emptying the write-ahead log, where deleted rows linger.
pub(crate) async fn release(database: &Path) -> Result<Option<File>> {
    let mut folders = database.ancestors().skip(1).take(2).map(|above| above.join(FOLDER));
    let Some(folder) = folders.find(|folder| folder.is_dir()) else { return Ok(None) };
    let turn = take_turn(&folder).await?;
    if tokio::net::UnixStream::connect(folder.join(SOCKET)).await.is_ok() {
        // It closes the database even if its last upload fails.
        Control::at(&folder)?.ask("unregister", json!({"path": database})).await.ok();
    }
    remove_working_files(database)?;
    Ok(Some(turn))
}
