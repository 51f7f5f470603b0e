//! Brings the replica up to date in rounds, each of which ends in a checkpoint that a standby can start from.
//!
//! Litestream copies each database by itself, and they would not agree. So a round has it copy the hub first and then
//! the histories and files, in the order of a backup, and notes last which of the hub's transactions they go with.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::Utc;
use tokio::task::block_in_place;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::changes::Changes;
use super::{CLAIM_FILE, ForeignReplica, Progress, ensure_ours, history_name};
use crate::gateway::{Gateway, Notice};
use crate::litestream::{self, Litestream, Replica};
use crate::outgoing::verbatim;
use crate::store::replica::{CHECKPOINT, Checkpoint, Checkpoints, FILES, Files};
use crate::store::snapshot::{HISTORY_FILE, HUB_FILE};

const BETWEEN_ROUNDS: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const SCRUB_AFTER: Duration = Duration::from_hours(24);
const LAST_ROUND: Duration = Duration::from_secs(10);
/// The owner is told only of a fault that lasts, since most pass by themselves.
const FAILURES_BEFORE_NOTICE: u32 = 3;

/// Cancels `superseded` if the replica turns out to be another gateway's, and writes no more once that is cancelled.
pub(crate) async fn run(gateway: Arc<Gateway>, superseded: CancellationToken, stop: CancellationToken) {
    let Some(replica) = &gateway.additions().standby.replica else { return };
    let mut progress =
        Progress { behind_since: Some(Utc::now()), error: None, ..Progress::read(&gateway.workspace, replica) };
    let work = async {
        let mut failures = 0;
        while !stop.is_cancelled() {
            progress.write(&gateway.workspace);
            let complete_before = progress.complete_at;
            let Err(error) = replicate(&gateway, replica, &mut progress, &stop).await else { return };
            failures = if progress.complete_at == complete_before { failures + 1 } else { 1 };
            let detail = format!("{error:#}");
            tracing::error!(error = detail, "the replica is not being written");
            (progress.error, progress.behind_since) =
                (Some(detail.clone()), progress.behind_since.or(Some(Utc::now())));
            progress.write(&gateway.workspace);
            if error.is::<ForeignReplica>() {
                return superseded.cancel();
            }
            if failures >= FAILURES_BEFORE_NOTICE {
                gateway.notify(notice(&detail)).await.ok();
            }
            stop.run_until_cancelled(tokio::time::sleep(gateway.config.retry.delay(failures).min(LONGEST_PAUSE))).await;
        }
    };
    let too_late = async {
        stop.cancelled().await;
        tokio::time::sleep(LAST_ROUND).await;
    };
    tokio::select! {
        biased;
        () = superseded.cancelled() => {}
        () = too_late => tracing::warn!("the gateway stops before the replica is up to date"),
        () = work => {}
    }
}

fn notice(detail: &str) -> Notice {
    Notice {
        topic: "replica".into(),
        quiet: Duration::from_hours(24),
        persona: None,
        subject: "The replica is falling behind".into(),
        text: format!("{}\nMail is answered as usual, and the gateway keeps trying.", verbatim(detail)),
    }
}

/// Returns `Ok` after one last round, once the gateway stops.
async fn replicate(
    gateway: &Gateway,
    replica: &Replica,
    progress: &mut Progress,
    stop: &CancellationToken,
) -> Result<()> {
    let mut replicator = Replicator::start(gateway, replica).await?;
    loop {
        let (is_last, began) = (stop.is_cancelled(), Utc::now());
        replicator.round(began.timestamp_millis()).await?;
        let behind_since = (!is_last && !replicator.changes.is_empty()).then_some(began);
        *progress = Progress { at: replica.to_string(), complete_at: Some(began), behind_since, error: None };
        progress.write(&gateway.workspace);
        if is_last {
            return Ok(());
        }
        if behind_since.is_none() {
            let wake_at = replicator.scrub_at.unwrap_or(Instant::now() + SCRUB_AFTER);
            stop.run_until_cancelled(tokio::time::timeout_at(wake_at, replicator.changes.any())).await;
            progress.behind_since = Some(Utc::now());
            progress.write(&gateway.workspace);
        }
        stop.run_until_cancelled(tokio::time::sleep(BETWEEN_ROUNDS)).await;
    }
}

