//! Crashes just before or after a commit, for the fault campaign. Release builds do not have this module.
//!
//! `PROTEGE_FAIL_POINTS` names a folder. If it holds the file `armed`, the next fail point that has no file there yet
//! renames `armed` to its own name, and kills the process.

use std::path::PathBuf;
use std::sync::LazyLock;

use rustix::process::{Signal, getpid, kill_process};

static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::var_os("PROTEGE_FAIL_POINTS").map(Into::into));

/// Crashes here if armed. `changes` are the type names of the closures that wrote something, so every kind of commit
/// gets a fail point automatically.
pub fn reach(side: &str, changes: &[&str]) {
    let Some(folder) = &*FOLDER else { return };
    for change in changes {
        let point = folder.join(format!("{} {side}", change.replace("::{{closure}}", "")));
        if !point.exists() && std::fs::rename(folder.join("armed"), point).is_ok() {
            let _ = kill_process(getpid(), Signal::KILL);
        }
    }
}
