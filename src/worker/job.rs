//! One job from claim to end. Any step may be repeated after a crash; only the reply's commit may not.

use std::sync::Arc;

use postal::retry::Failure;

use super::notices;
use crate::envelope::{Handling, Trust};
use crate::gateway::Gateway;
use crate::harness::{self, Run};
use crate::model::Image;
use crate::persona::{Lookup, Persona};
use crate::store::{Direction, Job, Outcome, Parked, Record, insist};
use crate::{identity, outgoing};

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
    let Err(failure) = attempt(&gateway, &mut job).await else { return };
    let detail = failure.to_string();
    // So that `thread show` has it while it waits. The next attempt files it again.
    let _ = file(&gateway, &job, None).await;
    match gateway.config.retry.next(&failure, job.attempts + 1, job.age) {
        Some(delay) => {
            tracing::warn!(detail, retry_in = ?delay, "postponed");
            insist(|| gateway.notify(notices::delayed(&job, &detail))).await;
            insist(|| hub.postpone_job(&id, delay, &detail)).await;
        }
        None => {
            tracing::error!(detail, "failed");
            insist(|| gateway.notify(notices::unanswered(&job, &detail))).await;
            insist(|| hub.park_job(&id, Parked::Failed, &detail)).await;
        }
    }
}

async fn attempt(gateway: &Gateway, job: &mut Job) -> Result<(), Failure> {
    match job.envelope.handling.clone() {
        Handling::Run => answer(gateway, job).await,
        _ if job.outcome.is_some() => answer(gateway, job).await,
        Handling::Keep(reason) => keep(gateway, job, reason).await,
        Handling::Hold(reason) => hold(gateway, job, reason).await,
        Handling::OverBudget(budget) => {
            gateway.notify(notices::over_budget(job, &budget)).await?;
            hold(gateway, job, format!("the reply budget for {budget} is spent")).await
        }
    }
}

async fn answer(gateway: &Gateway, job: &mut Job) -> Result<(), Failure> {
    let persona = match gateway.personas.find(&job.envelope.persona) {
        Lookup::Found(persona) => persona,
        Lookup::Uncertain => return Err(Failure::temporary("its persona's files cannot be read")),
        Lookup::Unknown => return Err(Failure::permanent("its persona has been deleted")),
    };
    let images = store_attachments(gateway, job, Some(gateway.model_of(&persona).takes_images())).await?;
    if job.outcome.is_none() {
        job.outcome = Some(run_and_commit(gateway, &persona, job, images).await?);
    }
    file(gateway, job, None).await?;
    insist(|| gateway.hub.finish_job(&job.id)).await;
    Ok(())
}

async fn run_and_commit(
    gateway: &Gateway,
    persona: &Persona,
    job: &Job,
    images: Vec<Image>,
) -> Result<Outcome, Failure> {
    let Job { id, thread, envelope, .. } = job;
    let standing = identity::resolve(gateway, persona, envelope).await?;
    let answer = Run { gateway, persona, id, thread, envelope, standing: &standing, images }.answer().await?;
    let reply = envelope
        .route
        .as_ref()
        .map(|route| outgoing::reply(persona, id, thread, &envelope.message, route, &answer.text));
    let (parcels, records): (Vec<_>, Vec<_>) = reply.into_iter().unzip();
    let (outcome, report) = (Outcome { records }, answer.report);
    insist(|| gateway.hub.commit_run(id, outcome.clone(), report.clone(), parcels.clone())).await;
    tracing::info!(report.input_tokens, report.output_tokens, report.millis, "answered");
    Ok(outcome)
}

async fn keep(gateway: &Gateway, job: &mut Job, reason: String) -> Result<(), Failure> {
    tracing::info!(reason, "kept without a reply");
    store_attachments(gateway, job, None).await?;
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

async fn store_attachments(gateway: &Gateway, job: &mut Job, reader: Option<bool>) -> Result<Vec<Image>, Failure> {
    match job.envelope.message.attachments.as_mut_slice() {
        [] => Ok(Vec::new()),
        files => harness::store_attachments(gateway, &job.envelope.persona, &job.id, files, reader).await,
    }
}

/// Writes the message, and what its run produced, to the persona's history.
async fn file(gateway: &Gateway, job: &Job, set_aside: Option<String>) -> Result<(), Failure> {
    let message = job.envelope.message.clone();
    let direction = if message.speaker.trust == Trust::Operator { Direction::Synthetic } else { Direction::Inbound };
    let (id, thread) = (job.id.clone(), job.thread.clone());
    let mut records = vec![Record { id, thread, direction, at: job.received_at, set_aside, message }];
    records.extend(job.outcome.iter().flat_map(|outcome| outcome.records.clone()));
    Ok(gateway.histories.of(&job.envelope.persona).await?.file(records).await?)
}
