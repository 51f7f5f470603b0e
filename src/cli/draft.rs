//! `protege draft`: listing, approving and rejecting drafts.

use anyhow::{Context, Result};
use clap::Subcommand;
use serde_json::json;

use super::output::{Output, listed, local_time};
use crate::gateway::Gateway;
use crate::operations::drafts::{self, Entry, TeamDraft};
use crate::outgoing::verbatim;
use crate::store::{Decision, DraftState};

#[derive(Subcommand)]
pub enum Command {
    /// List the replies and tool calls that wait for approval, oldest first
    List {
        /// Only this persona's
        #[arg(long)]
        persona: Option<String>,
        /// Also those that have been approved or rejected
        #[arg(long)]
        all: bool,
    },
    /// Show one in full, with the message that it answers
    Show { id: String },
    /// Send the reply, or make the call
    Approve {
        id: String,
        /// Send this instead of the draft's text
        #[arg(long)]
        text: Option<String>,
        /// Send it although newer mail has come, or somebody has answered
        #[arg(long)]
        stale: bool,
    },
    /// Drop it; nothing is sent
    Reject { id: String },
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    match command {
        Command::List { persona, all } => list(gateway, persona, all, out).await,
        Command::Show { id } => {
            let draft = gateway.hub.draft(&id.trim().to_lowercase()).await?;
            let entry = Entry::from(draft.context("there is no such draft; `protege draft list` shows them")?);
            let shown = drafts::with_settlers(gateway, vec![entry]).await?;
            let by = |draft: &TeamDraft| {
                draft.settled_by.as_ref().map(|who| format!("Settled by {who}\n")).unwrap_or_default()
            };
            out.show(&shown.first(), || shown.iter().map(|draft| describe(draft) + &by(draft)).collect())
        }
        Command::Approve { id, text, stale } => {
            decide(gateway, &id, Decision::Approve { text, even_if_stale: stale }, out).await
        }
        Command::Reject { id } => decide(gateway, &id, Decision::Reject, out).await,
    }
}

async fn list(gateway: &Gateway, persona: Option<String>, all: bool, out: Output) -> Result<()> {
    let persona = persona.map(|selector| gateway.personas.select(&selector)).transpose()?;
    let mut entries = drafts::list(gateway, all).await?;
    entries.retain(|entry| persona.as_ref().is_none_or(|persona| persona.id() == entry.persona));
    out.table(
        &drafts::with_settlers(gateway, entries).await?,
        "No draft is waiting.",
        ["Draft", "Made", "State", "Asked by", "Proposed"],
        |TeamDraft { entry, .. }| {
            let state = format!("{:?} {}", entry.state, entry.kind).to_lowercase();
            [entry.id.clone(), local_time(entry.created_at), state, entry.from.clone(), entry.text.clone()]
        },
    )
}

fn describe(TeamDraft { entry, reasons, .. }: &TeamDraft) -> String {
    let to = if entry.to.is_empty() { String::new() } else { format!(" to {}", listed(&entry.to)) };
    let files: String = entry.attachments.iter().map(|name| format!("Attachment: {name}\n")).collect();
    format!(
        "From: {}\nSubject: {}\n\n{}\n{:?} {}{to}:\n\n{}{files}",
        entry.from,
        entry.subject,
        verbatim(entry.message.trim()),
        entry.state,
        entry.kind,
        verbatim(&crate::checks::annotated(entry.text.trim(), reasons)),
    )
}

async fn decide(gateway: &Gateway, id: &str, decision: Decision, out: Output) -> Result<()> {
    let id = id.trim().to_lowercase();
    let state = drafts::decide(gateway, &id, decision).await?;
    let sent = gateway.hub.draft(&id).await?.filter(|draft| draft.state == DraftState::Approved);
    let to = sent.map(|draft| Entry::from(draft).to).unwrap_or_default();
    out.show(&json!({ "id": id, "state": state, "to": to }), || match to.as_slice() {
        [] => format!("{id} is {state}."),
        to => format!("{id} is {state}, and goes to {}.", to.join(", ")),
    })
}
