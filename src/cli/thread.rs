use std::fmt::Write;

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::output::{Output, listed, local_time};
use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::operations::replies::{self, Author};
use crate::operations::threads::{self, Call, Entry, Listed};
use crate::outgoing::verbatim;
use crate::store::identities::operator_contact;
use crate::store::{Delivery, Direction, RunReport, ThreadFilter};

#[derive(Subcommand)]
pub enum Command {
    /// List threads, newest first
    List {
        /// Only this persona's
        #[arg(long)]
        persona: Option<String>,
        /// At most this many
        #[arg(long, default_value_t = 50)]
        limit: u32,
        /// Such as email or telegram
        #[arg(long)]
        channel: Option<String>,
        /// Words of one message, or part of an address
        #[arg(long)]
        search: Option<String>,
    },
    /// Show a thread's messages, with sender proof and delivery state
    Show {
        /// An id from `thread list`, or a unique prefix of it
        thread: String,
        /// Look only among this persona's threads
        #[arg(long)]
        persona: Option<String>,
    },
    /// Answer a thread's last message in its persona's name
    Reply {
        thread: String,
        text: String,
        /// Look only among this persona's threads
        #[arg(long)]
        persona: Option<String>,
    },
    /// Silence the persona in a thread
    TakeOver {
        thread: String,
        /// Look only among this persona's threads
        #[arg(long)]
        persona: Option<String>,
    },
    /// Give a thread that was handed off back to its persona
    Resume {
        thread: String,
        /// Look only among this persona's threads
        #[arg(long)]
        persona: Option<String>,
    },
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    match command {
        Command::List { persona, limit, channel, search } => {
            let filter = ThreadFilter {
                channel: channel.map(|name| name.trim().to_lowercase()),
                query: search,
                ..ThreadFilter::default()
            };
            let threads =
                threads::list(gateway, &threads::histories(gateway, persona.as_deref())?, filter, None, limit)
                    .await?
                    .items;
            let header = ["Thread", "Persona", "Updated", "Messages", "With", "Subject"];
            out.table(
                &threads,
                "No threads yet. `protege send ADDRESS TEXT` starts one.",
                header,
                |Listed { persona, thread, .. }| {
                    [
                        thread.id.clone(),
                        gateway.personas.name_of(persona),
                        local_time(thread.updated_at),
                        thread.message_count.to_string(),
                        listed(thread.participants.iter().map(Contact::label)),
                        thread.subject.clone(),
                    ]
                },
            )
        }
        Command::Show { thread, persona } => show(gateway, select(gateway, persona, &thread).await?, out).await,
        Command::Reply { thread, text, persona } => {
            let listed = select(gateway, persona, &thread).await?;
            let id = replies::reply(gateway, &listed, &text, Author::Person(operator_contact()), None).await?;
            out.show(&json!({"queued": id}), || "Queued.".into())
        }
        Command::TakeOver { thread, persona } => {
            let listed = select(gateway, persona, &thread).await?;
            replies::take_over(gateway, &listed).await?;
            out.show(&json!({"takenOver": listed.thread.id}), || {
                "The persona is silent there until `protege thread resume`.".into()
            })
        }
        Command::Resume { thread, persona } => {
            let listed = select(gateway, persona, &thread).await?;
            replies::resume(gateway, &listed).await?;
            out.show(&json!({"resumed": listed.thread.id}), || "The persona answers the next message.".into())
        }
    }
}

pub async fn select(gateway: &Gateway, persona: Option<String>, prefix: &str) -> Result<Listed> {
    threads::find(gateway, &threads::histories(gateway, persona.as_deref())?, prefix).await
}

async fn show(gateway: &Gateway, listed: Listed, out: Output) -> Result<()> {
    let shown = threads::show(gateway, listed, usize::MAX).await?;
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
