//! An LRU cache of open `temporal.db` files, so that many personas need only a few file handles.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use lru::LruCache;
use postal::db::Database;
use tokio::sync::{Mutex, Semaphore};

use super::snapshot::HISTORY_FILE;
use super::{Error, History, Result, TEMPORAL_MIGRATIONS};

const OPEN_FILES: NonZeroUsize = NonZeroUsize::new(32).unwrap();
/// Limits how many files are opened at once, since each takes a blocking thread with memory of its own.
const OPENING_AT_ONCE: usize = 4;

pub struct Histories {
    memory_folder: PathBuf,
    open: Mutex<LruCache<String, History>>,
    opening: Semaphore,
}

impl Histories {
    pub fn new(memory_folder: PathBuf) -> Self {
        Self { memory_folder, open: Mutex::new(LruCache::new(OPEN_FILES)), opening: Semaphore::new(OPENING_AT_ONCE) }
    }

    /// Returns the persona's history, and creates its file if there is none yet.
    pub async fn of(&self, persona: &str) -> Result<History> {
        if let Some(history) = self.open.lock().await.get(persona) {
            return Ok(history.clone());
        }
        let _turn = self.opening.acquire().await;
        let path = self.memory_folder.join(persona).join(HISTORY_FILE);
        let opening = tokio::task::spawn_blocking(move || Database::open(&path, TEMPORAL_MIGRATIONS));
        let db = opening.await.map_err(|error| Error::NotCommitted(error.to_string()))??;
        let (history, displaced) = {
            let (mut open, history) = (self.open.lock().await, History { db });
            match open.get(persona) {
                Some(opened_meanwhile) => (opened_meanwhile.clone(), Some(history)),
                None => (history.clone(), open.push(persona.into(), history).map(|(_, oldest)| oldest)),
            }
        };
        // Closing a database blocks on the disk, so do it on a blocking thread.
        tokio::task::spawn_blocking(|| drop(displaced)).await.ok();
        Ok(history)
    }

    /// Deletes the persona's folder, with its history and its attachments.
    pub(crate) async fn remove(&self, persona: &str) -> std::io::Result<()> {
        let (open, folder) = (self.open.lock().await.pop(persona), self.memory_folder.join(persona));
        let remove = move || {
            drop(open);
            if folder.exists() { std::fs::remove_dir_all(folder) } else { Ok(()) }
        };
        tokio::task::spawn_blocking(remove).await?
    }

    /// Returns the open histories, which are the most recently used ones.
    pub async fn in_use(&self) -> Vec<History> {
        self.open.lock().await.iter().map(|(_, history)| history.clone()).collect()
    }

    /// Returns the ids of the personas that have a history, including deleted personas.
    pub fn personas(&self) -> Vec<String> {
        let folders = std::fs::read_dir(&self.memory_folder).into_iter().flatten().flatten();
        let with_history = folders.filter(|folder| folder.path().join(HISTORY_FILE).exists());
        with_history.filter_map(|folder| folder.file_name().into_string().ok()).collect()
    }
}
