//! A SQLite file with migrations, pooled readers and group commit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{M, Migrations};
use tokio::sync::{Semaphore, oneshot, watch};

use crate::retry::Failure;

/// Bytes that may wait for the writer; callers past it wait their turn.
const QUEUE_BYTES: usize = 64 << 20;
const REQUEST_OVERHEAD: usize = 4 << 10;
const READERS: usize = 3;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} was written by a newer release (format {found}, this one reads up to {known}); upgrade protege", .path.display())]
    Newer { path: PathBuf, found: u32, known: usize },
    #[error("cannot open {}: {detail}", .path.display())]
    Open { path: PathBuf, detail: String },
    #[error("database: {0}")]
    Sql(#[from] rusqlite::Error),
    #[error("database: not committed: {0}")]
    NotCommitted(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::temporary(error)
    }
}

/// Milliseconds since 1970: how times are stored.
pub fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

/// The stored time that lies `delay` ahead.
pub fn after(delay: Duration) -> i64 {
    now().saturating_add(delay.as_millis().try_into().unwrap_or(i64::MAX))
}

/// Between two stored times; zero if `to` is the earlier.
pub fn span(from: i64, to: i64) -> Duration {
    Duration::from_millis(to.saturating_sub(from).try_into().unwrap_or(0))
}

/// Runs inside the batch's transaction, and returns what to do once the batch's fate is known.
type Request = Box<dyn FnOnce(&Connection) -> Answer + Send>;
type Answer = Box<dyn FnOnce(&rusqlite::Result<()>) + Send>;

#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    path: PathBuf,
    queue: Mutex<Queue>,
    queue_room: Arc<Semaphore>,
    readers: Mutex<Vec<Connection>>,
    reader_room: Arc<Semaphore>,
    changed: watch::Sender<()>,
}

struct Queue {
    waiting: Vec<Request>,
    /// Absent while a thread is committing with it.
    writer: Option<Connection>,
}

impl Database {
    /// Opens or creates the file and brings it up to date. `migrations` is only ever appended to.
    pub fn open(path: &Path, migrations: &[&str]) -> Result<Self> {
        let failed = |detail: String| Error::Open { path: path.into(), detail };
        let found = format_of(path).map_err(|error| failed(error.to_string()))?;
        if found as usize > migrations.len() {
            return Err(Error::Newer { path: path.into(), found, known: migrations.len() });
        }
        let writer = match found as usize == migrations.len() {
            true => connect(path).map_err(Into::into),
            false => migrate(path, migrations),
        };
        let queue = Queue { waiting: Vec::new(), writer: Some(writer.map_err(|error| failed(error.to_string()))?) };
        Ok(Self(Arc::new(Shared {
            path: path.into(),
            queue: Mutex::new(queue),
            queue_room: Arc::new(Semaphore::new(QUEUE_BYTES)),
            readers: Mutex::default(),
            reader_room: Arc::new(Semaphore::new(READERS)),
            changed: watch::Sender::new(()),
        })))
    }

    /// Changes after each commit of this process that has written something.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changed.subscribe()
    }

    /// Runs `query` on one consistent snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let room = self.0.reader_room.clone().acquire_owned().await;
        let shared = self.0.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _room = room;
            let idle = shared.readers.lock().pop();
            let reader = idle.map_or_else(|| connect(&shared.path), Ok)?;
            run(&reader, "BEGIN")?;
            let result = query(&reader);
            run(&reader, "ROLLBACK")?;
            shared.readers.lock().push(reader);
            result
        });
        Ok(task.await.map_err(|error| Error::NotCommitted(error.to_string()))??)
    }

    /// Applies `change` whole or not at all, and returns once it is on disk.
    pub async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_sized(0, change).await
    }

    /// As [`Self::write`], for a change that holds `bytes` of memory while it waits.
    pub async fn write_sized<T: Send + 'static>(
        &self,
        bytes: usize,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let weight = bytes.saturating_add(REQUEST_OVERHEAD).min(QUEUE_BYTES) as u32;
        let room = self.0.queue_room.clone().acquire_many_owned(weight).await;
        let (answer, answered) = oneshot::channel();
        let request: Request = Box::new(move |writer| {
            let result = in_savepoint(writer, change);
            Box::new(move |committed| {
                drop(room);
                let _ = answer.send(match (result, committed) {
                    (_, Err(error)) => Err(Error::NotCommitted(error.to_string())),
                    (result, Ok(())) => result,
                });
            })
        });
        let idle_writer = {
            let mut queue = self.0.queue.lock();
            queue.waiting.push(request);
            queue.writer.take()
        };
        if let Some(writer) = idle_writer {
            let shared = self.0.clone();
            tokio::task::spawn_blocking(move || shared.drain(writer));
        }
        answered.await.map_err(|_| Error::NotCommitted("the writer stopped".into()))?
    }

    /// Rebuilds the file, since a page that was split may keep copies of rows deleted later. Writers wait meanwhile.
    pub async fn rebuild(&self) -> Result<()> {
        let path = self.0.path.clone();
        let vacuum = move || connect(&path)?.execute_batch("PRAGMA temp_store = FILE; VACUUM");
        tokio::task::spawn_blocking(vacuum).await.map_err(|error| Error::NotCommitted(error.to_string()))??;
        self.scrub().await
    }

    /// Writes one consistent snapshot to a new file. Writers do not wait for it.
    pub async fn copy_to(&self, file: &Path) -> Result<()> {
        let (path, file) = (self.0.path.clone(), file.to_string_lossy().into_owned());
        let copy = move || connect(&path)?.execute("VACUUM INTO ?", [file]).map(drop);
        Ok(tokio::task::spawn_blocking(copy).await.map_err(|error| Error::NotCommitted(error.to_string()))??)
    }

    /// Empties the write-ahead log, so that deleted rows are in no file.
    pub async fn scrub(&self) -> Result<()> {
        let path = self.0.path.clone();
        let checkpoint = move || connect(&path)?.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        match tokio::task::spawn_blocking(checkpoint).await {
            Ok(Ok(false)) => Ok(()),
            Ok(Err(error)) => Err(error.into()),
            _ => Err(Error::NotCommitted("the write-ahead log is in use".into())),
        }
    }
}

