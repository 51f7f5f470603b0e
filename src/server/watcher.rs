//! Notices edits to personas, and commands' changes to the store, without polling.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::gateway::{Gateway, Notice};
use crate::knowledge;
use crate::outgoing::verbatim;

/// Wait this long before a scan, because saving a file in an editor causes several events.
const SETTLE: Duration = Duration::from_millis(20);
/// Each scan makes other parts go through every persona too, so the pause between scans grows with their number.
const REST_PER_PERSONA: Duration = Duration::from_micros(200);
const LONGEST_REST: Duration = Duration::from_secs(2);

pub struct Watching {
    gateway: Arc<Gateway>,
    changed: Arc<Notify>,
    watcher: RecommendedWatcher,
}

pub fn start(gateway: Arc<Gateway>) -> Result<Watching> {
    let changed = Arc::new(Notify::new());
    let signal = changed.clone();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        match event {
            Ok(event) if event.kind.is_access() => return,
            Ok(event) if !event.need_rescan() => event.paths.iter().for_each(|path| knowledge::mark_stale(Some(path))),
            _ => knowledge::mark_stale(None),
        }
        signal.notify_one();
    })?;
    // A workspace for inboxes starts without personas, and a missing folder cannot be watched.
    std::fs::create_dir_all(gateway.workspace.personas())?;
    gateway.workspace.wake_gateway()?;
    watcher.watch(&gateway.workspace.wake_file(), RecursiveMode::NonRecursive)?;
    Ok(Watching { gateway, changed, watcher })
}

impl Watching {
    pub async fn run(mut self, stop: CancellationToken) {
        // The recursive watch is set up here and not in `start`, because it is slow with thousands of personas.
        let personas = self.gateway.workspace.personas();
        if let Err(error) = tokio::task::block_in_place(|| self.watcher.watch(&personas, RecursiveMode::Recursive)) {
            tracing::warn!(%error, "cannot watch personas/; a hand edit of persona.json may apply late");
        }
        // Files may have changed before the watch began.
        knowledge::mark_stale(None);
        let mut reported = HashSet::new();
        loop {
            let gateway = self.gateway.clone();
            let _ = tokio::task::spawn_blocking(move || gateway.personas.refresh()).await;
            let rested = Instant::now() + REST_PER_PERSONA * self.gateway.personas.all().len() as u32;
            self.gateway.woken.send_replace(());
            let problems: HashSet<_> = self.gateway.personas.problems().iter().map(ToString::to_string).collect();
            for problem in problems.difference(&reported) {
                tracing::error!(problem, "a persona's edit was not applied");
                if let Err(error) = self.gateway.notify(broken_edit(problem)).await {
                    tracing::error!(%error, "cannot tell the owner");
                }
            }
            reported = problems;
            if stop.run_until_cancelled(self.changed.notified()).await.is_none() {
                return;
            }
            let due = rested.clamp(Instant::now() + SETTLE, Instant::now() + LONGEST_REST);
            stop.run_until_cancelled(tokio::time::sleep_until(due)).await;
        }
    }
}

fn broken_edit(problem: &str) -> Notice {
    Notice {
        topic: "broken persona".into(),
        quiet: Duration::from_secs(3600),
        persona: None,
        subject: "An edit to a persona was not applied".into(),
        text: format!("{}\nThe last good version serves until the gateway restarts.", verbatim(problem)),
    }
}
