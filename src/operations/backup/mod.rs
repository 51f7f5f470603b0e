//! Backs up a whole workspace to one file, and restores it.

pub(crate) mod age;
pub(crate) mod archive;
pub(crate) mod schedule;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use serde::Serialize;

use self::archive::{BACKUP, Unpacked, Writer};
use crate::gateway::Gateway;
use crate::store::{self, snapshot};
use crate::workspace::Workspace;
use crate::workspace::contents::PARTS;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub files: usize,
    pub bytes: u64,
    /// Symbolic links and other entries that are not regular files.
    pub left_out: Vec<PathBuf>,
}

/// Writes a backup to `to`, encrypted if `backup.encrypt_to` is set.
pub async fn back_up(gateway: &Gateway, to: &Path, progress: &ProgressBar) -> Result<Tally> {
    back_up_for(gateway, to, &gateway.additions().backup.encrypt_to, progress).await
}

pub(crate) async fn back_up_for(
    gateway: &Gateway,
    to: &Path,
    recipients: &[String],
    progress: &ProgressBar,
) -> Result<Tally> {
    let is_backup = || BACKUP.is_at(to) || !recipients.is_empty() && age::is_encrypted(to);
    ensure!(!to.exists() || is_backup(), "{} exists, and is no backup; it is left as it is", to.display());
    let mut writer = Writer::create(BACKUP, &gateway.workspace, to, recipients)?;
    let [hub, copy] = [snapshot::HUB_FILE, "copy"].map(|name| writer.scratch.path().join(name));

    // Allow a margin, because a message is timestamped shortly before it is committed.
    let since = store::now() - 60_000;
    gateway.hub.snapshot(&hub).await?;
    writer.add(&format!("memory/{}", snapshot::HUB_FILE), &hub)?;
    let (personas, mut files) = (gateway.histories.personas(), Vec::new());
    for part in PARTS {
        files.extend(gateway.workspace.plain_files(part.as_ref(), &mut writer.tally.left_out)?);
    }
    progress.set_length((personas.len() + files.len()) as u64);
    for persona in progress.wrap_iter(personas.iter()) {
        gateway.histories.of(persona).await?.snapshot(&copy, &hub, since).await?;
        writer.add(&format!("memory/{persona}/{}", snapshot::HISTORY_FILE), &copy)?;
        fs::remove_file(&copy)?;
    }
    progress.wrap_iter(files.iter()).try_for_each(|name| writer.add_plain(name))?;
    writer.finish()
}

pub async fn restore(workspace: &Workspace, archive: &Path, progress: &ProgressBar) -> Result<Tally> {
    restore_with(workspace, archive, None, progress).await
}

/// `identity` is the key file for an encrypted backup.
pub(crate) async fn restore_with(
    workspace: &Workspace,
    archive: &Path,
    identity: Option<&Path>,
    progress: &ProgressBar,
) -> Result<Tally> {
    workspace.ensure_empty()?;
    let unpacked = archive::unpack(BACKUP, archive, identity, workspace.root(), progress).await;
    let Unpacked { scratch, tally, .. } = unpacked.context("nothing was restored")?;
    let draft = Workspace::at(scratch.path())?;
    if draft.clone().read_additions().is_ok_and(|draft| draft.additions().standby.relay_keeps() > 0) {
        draft.take_over_at_next_start()?;
    }
    workspace.fill_from(draft.root()).map(|()| tally)
}
