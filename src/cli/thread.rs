use std::fmt::Write;

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};
use clap::Subcommand;
use serde::Serialize;

use super::output::{Output, listed, local_time};
use crate::envelope::{AttachedFile, Contact, Trust};
use crate::gateway::Gateway;
use crate::mail::Kind;
use crate::outgoing::verbatim;
use crate::store::{Audience, CallStatus, Delivery, Direction, Record, RunReport, Thread, ToolEvent};

#[derive(Subcommand)]
pub enum Command {
    /// List threads, newest first
    List {
        #[arg(long)]
        persona: Option<String>,
        #[arg(long, default_value_t = 50)]
        limit: u32,
    },
    /// Show a thread's messages, with sender proof and delivery state
    Show {
        /// An id from `thread list`, or a unique prefix of it
        thread: String,
        #[arg(long)]
        persona: Option<String>,
    },
    /// Give a thread that was handed off back to its persona
    Resume {
        thread: String,
        #[arg(long)]
        persona: Option<String>,
    },
}

#[derive(Serialize)]
pub struct Listed {
    pub persona: String,
    #[serde(flatten)]
    pub thread: Thread,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Shown {
    #[serde(flatten)]
    listed: Listed,
    handed_to: Option<Contact>,
    messages: Vec<Entry>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: String,
    direction: Direction,
    at: DateTime<Utc>,
    from: String,
    name: Option<String>,
    proven: bool,
    evidence: String,
    parties: Vec<Contact>,
    message_id: Option<String>,
    subject: String,
    text: String,
    kind: Kind,
    set_aside: Option<String>,
    attachments: Vec<AttachedFile>,
    deliveries: Vec<Delivery>,
    run: Option<RunReport>,
    calls: Vec<Call>,
}

#[derive(Serialize)]
struct Call {
    tool: String,
    arguments: serde_json::Value,
    status: CallStatus,
    result: String,
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    match command {
        Command::List { persona, limit } => {
            let threads = latest(gateway, persona, "", limit).await?;
            let header = ["Thread", "Persona", "Updated", "Messages", "With", "Subject"];
            out.table(
                &threads,
                "No threads yet. `protege send ADDRESS TEXT` starts one.",
                header,
                |Listed { persona, thread }| {
                    [
                        thread.id.clone(),
                        gateway.personas.get(persona).map_or(persona.clone(), |persona| persona.profile.name().into()),
                        local_time(thread.updated_at),
                        thread.message_count.to_string(),
                        listed(thread.participants.iter().map(Contact::address)),
                        thread.subject.clone(),
                    ]
                },
            )
        }
        Command::Show { thread, persona } => show(gateway, select(gateway, persona, &thread).await?, out).await,
        Command::Resume { thread, persona } => {
            let id = select(gateway, persona, &thread).await?.thread.id;
            ensure!(gateway.hub.resume_thread(&id).await?, "{id} has not been handed off");
            out.show(&serde_json::json!({ "resumed": id }), || "The persona answers the next message.".into())
        }
    }
}

pub async fn select(gateway: &Gateway, persona: Option<String>, prefix: &str) -> Result<Listed> {
    let mut found = latest(gateway, persona, &prefix.trim().to_lowercase(), 10).await?;
    match found.len() {
        0 => bail!("no thread matches {prefix:?}; `protege thread list` shows them"),
        1 => Ok(found.remove(0)),
        _ => bail!("{prefix:?} could be any of: {}", listed(found.iter().map(|listed| &listed.thread.id))),
    }
}

async fn latest(gateway: &Gateway, persona: Option<String>, prefix: &str, limit: u32) -> Result<Vec<Listed>> {
    let mut personas = gateway.histories.personas();
    if let Some(selector) = persona {
        // A deleted persona's history is still there under its id.
        let id = if personas.contains(&selector) { selector } else { gateway.personas.select(&selector)?.id().into() };
        personas.retain(|known| *known == id);
    }
    let mut threads = Vec::new();
    for persona in personas {
        let own = gateway.histories.of(&persona).await?.threads(prefix, limit).await?;
        threads.extend(own.into_iter().map(|thread| Listed { persona: persona.clone(), thread }));
    }
    threads.sort_by_key(|listed| std::cmp::Reverse(listed.thread.updated_at));
    threads.truncate(limit as usize);
    Ok(threads)
}

async fn show(gateway: &Gateway, listed: Listed, out: Output) -> Result<()> {
    let mut messages = Vec::new();
    let history = gateway.histories.of(&listed.persona).await?;
    let records = history.transcript(&listed.thread.id).await?;
    let mut events =
        history.tool_events(records.iter().map(|record| record.id.clone()).collect(), &Audience::admins()).await?;
    for Record { id, direction, at, set_aside, message, .. } in records {
        let call = |ToolEvent { tool, arguments, result, .. }| Call {
            tool,
            arguments,
            status: result.status,
            result: result.text,
        };
        messages.push(Entry {
            calls: events.extract_if(.., |event| event.message == id).map(call).collect(),
            deliveries: gateway.hub.deliveries(&id).await?,
            run: gateway.hub.run_report(&id).await?,
            id,
            direction,
            at: DateTime::from_timestamp_millis(at).unwrap_or_default(),
            from: message.speaker.contact.address().into(),
            name: message.speaker.name,
            proven: message.speaker.trust != Trust::Unproven,
            evidence: message.speaker.evidence,
            parties: message.parties,
            message_id: message.external_id,
            subject: message.subject,
            text: message.text,
            kind: message.kind,
            set_aside,
            attachments: message.attachments,
        });
    }
    let shown = Shown { handed_to: gateway.hub.handed_to(&listed.thread.id).await?, listed, messages };
    let handed = shown.handed_to.iter().map(|colleague| format!("Handed off to {}.", colleague.address()));
    out.show(&shown, || shown.messages.iter().map(describe).chain(handed).collect())
}

fn describe(entry: &Entry) -> String {
    let mut text = format!("── {}  {}  {}\nSubject: {}\n", local_time(entry.at), entry.from, entry.id, entry.subject);
    if entry.direction == Direction::Inbound {
        let _ = writeln!(text, "Sender: {} ({})", if entry.proven { "proven" } else { "unproven" }, entry.evidence);
    } else if !entry.evidence.is_empty() {
        let _ = writeln!(text, "Note: {}", entry.evidence);
    }
    if let Some(reason) = &entry.set_aside {
        let _ = writeln!(text, "Not answered: {reason}");
    }
    if let Some(RunReport { model, input_tokens, output_tokens, millis, .. }) = &entry.run {
        let _ = writeln!(text, "Run: {model}, {input_tokens} tokens in, {output_tokens} out, {millis} ms");
    }
    for Delivery { recipient, state, detail } in &entry.deliveries {
        let _ = writeln!(text, "To {}: {state} {}", recipient.address(), detail.as_deref().unwrap_or_default());
    }
    for file in &entry.attachments {
        let stored = file.file.as_ref().map(|name| format!(", stored as attachments/{name}")).unwrap_or_default();
        let _ = writeln!(text, "Attachment: {} ({} bytes{stored})", file.name, file.size);
    }
    let _ = writeln!(text, "\n{}", verbatim(entry.text.trim()));
    for Call { tool, arguments, result, .. } in &entry.calls {
        let _ = writeln!(text, "Call: {} {arguments}\n{}", tool.escape_debug(), verbatim(result));
    }
    text
}
