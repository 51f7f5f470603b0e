use anyhow::{Context, Result, anyhow, ensure};
use chrono::{DateTime, Utc};
use clap::Subcommand;
use serde::Serialize;
use serde_json::json;

use super::output::{Output, listed, local_time};
use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::outgoing::verbatim;
use crate::store::{Decision, Draft, DraftState, Proposal};

#[derive(Subcommand)]
pub enum Command {
    /// List the replies and tool calls that wait for approval, oldest first
    List {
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
        /// Send it although newer mail has come
        #[arg(long)]
        stale: bool,
    },
    /// Drop it; nothing is sent
    Reject { id: String },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: String,
    kind: &'static str,
    state: DraftState,
    persona: String,
    thread: String,
    created_at: DateTime<Utc>,
    from: String,
    to: Vec<String>,
    subject: String,
    message: String,
    text: String,
    attachments: Vec<String>,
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
            from: envelope.message.speaker.contact.address().into(),
            to: to.iter().map(Contact::address).map(Into::into).collect(),
            message: envelope.message.own_words().into(),
            subject: envelope.message.subject,
            persona: envelope.persona,
            text,
            attachments: attachments.into_iter().map(|file| file.name).collect(),
        }
    }
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    match command {
        Command::List { persona, all } => list(gateway, persona, all, out).await,
        Command::Show { id } => {
            let draft = gateway.hub.draft(&id.trim().to_lowercase()).await?;
            let entry = Entry::from(draft.context("there is no such draft; `protege draft list` shows them")?);
            out.show(&entry, || describe(&entry))
        }
        Command::Approve { id, text, stale } => {
            ensure!(text.as_ref().is_none_or(|text| !text.trim().is_empty()), "--text is empty");
            decide(gateway, &id, Decision::Approve { text, even_if_stale: stale }, "approved", out).await
        }
        Command::Reject { id } => decide(gateway, &id, Decision::Reject, "rejected", out).await,
    }
}

async fn list(gateway: &Gateway, persona: Option<String>, all: bool, out: Output) -> Result<()> {
    let persona = persona.map(|selector| gateway.personas.select(&selector)).transpose()?;
    let mut entries: Vec<Entry> = gateway.hub.drafts(all).await?.into_iter().map(Entry::from).collect();
    entries.retain(|entry| persona.as_ref().is_none_or(|persona| persona.id() == entry.persona));
    out.table(&entries, "No draft is waiting.", ["Draft", "Made", "State", "Asked by", "Proposed"], |entry| {
        let state = format!("{:?} {}", entry.state, entry.kind).to_lowercase();
        [entry.id.clone(), local_time(entry.created_at), state, entry.from.clone(), entry.text.clone()]
    })
}

fn describe(entry: &Entry) -> String {
    let to = if entry.to.is_empty() { String::new() } else { format!(" to {}", listed(&entry.to)) };
    let files: String = entry.attachments.iter().map(|name| format!("Attachment: {name}\n")).collect();
    format!(
        "From: {}\nSubject: {}\n\n{}\n{:?} {}{to}:\n\n{}{files}",
        entry.from,
        entry.subject,
        verbatim(entry.message.trim()),
        entry.state,
        entry.kind,
        verbatim(entry.text.trim()),
    )
}

async fn decide(gateway: &Gateway, id: &str, decision: Decision, state: &str, out: Output) -> Result<()> {
    let id = id.trim().to_lowercase();
    gateway.hub.decide(&id, decision, None).await?.map_err(|why| anyhow!("{id} was not {state}: {why}"))?;
    gateway.workspace.wake_gateway()?;
    out.show(&json!({ "id": id, "state": state }), || format!("{id} is {state}."))
}
