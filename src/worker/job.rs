//! Runs one job from claim to finish. Any step may be repeated after a crash, except the reply's commit.

use std::sync::Arc;
use std::time::Duration;

use postal::retry::Failure;

use super::answer::{self, Held};
use super::commit_builder::Next;
use super::{notices, send};
use crate::envelope::Handling;
use crate::gateway::Gateway;
use crate::ids::MessageId;
use crate::persona::{Lookup, Persona};
use crate::store::{Answer, Job, Outcome, Parked, Relation, Ruling, Task, insist};
use crate::work::{DecidedCall, Outbound, Work};
use crate::{calendar, harness, identity, scheduler};

/// How many copies of an attachment are in memory: the stored mail, the parsed mail, and the decoded and read file.
const COPIES_OF_AN_ATTACHMENT: usize = 4;
/// A deferred job is retried after a tenth of its age, clamped to this range.
const DEFERRAL: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(60));

pub async fn run(gateway: Arc<Gateway>, id: MessageId) {
    let hub = &gateway.hub;
    let task = match hub.task(&id).await {
        Ok(Some(task)) => task,
        Ok(None) => return,
        Err(error) => {
            let (delay, detail) = (gateway.config.retry.first_delay, error.to_string());
            tracing::error!(%error, "cannot read the job");
            return insist(|| hub.postpone_job(&id, delay, &detail)).await;
        }
    };
    match &task.work {
        Work::Inbound(_) => take_message(&gateway, task).await,
        Work::Outbound(_) | Work::Call(_) => {
            if let Err(failure) = carry_out(&gateway, &task).await {
                fail(&gateway, &task.into_job(), failure).await;
            }
        }
    }
}

async fn take_message(gateway: &Gateway, task: Task) {
    let (ruling, needs_model) = (task.ruling, task.needs_model);
    let mut job = task.into_job();
    if let Err(failure) = attempt(gateway, &mut job, ruling, needs_model).await {
        // Filing the message lets later prompts include it while it waits. The next attempt files it again.
        let _ = file(gateway, &job, None).await;
        fail(gateway, &job, failure).await;
    }
    if job.envelope.responsibility().is_some() {
        insist(|| scheduler::record_progress(gateway, &job.envelope.persona)).await;
    }
}

/// Runs a job that sends a message, or that handles an approved or rejected call.
async fn carry_out(gateway: &Gateway, task: &Task) -> Result<(), Failure> {
    if let (Work::Call(DecidedCall { message: Some(message), .. }), None) = (&task.work, &task.outcome)
        && gateway.hub.is_running_for(message).await?
    {
        insist(|| gateway.hub.defer_job(&task.id, deferral(task.age), "the run that asked for it has not ended")).await;
        return Ok(());
    }
    let persona = find_persona(gateway, task.work.persona())?;
    let outcome = match &task.outcome {
        Some(outcome) => outcome.clone(),
        None => {
            let (commit, faults) = send::commit_for(gateway, &persona, task).await?;
            let remarks = (!faults.is_empty()).then(|| Answer { faults, ..Answer::default() });
            insist(|| gateway.hub.commit_answer(&task.id, commit.clone(), remarks.clone())).await
        }
    };
    // Earlier messages are filed first, so that history stays in order.
    gateway.hub.file_accepted(&gateway.histories, Some(&task.thread)).await?;
    let (history, answers) = (gateway.histories.of(persona.id()).await?, task.work.answers().cloned());
    if let Some(answered) = answers.clone().filter(|_| !outcome.records.is_empty()) {
        history.take_up(answered).await?;
    }
    let relation = Relation { job: Some(task.id.clone()), answers };
    history.file_related(outcome.records.into_iter().map(|record| (record, relation.clone())).collect()).await?;
    if let Work::Outbound(Outbound { agent_mail: Some(asked), .. }) = &task.work
        && !asked.labels.is_empty()
    {
        history.relabel(vec![asked.message_id.clone()], asked.labels.clone(), Vec::new()).await?;
    }
    insist(|| gateway.hub.finish_job(&task.id)).await;
    Ok(())
}