impl Shared {
    /// Whatever arrived during one fsync shares the next, so there is no batching timer.
    fn drain(&self, writer: Connection) {
        loop {
            let batch = {
                let mut queue = self.queue.lock();
                if queue.waiting.is_empty() {
                    queue.writer = Some(writer);
                    return;
                }
                std::mem::take(&mut queue.waiting)
            };
            let changes = writer.total_changes();
            let begun = run(&writer, "BEGIN IMMEDIATE");
            let answers: Vec<Answer> = batch.into_iter().map(|request| request(&writer)).collect();
            let committed = begun.and_then(|()| run(&writer, "COMMIT"));
            if !writer.is_autocommit() {
                let _ = run(&writer, "ROLLBACK");
            }
            answers.into_iter().for_each(|answer| answer(&committed));
            if writer.total_changes() != changes {
                self.changed.send_replace(());
            }
        }
    }
}

fn in_savepoint<T>(writer: &Connection, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
    // A full disk can end the batch's transaction early; a savepoint would then commit on its own.
    if writer.is_autocommit() {
        return Err(Error::NotCommitted("no transaction".into()));
    }
    run(writer, "SAVEPOINT request")?;
    let result = match catch_unwind(AssertUnwindSafe(|| change(writer))) {
        Ok(result) => result.map_err(Error::from),
        Err(_) => Err(Error::NotCommitted("the change panicked".into())),
    };
    if result.is_err() && run(writer, "ROLLBACK TO request").is_err() {
        let _ = run(writer, "ROLLBACK");
        return result;
    }
    run(writer, "RELEASE request")?;
    result
}

fn run(connection: &Connection, statement: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(statement)?.execute([]).map(drop)
}

/// Read-only, so that a file of a newer release is not even checkpointed.
fn format_of(path: &Path) -> rusqlite::Result<u32> {
    if !path.exists() {
        return Ok(0);
    }
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn migrate(path: &Path, migrations: &[&str]) -> std::result::Result<Connection, Box<dyn std::error::Error>> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    crate::files::create_private_dir(folder)?;
    // Two commands may meet a new workspace at once.
    let turn = std::fs::File::open(folder)?;
    turn.lock()?;
    let mut connection = connect(path)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    Migrations::from_iter(migrations.iter().map(|sql| M::up(sql))).to_latest(&mut connection)?;
    Ok(connection)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(128);
    // Or SQLite would compile a cached statement again for each value, in case a partial index fits it.
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;
         PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216;",
    )?;
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCHEMA: &str = "CREATE TABLE numbers (n INTEGER UNIQUE)";

    #[tokio::test]
    async fn a_failed_change_leaves_nothing_and_spares_its_batch() {
        let folder = tempfile::tempdir().unwrap();
        let db = Database::open(&folder.path().join("test.db"), &[SCHEMA]).unwrap();
        let writes = (0..50).map(|n| {
            db.write(move |db| {
                db.execute("INSERT INTO numbers VALUES (?)", [n])?;
                assert_ne!(n, 20, "a change that panics");
                if n == 30 { db.execute("INSERT INTO numbers VALUES (?)", [n]) } else { Ok(0) }
            })
        });
        let results = futures_util::future::join_all(writes).await;
        assert_eq!(results.iter().filter(|result| result.is_err()).count(), 2);
        let kept = db.read(|db| db.query_row("SELECT count(*) FROM numbers", [], |row| row.get::<_, i64>(0)));
        assert_eq!(kept.await.unwrap(), 48);
    }

    #[tokio::test]
    async fn a_newer_file_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("test.db");
        drop(Database::open(&path, &[SCHEMA, "CREATE TABLE later (x)"]).unwrap());
        let before = std::fs::read(&path).unwrap();
        assert!(matches!(Database::open(&path, &[SCHEMA]), Err(Error::Newer { found: 2, .. })));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}
