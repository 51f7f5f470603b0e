//! A replica of the workspace, which Litestream keeps a second or two behind, and from which a standby starts.

mod changes;
mod replicate;
mod restore;
mod status;

use std::fs;

use anyhow::{Context, Result, ensure};
use postal::scratch::Scratch;

pub(crate) use self::replicate::run;
pub(crate) use self::restore::restore;
pub(crate) use self::status::{Progress, ReplicaStatus};
use crate::litestream::Replica;
use crate::store::replica::{CHECKPOINT, Checkpoint, Checkpoints};
use crate::workspace::Workspace;

/// Holds the id under which this gateway writes to the replica. No copy of the workspace includes it.
const WRITER_FILE: &str = "writer";
/// While this file exists, the gateway writes to the replica even if another one wrote there last.
const CLAIM_FILE: &str = "claims-replica";

#[derive(Debug, thiserror::Error)]
#[error(
    "another gateway has written the replica at {0}, so a standby has taken over from this one or they share a \
     replica by mistake. To use this one and overwrite the replica, stop the other and run `protege standby take-over` here"
)]
pub(crate) struct ForeignReplica(String);

/// Makes this workspace the one that counts from its next start on, both at the relay and for the replica.
pub(crate) fn take_over(workspace: &Workspace) -> Result<()> {
    postal::files::write_secret(&workspace.standby_file(CLAIM_FILE), b"")?;
    workspace.take_over_at_next_start()
}

/// Fails only if another gateway has written the replica. One that cannot be reached holds up no mail.
pub(crate) async fn before_start(workspace: &Workspace) -> Result<()> {
    let Some(replica) = &workspace.additions().standby.replica else { return Ok(()) };
    match tokio::time::timeout(std::time::Duration::from_secs(10), ensure_ours(workspace, replica)).await {
        Ok(Err(error)) if error.is::<ForeignReplica>() => Err(error),
        _ => Ok(()),
    }
}

/// Returns this gateway's id.
async fn ensure_ours(workspace: &Workspace, replica: &Replica) -> Result<String> {
    let file = workspace.standby_file(WRITER_FILE);
    if !file.exists() {
        postal::files::write_secret(&file, postal::frame::random_id().as_bytes())?;
    }
    let writer = fs::read_to_string(file)?;
    if !workspace.standby_file(CLAIM_FILE).exists() {
        let scratch = Scratch::within(workspace.standby_file(""))?;
        let latest = latest_checkpoint(replica, &scratch.path().join(CHECKPOINT)).await?;
        ensure!(latest.is_none_or(|latest| latest.writer == writer), ForeignReplica(replica.to_string()));
    }
    Ok(writer)
}

/// It leaves the replica's database of checkpoints at `file`.
async fn latest_checkpoint(replica: &Replica, file: &std::path::Path) -> Result<Option<Checkpoint>> {
    let is_there = replica.restore(CHECKPOINT, None, file).await.with_context(|| format!("cannot read {replica}"))?;
    if is_there { Checkpoints::open(file)?.latest() } else { Ok(None) }
}

/// A history's name in the replica.
fn history_name(persona: &str) -> String {
    format!("histories/{persona}")
}
