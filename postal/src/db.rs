//! A SQLite file with migrations, pooled readers and group commit.

mod connect;
#[cfg(debug_assertions)]
mod fail_points;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{Semaphore, oneshot, watch};

use self::connect::connect;
use self::writer::Writer;
pub use crate::clock::{after, now, span};
use crate::retry::Failure;
use crate::sql::Sql;

const READERS: usize = 3;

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

#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    path: PathBuf,
    writer: Arc<Writer>,
    readers: Mutex<Vec<Connection>>,
    reader_room: Arc<Semaphore>,
}

impl Database {
    /// Opens or creates the file and applies pending migrations. Entries may only be appended to `migrations`.
    pub fn open(path: &Path, migrations: &[&str]) -> Result<Self> {
        let writer = Writer::new(connect::up_to_date(path, migrations)?);
        let (readers, reader_room) = (Mutex::default(), Arc::new(Semaphore::new(READERS)));
        Ok(Self(Arc::new(Shared { path: path.into(), writer, readers, reader_room })))
    }

    /// Returns a receiver that is notified after each commit by this process that has written something.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.writer.changed.subscribe()
    }

    /// Runs `query` on one consistent snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.read_on_other_thread(Box::new(move |reader| drop(answer.send(query(reader))))).await?;
        Ok(answered.await.map_err(|error| Error::NotCommitted(error.to_string()))??)
    }

    /// The query is boxed so that Tokio's task code is compiled once, and not for each of hundreds of queries.
    async fn read_on_other_thread(&self, query: Box<dyn FnOnce(&Connection) + Send>) -> Result<()> {
        let room = self.0.reader_room.clone().acquire_owned().await;
        let shared = self.0.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _room = room;
            let reader = shared.begin_read()?;
            query(&reader);
            shared.end_read(reader)
        });
        Ok(task.await.map_err(|error| Error::NotCommitted(error.to_string()))??)
    }

    /// As [`Self::read`], but on the caller's thread. For a few rows by key, that is quicker than waking another.
    pub async fn look_up<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let _room = self.0.reader_room.acquire().await;
        let reader = self.0.begin_read()?;
        let result = query(&reader);
        self.0.end_read(reader)?;
        Ok(result?)
    }

    /// Applies `change` atomically, and returns once it is on disk.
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
        self.0.writer.write(bytes, change).await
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

    /// Empties the write-ahead log, so that it keeps no copy of deleted rows.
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
    fn begin_read(&self) -> rusqlite::Result<Connection> {
        let idle = self.readers.lock().pop();
        let reader = idle.map_or_else(|| connect(&self.path), Ok)?;
        reader.run("BEGIN", [])?;
        Ok(reader)
    }

    fn end_read(&self, reader: Connection) -> rusqlite::Result<()> {
        reader.run("ROLLBACK", [])?;
        self.readers.lock().push(reader);
        Ok(())
    }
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
