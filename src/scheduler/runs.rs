//! Turns the rows of scheduled runs into jobs, and copies their progress back. The row is written first and `accept`
//! deduplicates on name and due time, so a crash between the two databases neither loses nor repeats a run.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};

use super::Folder;
use super::arrival::arrival;
use crate::gateway::Gateway;
use crate::persona::Persona;
use crate::store::{self, RunProgress, RunStatus, ScheduledRun};

/// Queues a run outside the schedule, even if the responsibility is disabled.
pub async fn run_now(
    gateway: &Gateway,
    persona: &Persona,
    folder: &Folder,
    name: &str,
    now: DateTime<Utc>,
) -> Result<ScheduledRun> {
    let history = gateway.histories.of(persona.id()).await?;
    hand_over(gateway, persona, folder).await?;
    let id = history.queue_run(name, now).await?;
    let id = id.with_context(|| format!("a run of {name} has not ended yet; see `protege scheduler history`"))?;
    hand_over(gateway, persona, folder).await?;
    let runs = history.scheduled_runs(Some(name.into()), u32::MAX).await?;
    runs.into_iter().find(|run| run.id == id).context("the run cannot be read back")
}

/// Passes each queued run to `Gateway::accept`, and updates the rows.
pub(super) async fn hand_over(gateway: &Gateway, persona: &Persona, folder: &Folder) -> store::Result<()> {
    let history = gateway.histories.of(persona.id()).await?;
    for run in history.unsettled_runs().await? {
        if run.status != RunStatus::Queued || run.message.is_some() {
            continue;
        }
        let (message, status, detail) = match folder.named(&run.responsibility) {
            Some(responsibility) => {
                let accepted = gateway.accept(arrival(gateway, persona, responsibility, run.due_at)).await?.pop();
                (accepted.map(|accepted| accepted.id), RunStatus::Queued, None)
            }
            None => (None, RunStatus::Failed, Some("its file is gone or cannot be read".into())),
        };
        history.update_run(run.id, message, RunProgress { status, detail, finished_at: None }).await?;
    }
    record_progress(gateway, persona.id()).await
}

/// Copies the progress of the persona's runs from the hub into `responsibility_runs`.
pub async fn record_progress(gateway: &Gateway, persona: &str) -> store::Result<()> {
    let history = gateway.histories.of(persona).await?;
    let unsettled = history.unsettled_runs().await?.into_iter();
    let (messages, runs): (Vec<_>, Vec<_>) = unsettled.filter_map(|run| Some((run.message.clone()?, run))).unzip();
    for (run, mut progress) in runs.into_iter().zip(gateway.hub.run_progress(messages).await?) {
        if progress.status == RunStatus::Failed {
            progress.detail = progress.detail.or(run.detail.clone()).or(Some("dropped from the queue".into()));
            progress.finished_at = run.finished_at.or(Some(Utc::now()));
        }
        if (progress.status, &progress.detail) != (run.status, &run.detail) {
            history.update_run(run.id, None, progress).await?;
        }
    }
    Ok(())
}
