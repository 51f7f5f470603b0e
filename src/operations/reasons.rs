//! Why a run said what it said.

use anyhow::Result;

use super::threads::{self, Call};
use crate::gateway::Gateway;
use crate::store::memory::Memory;
use crate::store::{DraftState, Filed, Proposal, Record, RunReport, Trace};

pub struct Reasons {
    pub answered: Record,
    /// The reply as the model wrote it, even if a person edited it afterwards.
    pub reply: Option<String>,
    pub run: Option<RunReport>,
    pub trace: Option<Trace>,
    /// The memories that the prompt or the run's tools recalled, and that still exist.
    pub memories: Vec<Memory>,
    pub calls: Vec<Call>,
}

pub async fn of(gateway: &Gateway, persona: &str, message: &str) -> Result<Reasons> {
    let (hub, answered) = (&gateway.hub, threads::message(gateway, persona, message).await?);
    let (history, trace) = (gateway.histories.of(persona).await?, hub.trace(message).await?);
    let sent = history.reply_to(message).await?;
    // Keep only a reply from the message's own job. A reply that a person wrote or edited has a separate job.
    let sent =
        sent.filter(|reply| reply.relation.job.as_deref() == Some(message)).map(|reply| reply.record.message.text);
    let drafted = hub.drafts_of(message).await?.into_iter().find_map(|draft| match draft.proposal {
        Proposal::Reply(said) => Some(said.text),
        Proposal::Call(_) => None,
    });
    let events = history.tool_events(vec![message.into()], &gateway.hub.admins()).await?;
    let mut recalled: Vec<_> = trace.iter().flat_map(|trace| trace.memories.clone()).collect();
    let by_tools: Vec<_> =
        hub.memories_read_by(message).await?.into_iter().filter(|id| !recalled.contains(id)).collect();
    recalled.extend(by_tools);
    Ok(Reasons {
        answered,
        reply: sent.or(drafted),
        run: hub.run_report(message).await?,
        memories: hub.memories_by_id(recalled).await?,
        trace,
        calls: events.into_iter().map(Call::from).collect(),
    })
}

/// What happened to the reply that the model wrote.
pub(crate) enum ReplyState {
    /// The model wrote no reply, or a person answered first.
    None,
    Draft,
    Rejected,
    Queued,
    Sent,
    /// Delivery failed or was dropped for every recipient.
    Undelivered,
    Erased,
}

/// Returns the reply's state, and the text that was sent if a person edited it.
pub(crate) async fn reply_state(
    gateway: &Gateway,
    persona: &str,
    reasons: &Reasons,
) -> Result<(ReplyState, Option<String>)> {
    let (hub, history, Record { id, thread, .. }) =
        (&gateway.hub, gateway.histories.of(persona).await?, &reasons.answered);
    if history.with_erased_replies(thread).await?.contains(id) {
        return Ok((ReplyState::Erased, None));
    }
    let draft = hub.drafts_of(id).await?.into_iter().find(|draft| matches!(draft.proposal, Proposal::Reply(_)));
    let job = match &draft {
        None if reasons.reply.is_none() => return Ok((ReplyState::None, None)),
        None => Some(id.clone()),
        Some(draft) if draft.state == DraftState::Approved => hub.sequel_of(draft).await?,
        Some(draft) if draft.state == DraftState::Rejected => return Ok((ReplyState::Rejected, None)),
        Some(_) => return Ok((ReplyState::Draft, None)),
    };
    let Some(Filed { record, .. }) = history.reply_to(&job.unwrap_or_default()).await? else {
        return Ok((ReplyState::Queued, None));
    };
    let states: Vec<_> = hub.deliveries(&record.id).await?.into_iter().map(|delivery| delivery.state).collect();
    let all_are = |wanted: &[&str]| !states.is_empty() && states.iter().all(|state| wanted.contains(&state.as_str()));
    let is_as_written =
        reasons.reply.iter().flat_map(|text| text.split_whitespace()).eq(record.message.text.split_whitespace());
    let state = match () {
        () if all_are(&["failed", "dropped"]) => ReplyState::Undelivered,
        () if all_are(&["pending"]) => ReplyState::Queued,
        () => ReplyState::Sent,
    };
    Ok((state, (!is_as_written).then_some(record.message.text)))
}
