//! `protege thread`: listing and showing threads, replying in them and taking them over.

mod desk;

use std::fmt::Write;

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::output::{Output, listed, local_time};
use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::operations::desk::{DeskThread, View};
use crate::operations::replies::{self, Author, Sent};
use crate::operations::threads::{self, Call, Listed};
use crate::operations::transcript::ThreadMessage;
use crate::operations::{self, spam};
use crate::outgoing::verbatim;
use crate::server::Instance;
use crate::store::identities::operator_contact;
use crate::store::{Delivery, Direction, HandOffRow, RunReport, Shelf, Status, ThreadFilter};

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
        /// Only conversations with people, only bulk and machine mail, or only spam
        #[arg(long, ignore_case = true)]
        shelf: Option<Shelf>,
        /// Only those with one of these
        #[arg(long, ignore_case = true, value_delimiter = ',')]
        status: Vec<Status>,
        /// A member's address, or `nobody`
        #[arg(long)]
        assignee: Option<String>,
        /// Only those with this label
        #[arg(long)]
        label: Option<String>,
    },
    #[command(flatten)]
    Desk(desk::Command),
    /// Show a thread's messages, with sender proof and delivery state
    Show {
        /// An id from `thread list`, or a unique prefix of it
        thread: String,
        /// Look only among this persona's threads
        #[arg(long)]
        persona: Option<String>,
    },
    /// Answer in the persona's name: the thread's latest message that was neither held nor set aside
    Reply {
        thread: String,
        text: String,
        /// Answer this message instead; `thread show` has the ids
        #[arg(long, value_name = "ID")]
        message: Option<String>,
        /// Look only among this persona's threads
        #[arg(long)]
        persona: Option<String>,
    },
    /// Have the persona answer anyway: the thread's latest message that was held or set aside
    Answer {
        thread: String,
        /// Answer this message instead; `thread show` has the ids
        #[arg(long, value_name = "ID")]
        message: Option<String>,
        /// Look only among this persona's threads
        #[arg(long)]
        persona: Option<String>,
    },
    /// Set a sender's mail aside as spam, in this thread and from now on
    Spam(Judged),
    /// Give a mail that was taken for spam its run, and let its sender through from now on
    NotSpam(Judged),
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

#[derive(clap::Args)]
pub struct Judged {
    thread: String,
    /// This message, and not the latest; `thread show` has the ids
    #[arg(long, value_name = "ID")]
    message: Option<String>,
    /// Look only among this persona's threads
    #[arg(long)]
    persona: Option<String>,
}

async fn judge(
    gateway: &Gateway,
    Judged { thread, message, persona }: Judged,
    as_spam: bool,
    out: Output,
) -> Result<()> {
    let listed = select(gateway, persona, &thread).await?;
    let ruling = spam::rule(gateway, &listed, message.as_deref(), as_spam).await?;
    record(gateway, &listed, if as_spam { "marked a sender as spam" } else { "cleared a sender of spam" }).await?;
    out.show(&ruling, || ruling.describe())
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    match command {
        Command::List { persona, limit, channel, search, shelf, status, assignee, label } => {
            let desk = operations::desk::filter(gateway, status, assignee.as_deref(), label.as_deref()).await?;
            let none = match search.is_some() || channel.is_some() || shelf.is_some() || !desk.is_empty() {
                true => "No thread matches.",
                false => "No threads yet. `protege send ADDRESS TEXT` starts one.",
            };
            let filter = ThreadFilter {
                channel: channel.map(|name| name.trim().to_lowercase()),
                query: search,
                ..ThreadFilter::default()
            };
            let personas = threads::current_histories(gateway, persona.as_deref()).await?;
            let threads =
                operations::desk::list(gateway, &personas, View { threads: filter, shelf, desk }, None, limit)
                    .await?
                    .items;
            let header = ["Thread", "Persona", "Updated", "Messages", "With", "Subject", "Status"];
            out.table(&threads, none, header, |DeskThread { listed: Listed { persona, thread, .. }, desk }| {
                [
                    thread.id.clone(),
                    gateway.personas.name_of(persona),
                    local_time(thread.updated_at),
                    thread.message_count.to_string(),
                    listed(thread.participants.iter().map(Contact::label)),
                    thread.subject.clone(),
                    desk::described(desk),
                ]
            })
        }
        Command::Desk(command) => desk::run(command, gateway, out).await,
        Command::Show { thread, persona } => show(gateway, select(gateway, persona, &thread).await?, out).await,
        Command::Reply { thread, text, message, persona } => {
            let (listed, author) = (select(gateway, persona, &thread).await?, Author::Person(operator_contact()));
            let Sent { id, to } = replies::reply_in(gateway, &listed, message.as_deref(), &text, author, None).await?;
            record(gateway, &listed, "replied").await?;
            out.show(&json!({"queued": id, "to": to}), || format!("Queued for {}.{}", labels(&to), when(gateway)))
        }
        Command::Answer { thread, message, persona } => {
            let listed = select(gateway, persona, &thread).await?;
            let Sent { id, to } = replies::answer_anyway(gateway, &listed, message.as_deref()).await?;
            record(gateway, &listed, "had the persona answer a message").await?;
            out.show(&json!({"queued": id, "to": to}), || {
                format!("{id} gets a run, whose reply goes to {}.{}", labels(&to), when(gateway))
            })
        }
        Command::Spam(judged) => judge(gateway, judged, true, out).await,
        Command::NotSpam(judged) => judge(gateway, judged, false, out).await,
        Command::TakeOver { thread, persona } => {
            let listed = select(gateway, persona, &thread).await?;
            replies::take_over(gateway, &listed).await?;
            record(gateway, &listed, "took over").await?;
            out.show(&json!({"takenOver": listed.thread.id}), || {
                "The persona is silent there until `protege thread resume`.".into()
            })
        }
        Command::Resume { thread, persona } => {
            let listed = select(gateway, persona, &thread).await?;
            replies::resume(gateway, &listed).await?;
            record(gateway, &listed, "gave it back to the persona").await?;
            out.show(&json!({"resumed": listed.thread.id}), || "The persona answers the next message.".into())
        }
    }
}