struct Replicator<'a> {
    gateway: &'a Gateway,
    replica: &'a Replica,
    writer: String,
    /// The path has its symbolic links resolved, as SQLite reports it, since Litestream knows a database by its path.
    memory: PathBuf,
    changes: Changes,
    histories: BTreeSet<String>,
    litestream: Litestream,
    files: Files,
    checkpoints: Checkpoints,
    /// When the log of `files` is next emptied, since it holds the contents of files that have been deleted.
    scrub_at: Option<Instant>,
}

impl<'a> Replicator<'a> {
    async fn start(gateway: &'a Gateway, replica: &'a Replica) -> Result<Self> {
        let workspace = &gateway.workspace;
        if let Some(folder) = replica.folder() {
            postal::files::create_private_dir(&folder).with_context(|| format!("cannot make {replica}"))?;
        }
        let (writer, memory) = (ensure_ours(workspace, replica).await?, workspace.memory().canonicalize()?);
        let folder = memory.join(litestream::FOLDER);
        let (files, checkpoints) = (Files::open(&folder.join(FILES))?, Checkpoints::open(&folder.join(CHECKPOINT))?);
        let histories = checkpoints.latest()?.into_iter().flat_map(|latest| latest.histories).collect();
        let changes = block_in_place(|| Changes::watch(workspace))?;
        let litestream = Litestream::new(&folder, replica)?;
        Ok(Self {
            gateway,
            replica,
            writer,
            memory,
            changes,
            histories,
            litestream,
            files,
            checkpoints,
            scrub_at: None,
        })
    }

    async fn round(&mut self, at: i64) -> Result<()> {
        let (workspace, folder) = (&self.gateway.workspace, self.memory.join(litestream::FOLDER));
        let _turn = litestream::take_turn(&folder).await?;
        // What changes in the hub during its sync is left for the next round to notice.
        let mut changed = block_in_place(|| self.changes.take())?;
        if self.scrub_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.litestream.forget(FILES).await;
        }
        // Litestream restarts to follow a new database, so all that are known by now are given to it at once.
        let own = [(HUB_FILE, &self.memory), (FILES, &folder), (CHECKPOINT, &folder)];
        let own = own.map(|(name, folder)| (name.to_owned(), folder.join(name)));
        let histories = self.personas_in(&changed).into_iter().map(|persona| self.history_of(&persona));
        let databases: Vec<_> = histories.filter(|(_, file)| file.exists()).chain(own).collect();
        self.litestream.follow(databases).await?;
        let hub = self.litestream.sync(HUB_FILE, &self.memory.join(HUB_FILE)).await?;
        changed.extend(self.changes.peek().await?);

        let mut gone = Vec::new();
        for persona in self.personas_in(&changed) {
            let (name, file) = self.history_of(&persona);
            if file.exists() {
                self.litestream.sync(&name, &file).await?;
                self.histories.insert(persona);
            } else if self.histories.remove(&persona) {
                self.litestream.forget(&name).await;
                gone.push(persona);
            }
        }
        let has_deleted = block_in_place(|| {
            let tree =
                |start: &PathBuf| Ok((start.display().to_string(), workspace.plain_files(start, &mut Vec::new())?));
            self.files.update(workspace.root(), changed.iter().map(tree).collect::<Result<_>>()?)
        })?;
        if has_deleted {
            self.scrub_at.get_or_insert(Instant::now() + SCRUB_AFTER);
        }
        self.litestream.sync(FILES, &folder.join(FILES)).await?;

        let histories = self.histories.iter().cloned().collect();
        self.checkpoints.record(&Checkpoint { writer: self.writer.clone(), at, hub, histories })?;
        self.litestream.sync(CHECKPOINT, &folder.join(CHECKPOINT)).await?;
        let _ = std::fs::remove_file(workspace.standby_file(CLAIM_FILE));
        // Litestream expires only what it still copies.
        for folder in gone.iter().filter_map(|persona| Some(self.replica.folder()?.join(history_name(persona)))) {
            let _ = std::fs::remove_dir_all(folder);
        }
        Ok(())
    }

    /// Returns a history's name in the replica, and its file.
    fn history_of(&self, persona: &str) -> (String, PathBuf) {
        (history_name(persona), self.memory.join(persona).join(HISTORY_FILE))
    }

    /// Returns the personas whose history may have changed.
    fn personas_in(&self, changed: &BTreeSet<PathBuf>) -> BTreeSet<String> {
        if changed.contains(Path::new("memory")) {
            return self.gateway.histories.personas().into_iter().chain(self.histories.clone()).collect();
        }
        let persona = |path: &PathBuf| Some(path.strip_prefix("memory").ok()?.iter().next()?.to_str()?.into());
        changed.iter().filter_map(persona).collect()
    }
}
