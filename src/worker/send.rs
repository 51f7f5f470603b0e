//! The jobs that a person or another agent has set going: a send, or a decided call. Neither asks a model.

use postal::retry::Failure;

use super::notices;
use crate::gateway::Gateway;
use crate::harness::Run;
use crate::oversight::{self, drafts};
use crate::persona::Persona;
use crate::store::{CallStatus, Commit, Task};
use crate::work::{DecidedCall, Outbound, Work};
use crate::{identity, memory, outgoing};

pub async fn commit_for(gateway: &Gateway, persona: &Persona, task: &Task) -> Result<Commit, Failure> {
    match &task.work {
        Work::Outbound(outbound) => send(gateway, persona, task, outbound.clone()).await,
        Work::Call(approved) => perform(gateway, persona, task, approved.clone()).await.map(|()| Commit::default()),
        Work::Inbound(_) => Err(Failure::permanent("a message is no send")),
    }
}

async fn send(gateway: &Gateway, persona: &Persona, task: &Task, outbound: Outbound) -> Result<Commit, Failure> {
    let mut commit = Commit::default();
    if let Some(envelope) = &outbound.review {
        let standing = identity::resolve(gateway, persona, envelope).await?;
        if oversight::needs_approval(gateway, persona, &standing, &outbound.recipients()) {
            let readers = drafts::readers(gateway, persona, &task.thread).await?;
            commit.add(drafts::hold(gateway, persona, &readers, &task.id, envelope, outbound.said));
            return Ok(commit);
        }
    }
    commit.aftermath = memory::aftermath_of_send(gateway, &task.thread, &outbound);
    commit.add(outgoing::render(persona, &task.id, &task.thread, outbound));
    Ok(commit)
}

async fn perform(gateway: &Gateway, persona: &Persona, task: &Task, decided: DecidedCall) -> Result<(), Failure> {
    let DecidedCall { message, mut envelope, call, is_rejected } = decided;
    crate::errands::narrow_reply(gateway, &task.id, &task.thread, &mut envelope).await?;
    let standing = &identity::settle(gateway, persona, &mut envelope).await?.standing;
    let (id, thread) = (&*task.id, &*task.thread);
    let run = Run { gateway, persona, id, thread, envelope: &envelope, standing, images: Vec::new() };
    if is_rejected {
        run.refuse(call.call).await?;
    } else {
        let result = run.perform(call.call).await?;
        if result.status != CallStatus::Done {
            gateway.notify(notices::not_performed(id, persona.id(), &call.description, &result.text)).await?;
        }
    }
    if let Some(message) = message {
        gateway.hub.continue_run(message, task.id.clone(), envelope).await?;
    }
    Ok(())
}