pub async fn select(gateway: &Gateway, persona: Option<String>, prefix: &str) -> Result<Listed> {
    threads::find(gateway, &threads::current_histories(gateway, persona.as_deref()).await?, prefix).await
}

async fn record(gateway: &Gateway, listed: &Listed, action: &str) -> Result<()> {
    Ok(gateway.hub.record_action(&crate::team::owner(gateway).address, action, Some(&listed.thread.id)).await?)
}

fn labels(contacts: &[Contact]) -> String {
    contacts.iter().map(Contact::label).collect::<Vec<_>>().join(", ")
}

fn when(gateway: &Gateway) -> &'static str {
    if Instance::running(&gateway.workspace).is_some() { "" } else { " Nothing leaves until the gateway is started." }
}

async fn show(gateway: &Gateway, listed: Listed, out: Output) -> Result<()> {
    let whole = operations::desk::show(gateway, listed, usize::MAX).await?;
    let (shown, state) = (&whole.transcript, [format!("It is {}.\n", desk::described(&whole.desk))]);
    let notes =
        whole.notes.iter().map(|it| format!("Note by {}, {}:\n{}", it.author, local_time(it.at), verbatim(&it.text)));
    let team = notes
        .chain(whole.actions.iter().map(|it| format!("{}  {} {}\n", local_time(it.at), it.actor, it.action)))
        .chain(state);
    let branch = shown.branched_from.iter().map(|parent| format!("It began as an answer to thread {parent}.\n\n"));
    let handed = shown.hand_offs.iter().map(|HandOffRow { to, only_from }| match only_from {
        Some(writer) => format!("One conversation here, with {}, is handed off to {}.\n", writer.label(), to.address()),
        None => format!("Handed off to {}.\n", to.address()),
    });
    let reply = shown.reply.iter().map(|it| format!("A reply answers {}, and goes to {}.", it.message, labels(&it.to)));
    out.show(&whole, || {
        branch.chain(shown.messages.iter().map(describe)).chain(team).chain(handed).chain(reply).collect()
    })
}

fn describe(ThreadMessage { entry, state, detail, answered_by, reply_erased, .. }: &ThreadMessage) -> String {
    let mut text = format!("── {}  {}  {}\nSubject: {}\n", local_time(entry.at), entry.from, entry.id, entry.subject);
    if entry.direction == Direction::Inbound {
        let _ = writeln!(text, "Sender: {} ({})", if entry.proven { "proven" } else { "unproven" }, entry.evidence);
    } else if !entry.evidence.is_empty() {
        let _ = writeln!(text, "Note: {}", entry.evidence);
    }
    if let Some(reason) = &entry.set_aside {
        let _ = writeln!(text, "{}: {reason}", if answered_by.is_some() { "Set aside since" } else { "Not answered" });
        text.extend(
            detail.iter().filter(|_| state.as_deref() == Some("set_aside")).map(|then| format!("Then {then}.\n")),
        );
    } else if let Some(state) = state.as_ref().filter(|state| *state != "answered") {
        let _ = writeln!(text, "State: {state}{}", detail.as_ref().map(|why| format!(" ({why})")).unwrap_or_default());
    }
    if let Some(reply) = answered_by {
        let _ = writeln!(text, "Answered by: {reply}");
    }
    if *reply_erased {
        text += "Its reply was erased when somebody was forgotten.\n";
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
