//! Listing, approving and rejecting drafts.

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::checks::Fault;
use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::persona::Lookup;
use crate::store::{Approver, Decision, Draft, DraftState, Proposal, Teammate};
use crate::team::{self, Need, Scope};

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Draft)]
pub struct Entry {
    pub id: String,
    pub kind: &'static str,
    pub state: DraftState,
    pub persona: String,
    pub thread: String,
    pub created_at: DateTime<Utc>,
    pub from: String,
    pub to: Vec<String>,
    pub subject: String,
    pub message: String,
    pub text: String,
    pub attachments: Vec<String>,
}

impl From<Draft> for Entry {
    fn from(Draft { id, thread, state, envelope, proposal, created_at, .. }: Draft) -> Self {
        let (kind, to, text, attachments) = match proposal {
            Proposal::Reply(said) => ("reply", envelope.reply_recipients(), said.text, said.attachments),
            Proposal::Call(call) => ("call", Vec::new(), call.description, Vec::new()),
        };
        Self {
            id,
            kind,
            state,
            thread,
            created_at,
            from: envelope.message.speaker.contact.label().into(),
            to: to.iter().map(Contact::label).map(Into::into).collect(),
            message: envelope.message.own_words().into(),
            subject: envelope.message.subject,
            persona: envelope.persona,
            text,
            attachments: attachments.into_iter().map(|file| file.name).collect(),
        }
    }
}

/// Lists the drafts that await a decision, oldest first. With `all`, settled drafts are included.
pub async fn list(gateway: &Gateway, all: bool) -> Result<Vec<Entry>> {
    Ok(gateway.hub.drafts(all).await?.into_iter().map(Entry::from).collect())
}

pub async fn in_thread(gateway: &Gateway, thread: &str) -> Result<Vec<Entry>> {
    Ok(gateway.hub.drafts_in(thread).await?.into_iter().map(Entry::from).collect())
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TeamDraft {
    #[serde(flatten)]
    pub entry: Entry,
    /// The address of whoever has approved or rejected it.
    pub settled_by: Option<String>,
    /// Why the checks have held it.
    pub reasons: Vec<Fault>,
}

pub(crate) async fn with_settlers(gateway: &Gateway, entries: Vec<Entry>) -> Result<Vec<TeamDraft>> {
    let mut settlers = gateway.hub.settlers(entries.iter().map(|entry| entry.id.clone()).collect()).await?;
    let mut drafts = Vec::new();
    for entry in entries {
        drafts.push(TeamDraft {
            settled_by: settlers.remove(&entry.id),
            reasons: gateway.hub.faults_of(&entry.id).await?,
            entry,
        });
    }
    Ok(drafts)
}

/// Approves or rejects a draft as the owner. Returns "approved" or "rejected".
pub async fn decide(gateway: &Gateway, id: &str, decision: Decision) -> Result<&'static str> {
    settle(gateway, &team::owner(gateway), id, decision).await
}

pub(crate) async fn settle(gateway: &Gateway, actor: &Teammate, id: &str, decision: Decision) -> Result<&'static str> {
    let draft = gateway.hub.draft(id).await?;
    draft.iter().try_for_each(|draft| actor.permit(Need::Work, Scope::Persona(&draft.envelope.persona)))?;
    let is_empty = matches!(&decision, Decision::Approve { text: Some(text), .. } if text.trim().is_empty());
    ensure!(!is_empty, "the text is empty");
    let state = if matches!(decision, Decision::Reject) { "rejected" } else { "approved" };
    if let (Some(draft), Decision::Approve { .. }) = (draft, &decision) {
        let is_deleted = matches!(gateway.personas.find(&draft.envelope.persona), Lookup::Unknown);
        ensure!(!is_deleted, "{id} was not approved: its persona has been deleted, so it can only be rejected");
        let is_paused = gateway.personas.get(&draft.envelope.persona).is_some_and(|it| it.additions().inbox.paused);
        ensure!(!is_paused, "{id} was not approved: its inbox is paused, and sends nothing");
    }
    let settler = Approver { who: Some(actor.address.clone()), ..Approver::default() };
    if let Err(why) = gateway.hub.settle_draft(id, decision, settler).await? {
        let by = gateway.hub.settlers(vec![id.into()]).await?.remove(id).map(|who| format!(", by {who}"));
        bail!("{id} was not {state}: {why}{}", by.unwrap_or_default());
    }
    gateway.workspace.wake_gateway()?;
    Ok(state)
}
