//! Rebuilds a workspace from the replica's latest checkpoint.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use futures_util::{StreamExt, TryStreamExt};
use postal::files::create_private_dir;
use postal::scratch::Scratch;
use serde::Serialize;

use super::{history_name, latest_checkpoint};
use crate::litestream::Replica;
use crate::store::replica::{CHECKPOINT, FILES, Files};
use crate::store::snapshot::{self, HISTORY_FILE, HUB_FILE};
use crate::workspace::Workspace;

const HISTORIES_AT_ONCE: usize = 8;
/// A margin in milliseconds, because a message is timestamped shortly before it is committed.
const COMMIT_MARGIN: i64 = 60_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Restored {
    pub as_of: DateTime<Utc>,
    pub histories: usize,
    pub files: usize,
    /// False if Litestream had compacted the hub past the checkpoint. A history may then lack its last mail.
    pub is_at_checkpoint: bool,
}

pub(crate) async fn restore(workspace: &Workspace, replica: &Replica) -> Result<Restored> {
    workspace.ensure_empty()?;
    std::fs::create_dir_all(workspace.root())?;
    let scratch = Scratch::within(workspace.root())?;
    let draft = Workspace::at(scratch.path())?;
    let restored = assemble(&draft, replica).await.context("nothing was restored")?;
    super::take_over(&draft)?;
    workspace.fill_from(draft.root()).map(|()| restored)
}

async fn assemble(draft: &Workspace, replica: &Replica) -> Result<Restored> {
    [draft.standby_file(""), draft.maildir()].iter().try_for_each(|folder| create_private_dir(folder))?;
    let checkpoint = latest_checkpoint(replica, &draft.standby_file(CHECKPOINT)).await?;
    let checkpoint = checkpoint.with_context(|| format!("{replica} holds no replica of a gateway"))?;

    let hub = draft.memory().join(HUB_FILE);
    let is_at_checkpoint = replica.restore(HUB_FILE, Some(checkpoint.hub), &hub).await.unwrap_or(false);
    if !is_at_checkpoint {
        fetch(replica, HUB_FILE, &hub).await?;
    }
    check(&hub).await?;
    snapshot::end_sessions(&hub)?;

    let history = async |persona: &String| {
        ensure!(persona.chars().all(char::is_alphanumeric), "{persona:?} is no persona's id");
        let file = draft.memory_of(persona).join(HISTORY_FILE);
        create_private_dir(&draft.memory_of(persona))?;
        fetch(replica, &history_name(persona), &file).await?;
        check(&file).await?;
        Ok(snapshot::align(&file, &hub, checkpoint.at - COMMIT_MARGIN)?)
    };
    let histories = futures_util::stream::iter(&checkpoint.histories).map(history);
    histories.buffer_unordered(HISTORIES_AT_ONCE).try_collect::<()>().await?;

    fetch(replica, FILES, &draft.standby_file(FILES)).await?;
    let files = Files::open(&draft.standby_file(FILES))?.unpack(draft.root())?;
    let as_of = DateTime::from_timestamp_millis(checkpoint.at).unwrap_or_default();
    Ok(Restored { as_of, histories: checkpoint.histories.len(), files, is_at_checkpoint })
}

async fn fetch(replica: &Replica, name: &str, to: &Path) -> Result<()> {
    ensure!(replica.restore(name, None, to).await?, "the replica lacks {name}");
    Ok(())
}

async fn check(database: &Path) -> Result<()> {
    match snapshot::damage(database).await? {
        Some(damage) => bail!("{}: {damage}", database.display()),
        None => Ok(()),
    }
}
