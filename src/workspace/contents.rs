//! Which files make up a workspace, for backups, exports and the replica.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use super::Workspace;
use crate::litestream;

pub(crate) const PARTS: [&str; 6] = ["protege.toml", ".secrets", "personas", "memory", "maildir", "certs"];
pub(crate) const HISTORY_FILE: &str = "temporal.db";

/// Whether the path is a scratch folder, which an interrupted import may leave in `memory/`.
fn is_scratch(name: &Path) -> bool {
    name.parent() == Some(Path::new("memory"))
        && name.file_name().is_some_and(|it| it.to_string_lossy().starts_with(".protege-"))
}

/// Whether a path in a workspace is, or is inside, a folder of working files for the replica.
pub(crate) fn is_for_replica(name: &Path) -> bool {
    let is_working_folder = |part: &str| part.starts_with('.') && part.ends_with(litestream::WORKING_SUFFIX);
    let mut folders = name.strip_prefix("memory").into_iter().flatten().take(2).filter_map(|part| part.to_str());
    folders.any(|part| part == litestream::FOLDER || is_working_folder(part))
}

/// Whether a file is a database or belongs to a running process. Neither can be copied as a plain file.
fn is_live(name: &Path) -> bool {
    match name.strip_prefix("memory").map(Vec::from_iter).as_deref() {
        Ok([_]) => true,
        Ok([_, file]) => file.to_string_lossy().starts_with(HISTORY_FILE),
        _ => false,
    }
}

impl Workspace {
    /// Lists the files at or below `start`, without the databases. Entries that are not regular files go to `left_out`.
    pub(crate) fn plain_files(&self, start: &Path, left_out: &mut Vec<PathBuf>) -> Result<Vec<String>> {
        let (root, mut names) = (self.root(), Vec::new());
        // Links inside memory/ are not followed, because a model may have made one that points anywhere.
        let follows_links = !start.starts_with("memory");
        let is_followed = follows_links || start == Path::new("memory");
        let walk = WalkDir::new(root.join(start)).follow_links(follows_links).follow_root_links(is_followed);
        let is_wanted = |entry: &walkdir::DirEntry| {
            entry.path().strip_prefix(root).is_ok_and(|it| !is_for_replica(it) && !is_scratch(it))
        };
        for entry in walk.sort_by_file_name().into_iter().filter_entry(is_wanted) {
            let entry = match entry {
                Err(error) if error.io_error().is_none_or(|error| error.kind() == io::ErrorKind::NotFound) => {
                    left_out.extend(error.path().filter(|path| path.is_symlink()).map(Into::into));
                    continue;
                }
                entry => entry?,
            };
            let name = entry.path().strip_prefix(root)?;
            match name.to_str() {
                _ if entry.file_type().is_dir() || name == Path::new("memory") || is_live(name) => {}
                Some(name) if entry.file_type().is_file() => names.push(name.into()),
                _ => left_out.push(entry.into_path()),
            }
        }
        Ok(names)
    }

    pub(crate) fn ensure_empty(&self) -> Result<()> {
        let is_there = |part: &&str| {
            let path = self.root().join(part);
            std::fs::read_dir(&path).map_or_else(|_| path.exists(), |mut all| all.next().is_some())
        };
        let taken: Vec<_> = PARTS.into_iter().filter(is_there).collect();
        ensure!(
            taken.is_empty(),
            "{} has {} already, and nothing is overwritten; restore into an empty folder",
            self.root().display(),
            taken.join(", ")
        );
        Ok(())
    }

    /// Moves the files of a workspace that was assembled in `draft` into this one.
    pub(crate) fn fill_from(&self, draft: &Path) -> Result<()> {
        for part in PARTS.iter().filter(|part| draft.join(part).exists()) {
            std::fs::rename(draft.join(part), self.root().join(part))?;
        }
        Ok(std::fs::File::open(self.root())?.sync_all()?)
    }

    /// Returns the path of a working file for the replica or a take-over.
    pub(crate) fn standby_file(&self, name: &str) -> PathBuf {
        self.memory().join(litestream::FOLDER).join(name)
    }

    /// While this file exists, the gateway has yet to take over at its relay. It holds the new release token.
    pub(crate) fn take_over_file(&self) -> PathBuf {
        self.memory().join("take-over")
    }

    /// Makes the next start lock any earlier gateway out of the relay, and fetch the mail that the relay has kept.
    pub(crate) fn take_over_at_next_start(&self) -> Result<()> {
        Ok(postal::files::write_secret(&self.take_over_file(), postal::frame::random_id().as_bytes())?)
    }
}

/// Whether a name from an archive or a replica stays inside a workspace.
pub(crate) fn is_within_workspace(name: &Path) -> bool {
    name.components().all(|part| matches!(part, std::path::Component::Normal(_)))
        && PARTS.iter().any(|part| name.starts_with(part))
}
