//! A lock file that allows one server per workspace, and lets commands find that server.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// An exclusive file lock. The kernel releases the lock however the process ends, so it is never stale.
pub struct Lock(File);

impl Lock {
    /// Takes the lock, or returns `None` if another process holds it.
    pub async fn acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = File::options().create(true).append(true).open(path)?;
        // Retry briefly, because a command that is looking for the server holds the lock for an instant.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => return file.set_len(0).map(|()| Some(Self(file))),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(30)).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }

    pub fn announce(&mut self, holder: &impl Serialize) -> io::Result<()> {
        self.0.write_all(&serde_json::to_vec(holder)?)
    }

    /// Returns what the lock's current holder has announced, or `None` if no process holds the lock.
    pub fn holder<T: DeserializeOwned>(path: &Path) -> Option<T> {
        let file = File::open(path).ok()?;
        let held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        held.then(|| serde_json::from_reader(&file).ok())?
    }
}
