//! Private temporary folders, which are cleaned up even after an interrupt or a crash.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::TempDir;

const PREFIX: &str = ".protege-scratch-";

static IN_USE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A temporary folder that is removed on drop.
#[non_exhaustive]
pub struct Scratch {
    folder: TempDir,
    /// The lock is released when the process ends, so a later process can tell that the folder was abandoned.
    _lock: File,
}

impl Scratch {
    /// Creates a folder in `parent`, and removes any scratch folders there whose process has ended.
    pub fn within(parent: impl AsRef<Path>) -> io::Result<Self> {
        let is_old = |entry: &fs::DirEntry| {
            // Skip empty folders, because another process may have just created one and not locked it yet.
            let holds_files = fs::read_dir(entry.path()).is_ok_and(|mut files| files.next().is_some());
            holds_files && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        };
        let ours = fs::read_dir(&parent)?.flatten().filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX));
        ours.filter(is_old).for_each(|old| drop(fs::remove_dir_all(old.path())));

        let folder =
            tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        IN_USE.lock().push(folder.path().into());
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        IN_USE.lock().retain(|path| path != self.folder.path());
    }
}

/// Removes all of this process's scratch folders. Call this before exiting without unwinding.
pub fn remove_all() {
    for folder in IN_USE.lock().iter() {
        // Rename the folder first, so that other threads cannot create files in it during the removal.
        let doomed = folder.with_extension("doomed");
        drop(fs::rename(folder, &doomed).and_then(|()| fs::remove_dir_all(doomed)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_private_and_what_a_crash_left_goes_with_the_next() {
        let parent = tempfile::tempdir().unwrap();
        let left = parent.path().join(format!("{PREFIX}left"));
        crate::files::write_atomic(&left.join("hub.db"), b"mail").unwrap();
        let first = Scratch::within(parent.path()).unwrap();
        fs::write(first.path().join("hub.db"), "mail").unwrap();
        let _second = Scratch::within(parent.path()).unwrap();
        assert_eq!((left.exists(), first.path().exists()), (false, true));
        assert_eq!(first.path().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}
