//! Listing and cancelling errands.

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use serde::Serialize;

use super::not_found;
use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::store::{Errand, ErrandState, Teammate};
use crate::team::{Need, Scope};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub id: String,
    pub persona: String,
    pub thread: Option<String>,
    pub state: ErrandState,
    pub awaits_answer: bool,
    pub principal: String,
    pub outsiders: Vec<String>,
    pub brief: String,
    /// The principal's answers to the persona's questions. The outsiders may be told these too.
    pub answers: Vec<String>,
    pub tools: Vec<String>,
    pub ends_at: DateTime<Utc>,
    pub outcome: Option<String>,
}

impl From<Errand> for Entry {
    fn from(
        Errand { id, persona, thread, state, terms, ends_at, outcome, answers, awaits_answer, .. }: Errand,
    ) -> Self {
        let (principal, brief, tools) = (terms.principal.label().into(), terms.brief, terms.tools);
        let outsiders = terms.outsiders.iter().map(Contact::label).map(Into::into).collect();
        Self {
            id,
            persona,
            thread,
            state,
            awaits_answer,
            principal,
            outsiders,
            brief,
            answers,
            tools,
            ends_at,
            outcome,
        }
    }
}

impl Entry {
    pub fn is_live(&self) -> bool {
        matches!(self.state, ErrandState::Proposed | ErrandState::Open)
    }

    pub fn standing(&self) -> &'static str {
        match self.state {
            ErrandState::Proposed => "Waits for confirmation",
            ErrandState::Open if self.awaits_answer => "Waits for its principal",
            ErrandState::Open => "Open",
            ErrandState::Done => "Done",
            ErrandState::Cancelled => "Cancelled",
            ErrandState::Expired if self.outcome.is_some() => "Failed",
            ErrandState::Expired => "Out of time",
        }
    }
}

/// Lists errands, newest first. Errands that have ended are included only with `all`.
pub(crate) async fn list(gateway: &Gateway, actor: &Teammate, all: bool) -> Result<Vec<Entry>> {
    actor.permit(Need::Administer, Scope::AllPersonas)?;
    Ok(gateway.hub.errands(all).await?.into_iter().map(Entry::from).collect())
}

pub(crate) async fn cancel(gateway: &Gateway, actor: &Teammate, id: &str) -> Result<Entry> {
    let errand =
        list(gateway, actor, true).await?.into_iter().find(|it| it.id == id.trim()).ok_or(not_found("errand"))?;
    let is_ended_now = gateway.hub.end_errand(errand.id.clone(), (ErrandState::Cancelled, None), None, None).await?;
    ensure!(is_ended_now, "that errand has ended already");
    gateway.hub.record_action(&actor.address, "cancelled an errand", errand.thread.as_deref()).await?;
    Ok(Entry { state: ErrandState::Cancelled, ..errand })
}
