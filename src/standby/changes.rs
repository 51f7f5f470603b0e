//! Tracks which files of the workspace change, so that a round of replication reads only those.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use notify::event::ModifyKind;
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

use crate::store::snapshot::HUB_FILE;
use crate::workspace::Workspace;
use crate::workspace::contents::{PARTS, is_for_replica};

/// Events arrive in order, so once the event for touching this file is in, all earlier ones are too.
const MARKER: &str = "memory/standby.marker";
const MARKER_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Noticed {
    /// The changed paths, relative to the workspace.
    paths: BTreeSet<PathBuf>,
    has_marker: bool,
}

pub(super) struct Changes {
    root: PathBuf,
    noticed: watch::Sender<Noticed>,
    watcher: RecommendedWatcher,
}

impl Changes {
    /// Starts watching the workspace. Everything counts as changed at first.
    pub fn watch(workspace: &Workspace) -> Result<Self> {
        let root = workspace.root().to_owned();
        let noticed = watch::Sender::new(Noticed { paths: PARTS.map(PathBuf::from).into(), has_marker: false });
        let (report, within) = (noticed.clone(), root.clone());
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            // Metadata changes in `memory/` are ignored: SQLite chowns its files whenever root opens one, even to read.
            let is_about_owner =
                event.as_ref().is_ok_and(|it| matches!(it.kind, EventKind::Modify(ModifyKind::Metadata(_))));
            let paths: Vec<PathBuf> = match event {
                Ok(event) if event.kind.is_access() => return,
                Ok(event) if !event.need_rescan() => {
                    event.paths.iter().filter_map(|path| Some(path.strip_prefix(&within).ok()?.into())).collect()
                }
                _ => PARTS.into_iter().chain([MARKER]).map(PathBuf::from).collect(),
            };
            for path in paths {
                if path == Path::new(MARKER) {
                    report.send_modify(|noticed| noticed.has_marker = true);
                } else if matters(&within, &path) && !(is_about_owner && path.starts_with("memory")) {
                    report.send_if_modified(|noticed| noticed.paths.insert(path));
                }
            }
        })?;
        watcher.watch(&root, RecursiveMode::NonRecursive)?;
        watcher.watch(&workspace.memory(), RecursiveMode::Recursive)?;
        Ok(Self { root, noticed, watcher })
    }

    pub async fn any(&self) {
        let _ = self.noticed.subscribe().wait_for(|noticed| !noticed.paths.is_empty()).await;
    }

    pub fn is_empty(&self) -> bool {
        self.noticed.borrow().paths.is_empty()
    }

    /// Waits for pending events, and returns every path that changed before this call and has not been taken yet.
    pub async fn peek(&mut self) -> Result<BTreeSet<PathBuf>> {
        self.noticed.send_modify(|noticed| noticed.has_marker = false);
        // Setting the mtime causes one event. A write would cause two, and the second could pass for the next marker.
        let marker = std::fs::File::options().create(true).append(true).open(self.root.join(MARKER))?;
        marker.set_modified(std::time::SystemTime::now())?;
        let mut noticed = self.noticed.subscribe();
        let seen = async { noticed.wait_for(|noticed| noticed.has_marker).await.map(drop) };
        tokio::time::timeout(MARKER_TIME, seen).await.context("this file system reports no changes")??;
        Ok(self.noticed.borrow().paths.clone())
    }

    /// Returns the changed paths noticed so far, and clears the set.
    pub fn take(&mut self) -> Result<BTreeSet<PathBuf>> {
        let mut paths = BTreeSet::new();
        self.noticed.send_modify(|noticed| paths = std::mem::take(&mut noticed.paths));
        // A top-level folder may be created at any time. Watch it before its files are read, so no change is missed.
        for part in PARTS.iter().filter(|part| **part != "memory" && paths.contains(Path::new(part))) {
            if self.root.join(part).is_dir() {
                self.watcher.watch(&self.root.join(part), RecursiveMode::Recursive)?;
            }
        }
        Ok(paths)
    }
}

fn matters(root: &Path, path: &Path) -> bool {
    let is_copied = match path.strip_prefix("memory").map(Vec::from_iter).as_deref() {
        // Directly in `memory/`, only the hub and the personas' folders are copied, not the log, lock or caches.
        Ok([name]) => name.to_string_lossy().starts_with(HUB_FILE) || !root.join(path).is_file(),
        _ => PARTS.iter().any(|part| path.starts_with(part)),
    };
    is_copied && !is_for_replica(path) && !path.to_string_lossy().ends_with(".db-shm")
}