async fn fail(gateway: &Gateway, job: &Job, failure: Failure) {
    let (hub, id) = (&gateway.hub, &job.id);
    if matches!(hub.task(id).await, Ok(None)) {
        return tracing::info!("erased during its run");
    }
    let detail = failure.to_string();
    match gateway.config.retry.next(&failure, job.attempts + 1, job.age) {
        Some(delay) => {
            tracing::warn!(detail, retry_in = ?delay, "postponed");
            if let Some(notice) = notices::postponed(job, &detail) {
                insist(|| gateway.notify(notice.clone())).await;
            }
            insist(|| hub.postpone_job(id, delay, &detail)).await;
        }
        None => {
            tracing::error!(detail, "failed");
            insist(|| gateway.notify(notices::unanswered(job, &detail))).await;
            insist(|| hub.park_job(id, Parked::Failed, &detail)).await;
        }
    }
}

async fn attempt(gateway: &Gateway, job: &mut Job, ruling: Option<Ruling>, needs_model: bool) -> Result<(), Failure> {
    if !needs_model && job.thread != job.id {
        // This job may overtake messages that wait for the model, and those must still come first in history.
        gateway.hub.file_accepted(&gateway.histories, Some(&job.thread)).await?;
    }
    let bytes = job.envelope.message.attachments.iter().map(|file| file.size * COPIES_OF_AN_ATTACHMENT).sum();
    // The job is deferred instead of waiting for memory here, where it would keep a slot from small mail.
    let Some(memory) = gateway.additions().limits.run_memory.try_take(bytes) else {
        return defer(gateway, job, "other large mail has the memory that limits.memory_bytes allows").await;
    };
    let mut held = Held { memory, tokens: None };
    if job.outcome.is_none() && calendar::take_answer(gateway, job).await? && ruling.is_none() {
        return keep(gateway, job, "it answers an invitation".into()).await;
    }
    if let (Handling::Keep(reason), None) = (&job.envelope.handling, &job.outcome) {
        return keep(gateway, job, reason.clone()).await;
    }
    let persona = find_persona(gateway, &job.envelope.persona)?;
    if job.outcome.is_some() {
        identity::settle(gateway, &persona, &mut job.envelope).await?;
        answer::read_attachments(gateway, &persona, job).await?;
    } else {
        let (commit, answer) = match answer::decide(gateway, &persona, job, ruling, &mut held).await? {
            Next::Commit(commit, answer) => (*commit, answer.map(|answer| *answer)),
            Next::Hold(reason) => return hold(gateway, job, reason).await,
            Next::Wait(delay, reason) => return wait(gateway, job, delay, reason).await,
            Next::Defer(reason) => return defer(gateway, job, reason).await,
        };
        job.outcome = Some(insist(|| gateway.hub.commit_answer(&job.id, commit.clone(), answer.clone())).await);
    }
    file(gateway, job, job.outcome.as_ref().and_then(|outcome| outcome.set_aside.clone())).await?;
    insist(|| gateway.hub.finish_job(&job.id)).await;
    Ok(())
}

fn find_persona(gateway: &Gateway, id: &str) -> Result<Arc<Persona>, Failure> {
    match gateway.personas.find(id) {
        Lookup::Found(persona) => Ok(persona),
        Lookup::Uncertain => Err(Failure::temporary("its persona's files cannot be read")),
        Lookup::Unknown => Err(Failure::permanent("its persona has been deleted")),
    }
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
    insist(|| gateway.hub.postpone_job(&job.id, delay, &reason)).await;
    Ok(())
}

async fn defer(gateway: &Gateway, job: &Job, reason: &'static str) -> Result<(), Failure> {
    insist(|| gateway.hub.defer_job(&job.id, deferral(job.age), reason)).await;
    Ok(())
}

fn deferral(age: Duration) -> Duration {
    (age / 10).clamp(DEFERRAL.0, DEFERRAL.1)
}

/// Writes the message, and the replies of its run, to the persona's history.
async fn file(gateway: &Gateway, job: &Job, set_aside: Option<String>) -> Result<(), Failure> {
    let (id, mut records) = (MessageId::from(&*job.id), vec![(job.record(set_aside), Relation::default())]);
    let relation = Relation { job: Some(id.clone()), answers: Some(id) };
    let replies = job.outcome.iter().flat_map(|Outcome { records, .. }| records);
    records.extend(replies.map(|reply| (reply.clone(), relation.clone())));
    Ok(gateway.histories.of(&job.envelope.persona).await?.file_related(records).await?)
}
