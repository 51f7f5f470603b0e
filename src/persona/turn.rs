//! The lock under which personas are made and changed, so that two commands cannot give out one alias.

use std::fs::{self, File};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::Registry;

/// A held lock on the personas' folder. Each holder updates the folder's mtime, which tells other processes to rescan.
pub(super) struct Turn<'a> {
    registry: &'a Registry,
    folder: File,
}

impl Registry {
    pub(super) fn take_turn(&self) -> Result<Turn<'_>> {
        self.take_turn_and_read(true)
    }

    /// Takes the lock, and rescans only if another process has held it since. Manual edits wait for the next scan.
    pub(super) fn take_turn_quickly(&self) -> Result<Turn<'_>> {
        self.take_turn_and_read(false)
    }

    fn take_turn_and_read(&self, always: bool) -> Result<Turn<'_>> {
        fs::create_dir_all(&self.folder).with_context(|| format!("cannot create {}", self.folder.display()))?;
        let folder = File::open(&self.folder)?;
        folder.lock()?;
        let is_as_left = self.last_turn.lock().take() == Some(folder.metadata()?.modified()?);
        // The mtime is also set now, in case this process dies before it releases the lock.
        let _ = folder.set_modified(SystemTime::now());
        if always || !is_as_left {
            self.refresh();
        }
        Ok(Turn { registry: self, folder })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let now = SystemTime::now();
        *self.registry.last_turn.lock() = self.folder.set_modified(now).ok().map(|()| now);
    }
}
