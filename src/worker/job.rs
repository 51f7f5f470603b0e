//! One job from claim to end. Any step may be repeated after a crash; only the reply's commit may not.

use std::sync::Arc;
use std::time::Duration;

use postal::retry::Failure;

use super::answer::{self, Next};
use super::notices;
use crate::envelope::Handling;
use crate::gateway::Gateway;
use crate::persona::Lookup;
use crate::store::{Job, Parked, insist};
use crate::{harness, scheduler};

pub async fn run(gateway: Arc<Gateway>, id: String) {
    let hub = &gateway.hub;
    let mut job = match hub.job(&id).await {
        Ok(Some(job)) => job,
        Ok(None) => return,
        Err(error) => {
            let (delay, detail) = (gateway.config.retry.first_delay, error.to_string());
            tracing::error!(%error, "cannot read the job");
            return insist(|| hub.postpone_job(&id, delay, &detail)).await;
        }
    };
    if let Err(failure) = attempt(&gateway, &mut job).await {
        fail(&gateway, &job, failure).await;
    }
    if job.envelope.responsibility().is_some() {
        insist(|| scheduler::record_progress(&gateway, &job.envelope.persona)).await;
    }
}

async fn fail(gateway: &Gateway, job: &Job, failure: Failure) {
    let (hub, id) = (&gateway.hub, &job.id);
    if matches!(hub.job(id).await, Ok(None)) {
        return tracing::info!("erased during its run");
    }
    let detail = failure.to_string();
    // So that `thread show` has it while it waits. The next attempt files it again.
    let _ = file(gateway, job, None).await;
    match gateway.config.retry.next(&failure, job.attempts + 1, job.age) {
        Some(delay) => {
            tracing::warn!(detail, retry_in = ?delay, "postponed");
            insist(|| gateway.notify(notices::delayed(job, &detail))).await;
            insist(|| hub.postpone_job(id, delay, &detail)).await;
        }
        None => {
            tracing::error!(detail, "failed");
            insist(|| gateway.notify(notices::unanswered(job, &detail))).await;
            insist(|| hub.park_job(id, Parked::Failed, &detail)).await;
        }
    }
}

async fn attempt(gateway: &Gateway, job: &mut Job) -> Result<(), Failure> {
    if let (Handling::Keep(reason), None) = (&job.envelope.handling, &job.outcome) {
        return keep(gateway, job, reason.clone()).await;
    }
    let persona = match gateway.personas.find(&job.envelope.persona) {
        Lookup::Found(persona) => persona,
        Lookup::Uncertain => return Err(Failure::temporary("its persona's files cannot be read")),
        Lookup::Unknown => return Err(Failure::permanent("its persona has been deleted")),
    };
    if job.outcome.is_some() {
        answer::read_attachments(gateway, &persona, job).await?;
    } else {
        let commit = match answer::decide(gateway, &persona, job).await? {
            Next::Commit(commit) => *commit,
            Next::Hold(reason) => return hold(gateway, job, reason).await,
            Next::Wait(delay, reason) => return wait(gateway, job, delay, reason).await,
        };
        insist(|| gateway.hub.commit_run(&job.id, commit.clone())).await;
        job.outcome = Some(commit.outcome);
    }
    file(gateway, job, job.outcome.as_ref().and_then(|outcome| outcome.set_aside.clone())).await?;
    insist(|| gateway.hub.finish_job(&job.id)).await;
    Ok(())
}

async fn keep(gateway: &Gateway, job: &mut Job, reason: String) -> Result<(), Failure> {
    tracing::info!(reason, "kept without a reply");
    harness::store_attachments(gateway, &job.envelope.persona, &job.id, &mut job.envelope.message.attachments, None)
        .await?;
    file(gateway, job, Some(reason)).await?;
    insist(|| gateway.hub.finish_job(&job.id)).await;
    Ok(())
}

async fn hold(gateway: &Gateway, job: &Job, reason: String) -> Result<(), Failure> {
    tracing::info!(reason, "held");
    file(gateway, job, Some(format!("held: {reason}"))).await?;
    insist(|| gateway.hub.park_job(&job.id, Parked::Held, &reason)).await;
    Ok(())
}

async fn wait(gateway: &Gateway, job: &Job, delay: Duration, reason: String) -> Result<(), Failure> {
    tracing::info!(?delay, "waiting for a token budget");
    file(gateway, job, Some(format!("waiting: {reason}"))).await?;
    insist(|| gateway.hub.postpone_job(&job.id, delay, &reason)).await;
    Ok(())
}

/// Writes the message, and what its run produced, to the persona's history.
async fn file(gateway: &Gateway, job: &Job, set_aside: Option<String>) -> Result<(), Failure> {
    let mut records = Vec::from_iter((!job.envelope.handling.is_sequel()).then(|| job.record(set_aside)));
    records.extend(job.outcome.iter().flat_map(|outcome| outcome.records.clone()));
    Ok(gateway.histories.of(&job.envelope.persona).await?.file(records).await?)
}
