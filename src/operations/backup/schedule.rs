//! Scheduled backups. Each file's name holds its time, so the schedule needs no other state.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, NaiveDateTime, Utc};
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use crate::gateway::{Gateway, Notice};
use crate::outgoing::verbatim;

const NAME: &str = "protege-%Y%m%dT%H%M%SZ.tgz";
const ENCRYPTED: &str = ".age";
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// Returns the backup folder, or `None` if no backups are scheduled.
pub(crate) fn folder(gateway: &Gateway) -> Option<PathBuf> {
    Some(gateway.workspace.root().join(gateway.additions().backup.folder.as_ref()?))
}

/// Returns the backups in `folder` with their times, oldest first.
pub(crate) fn list(folder: &Path) -> Vec<(DateTime<Utc>, PathBuf)> {
    let dated = |file: std::fs::DirEntry| {
        let at = NaiveDateTime::parse_from_str(file.file_name().to_str()?.trim_end_matches(ENCRYPTED), NAME).ok()?;
        Some((at.and_utc(), file.path()))
    };
    let mut backups: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(dated).collect();
    backups.sort();
    backups
}

pub(crate) async fn run(gateway: Arc<Gateway>, stop: CancellationToken) {
    let Some(folder) = folder(&gateway) else { return };
    let every = gateway.additions().backup.every;
    let work = async {
        loop {
            let age = list(&folder).iter().rev().find_map(|(at, _)| (Utc::now() - *at).to_std().ok());
            let mut pause = age.map_or(Duration::ZERO, |age| every.saturating_sub(age));
            if pause.is_zero() {
                if let Err(error) = make_one(gateway.clone(), folder.clone()).await {
                    report(&gateway, &error).await;
                }
                pause = every;
            }
            tokio::time::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    };
    stop.run_until_cancelled(work).await;
}

async fn make_one(gateway: Arc<Gateway>, folder: PathBuf) -> Result<()> {
    let make = move || {
        let settings = &gateway.additions().backup;
        let suffix = if settings.encrypt_to.is_empty() { "" } else { ENCRYPTED };
        let file = folder.join(format!("{}{suffix}", Utc::now().format(NAME)));
        postal::files::create_private_dir(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        tokio::runtime::Handle::current().block_on(super::back_up(&gateway, &file, &ProgressBar::hidden()))?;
        tracing::info!(file = %file.display(), "backed up");
        // After the clock has been set back, the new backup is not the one with the latest name.
        let others = list(&folder).into_iter().rev().filter(|(_, other)| *other != file);
        Ok(others.skip(settings.keep.get() - 1).try_for_each(|(_, old)| std::fs::remove_file(old))?)
    };
    // Compression is CPU-bound, so it runs on a blocking thread.
    tokio::task::spawn_blocking(make).await?
}

async fn report(gateway: &Gateway, error: &anyhow::Error) {
    let detail = format!("{error:#}");
    tracing::error!(error = detail, "the scheduled backup failed");
    let notice = Notice {
        topic: "backup".into(),
        quiet: Duration::from_hours(24),
        persona: None,
        subject: "The scheduled backup failed".into(),
        text: format!("{}\nIt is tried again within the hour.", verbatim(&detail)),
    };
    if let Err(error) = gateway.notify(notice).await {
        tracing::error!(%error, "cannot tell the owner");
    }
}
