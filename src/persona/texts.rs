//! A persona's text files, read again whenever they change.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

const DEEPEST_FOLDER: usize = 8;

/// File metadata that changes whenever the file is written or replaced.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|file| Self(file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    }
}

#[derive(Default)]
pub struct Texts(Mutex<HashMap<PathBuf, Cached>>);

struct Cached {
    stamp: Stamp,
    last_good: Option<Arc<str>>,
}

impl Texts {
    /// Returns the file's last readable text, or `None` if the file is gone or has never been readable.
    pub fn read(&self, path: &Path) -> Option<Arc<str>> {
        let mut cache = self.0.lock();
        let Some(stamp) = Stamp::of(path) else {
            cache.remove(path);
            return None;
        };
        let cached = cache.get(path);
        let mut last_good = cached.and_then(|cached| cached.last_good.clone());
        if cached.is_none_or(|cached| cached.stamp != stamp) {
            match postal::files::read_text(path) {
                Ok(text) => last_good = Some(text.into()),
                Err(error) => tracing::warn!(file = %path.display(), %error, "cannot read; any earlier version serves"),
            }
            cache.insert(path.into(), Cached { stamp, last_good: last_good.clone() });
        }
        last_good
    }
}

/// Lists the files under `folder` in name order, without hidden files and editors' backups.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let wanted = |entry: &walkdir::DirEntry| is_listed(&entry.file_name().to_string_lossy());
    let walk = walkdir::WalkDir::new(folder).follow_links(true).max_depth(DEEPEST_FOLDER).sort_by_file_name();
    let entries = walk.into_iter().filter_entry(wanted).flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// Returns whether [`files_under`] would list a file at this relative path.
pub fn is_plain_path(path: &str) -> bool {
    let is_plain = |name: &str| (1..=255).contains(&name.len()) && is_listed(name) && !name.contains(char::is_control);
    path.split('/').count() <= DEEPEST_FOLDER && path.split('/').all(is_plain)
}

/// Returns false for hidden files, editors' backups, Word's `~$name.docx` and Windows files such as `Thumbs.db`.
fn is_listed(name: &str) -> bool {
    let is_litter = name.starts_with("~$") || ["Thumbs.db", "desktop.ini"].contains(&name);
    !name.starts_with(['.', '#']) && !name.ends_with('~') && !is_litter
}
