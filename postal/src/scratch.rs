//! Temporary folders that no other user can enter, and that do not outlive an interrupt or a crash for long.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::TempDir;

const PREFIX: &str = ".protege-scratch-";

static IN_USE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// It is removed when it is dropped.
#[non_exhaustive]
pub struct Scratch {
    folder: TempDir,
    /// The lock ends with the process, which is how a later one tells what was left behind.
    _lock: File,
}

impl Scratch {
    /// Also removes those in `parent` whose process has ended.
    pub fn within(parent: impl AsRef<Path>) -> io::Result<Self> {
        let is_old = |entry: &fs::DirEntry| {
            // A new one is unlocked for a moment, and empty until then.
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

/// For a process that is about to end without unwinding.
pub fn remove_all() {
    for folder in IN_USE.lock().iter() {
        // Under another name, nothing more can be created in it.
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
