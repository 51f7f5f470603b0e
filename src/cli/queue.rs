//! `protege queue`: listing, retrying and dropping queue entries.

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde_json::json;

use super::output::{Output, local_time};
use crate::gateway::Gateway;
use crate::operations::queue::{self, Action, Entries, Settled};
use crate::store::Direction;
use crate::team;

#[derive(Subcommand)]
pub enum Command {
    /// List messages that are still to be answered or delivered, oldest first
    List {
        /// Only this persona's
        #[arg(long)]
        persona: Option<String>,
        /// At most this many
        #[arg(long, default_value_t = 1000)]
        limit: u32,
    },
    /// Try again now; a held message is let through
    Retry(Selection),
    /// Give up on a message; the mail itself stays stored
    Drop(Selection),
}

#[derive(clap::Args)]
pub struct Selection {
    /// Ids from `queue list`
    #[arg(required_unless_present_any = ["all", "held"], conflicts_with_all = ["all", "held"])]
    ids: Vec<String>,
    /// Everything that is waiting, failed or quarantined, but not what is held. A retry leaves out hard bounces
    #[arg(long)]
    all: bool,
    /// Everything that is held, or only that whose sender or reason holds this text, such as a network
    #[arg(long, value_name = "TEXT", num_args = 0..=1, default_missing_value = "", conflicts_with = "all")]
    held: Option<String>,
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    match command {
        Command::List { persona, limit } => list(gateway, persona, limit, out).await,
        Command::Retry(selection) => apply(gateway, selection, Action::Retry, "retried", out).await,
        Command::Drop(selection) => apply(gateway, selection, Action::Drop, "dropped", out).await,
    }
}

async fn list(gateway: &Gateway, persona: Option<String>, limit: u32, out: Output) -> Result<()> {
    let persona = persona.map(|selector| gateway.personas.select(&selector)).transpose()?;
    let entries = gateway.hub.queue(persona.map(|persona| persona.id().into()), limit).await?;
    out.table(&entries, "The queue is empty.", ["ID", "Message", "State", "Tries", "Next try", "Why"], |entry| {
        let way = if entry.direction == Direction::Outbound { "to" } else { "from" };
        [
            entry.id.clone(),
            format!("{way} {}", entry.contact.address()),
            entry.state.clone(),
            entry.attempts.to_string(),
            entry.next_attempt_at.map(local_time).unwrap_or_default(),
            entry.detail.clone().unwrap_or_default(),
        ]
    })
}

async fn apply(gateway: &Gateway, selection: Selection, action: Action, verb: &str, out: Output) -> Result<()> {
    let is_named = !selection.ids.is_empty();
    let entries = match &selection.held {
        Some(text) => Entries::Held(text),
        None if selection.all => Entries::Retryable,
        None => Entries::Named(selection.ids),
    };
    let Settled { done, missed } = queue::settle(gateway, &team::owner(gateway), action, entries).await?;
    gateway.workspace.wake_gateway()?;
    ensure!(!is_named || missed.is_empty(), "not {verb}, being under way or not in the queue: {}", missed.join(", "));
    out.show(&json!({ verb: done }), || format!("{} {verb}.", done.len()))
}
