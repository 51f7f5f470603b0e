//! Why a run said what it said.

use anyhow::Result;

use super::threads::{self, Call};
use crate::gateway::Gateway;
use crate::store::memory::Memory;
use crate::store::{Proposal, Record, RunReport, Trace};

pub struct Reasons {
    pub answered: Record,
    /// As the model wrote it, even if a person edited it afterwards.
    pub reply: Option<String>,
    pub run: Option<RunReport>,
    pub trace: Option<Trace>,
    /// Those of the trace that still exist.
    pub memories: Vec<Memory>,
    pub calls: Vec<Call>,
}

pub async fn of(gateway: &Gateway, persona: &str, message: &str) -> Result<Reasons> {
    let (hub, answered) = (&gateway.hub, threads::message(gateway, persona, message).await?);
    let (history, trace) = (gateway.histories.of(persona).await?, hub.trace(message).await?);
    let sent = history.reply_to(message).await?;
    // What a person wrote or edited came from a job of its own.
    let sent =
        sent.filter(|reply| reply.relation.job.as_deref() == Some(message)).map(|reply| reply.record.message.text);
    let drafted = hub.drafts_of(message).await?.into_iter().find_map(|draft| match draft.proposal {
        Proposal::Reply(said) => Some(said.text),
        Proposal::Call(_) => None,
    });
    let events = history.tool_events(vec![message.into()], &gateway.hub.admins()).await?;
    Ok(Reasons {
        answered,
        reply: sent.or(drafted),
        run: hub.run_report(message).await?,
        memories: hub.memories_by_id(trace.iter().flat_map(|trace| trace.memories.clone()).collect()).await?,
        trace,
        calls: events.into_iter().map(Call::from).collect(),
    })
}
