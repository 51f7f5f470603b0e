//! Jobs started by a person or another agent: sending a message, or handling a decided call. Neither needs a model.

use postal::retry::Failure;

use super::notices;
use crate::checks::Fault;
use crate::gateway::Gateway;
use crate::harness::Run;
use crate::ids::Output;
use crate::outgoing::verbatim;
use crate::oversight::{self, drafts};
use crate::persona::Persona;
use crate::store::{CallStatus, Commit, Parcel, Task};
use crate::work::{DecidedCall, Outbound, Work};
use crate::{identity, memory, outgoing};

/// Performs the task and returns its commit, with the notes to show an approver if the mail is held.
pub async fn commit_for(gateway: &Gateway, persona: &Persona, task: &Task) -> Result<(Commit, Vec<Fault>), Failure> {
    match &task.work {
        Work::Outbound(outbound) => send(gateway, persona, task, outbound.clone()).await,
        Work::Call(approved) => perform(gateway, persona, task, approved.clone()).await.map(|()| Default::default()),
        Work::Inbound(_) => Err(Failure::permanent("a message is no send")),
    }
}

async fn send(
    gateway: &Gateway,
    persona: &Persona,
    task: &Task,
    outbound: Outbound,
) -> Result<(Commit, Vec<Fault>), Failure> {
    let mut commit = Commit::default();
    if let Some(envelope) = &outbound.review
        && oversight::agent_needs_approval(gateway, persona, envelope).await?
    {
        let (readers, notes) =
            (drafts::readers(gateway, persona, &task.thread).await?, drafts::unseen_parts(&outbound));
        commit.add(drafts::hold(gateway, persona, &readers, &task.id, envelope, (outbound.said, notes.clone())));
        return Ok((commit, notes));
    }
    commit.aftermath = memory::aftermath_of_send(gateway, &task.thread, &outbound);
    commit.add(outgoing::render(persona, &task.id, &task.thread, outbound));
    Ok((commit, Vec::new()))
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
            gateway.notify(notices::not_performed(id, persona.id(), &call.description, &result)).await?;
        }
        // After a hand-off no run reports the result, so the colleague is told. They might otherwise repeat the action.
        if let Some(colleague) = gateway.hub.colleague_for(id).await? {
            let text = format!(
                "{}\nIts result:\n\n{}\nThe customer has not been told.",
                verbatim(&call.description),
                verbatim(&result.text)
            );
            let subject = format!("An approved action was made: {}", envelope.message.subject);
            if let Some(parcel) = outgoing::to_person(persona, &colleague, None, &subject, text) {
                gateway.hub.send_within(id, Parcel { id: task.id.name(Output::HandOff), ..parcel }, Vec::new()).await?;
            }
        }
    }
    if let Some(message) = message {
        gateway.hub.continue_run(message, task.id.clone(), envelope).await?;
    }
    Ok(())
}
