//! One server to a workspace, and how commands find it.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The kernel releases it however the process ends, so it is never stale.
pub struct Lock(File);

impl Lock {
    /// `None` if another process has it.
    pub async fn acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = File::options().create(true).append(true).open(path)?;
        // A command that is looking for the server holds the lock for an instant.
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

    /// What the process that has it now announced.
    pub fn holder<T: DeserializeOwned>(path: &Path) -> Option<T> {
        let file = File::open(path).ok()?;
        let held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        held.then(|| serde_json::from_reader(&file).ok())?
    }
}
