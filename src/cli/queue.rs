use anyhow::{Result, ensure};
use clap::Subcommand;
use serde_json::json;

use super::output::{Output, local_time};
use crate::gateway::Gateway;
use crate::store::Direction;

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
        Command::Retry(selection) if selection.all => {
            apply(gateway, selection, "retried", async |id| gateway.hub.retry_unless_refused(id).await, out).await
        }
        Command::Retry(selection) => {
            apply(gateway, selection, "retried", async |id| gateway.hub.retry(id).await, out).await
        }
        Command::Drop(selection) => {
            apply(gateway, selection, "dropped", async |id| gateway.hub.drop_entry(id).await, out).await
        }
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

async fn apply(
    gateway: &Gateway,
    Selection { mut ids, all, held }: Selection,
    verb: &str,
    action: impl AsyncFn(&str) -> crate::store::Result<bool>,
    out: Output,
) -> Result<()> {
    if all {
        ids = gateway.hub.stumbled().await?;
    } else if let Some(text) = &held {
        ids = gateway.hub.held(text).await?;
    }
    ids.dedup();
    let (mut done, mut missed) = (Vec::new(), Vec::new());
    for id in ids {
        if action(&id.trim().to_lowercase()).await? { &mut done } else { &mut missed }.push(id);
    }
    gateway.workspace.wake_gateway()?;
    ensure!(
        all || held.is_some() || missed.is_empty(),
        "not {verb}, being under way or not in the queue: {}",
        missed.join(", ")
    );
    out.show(&json!({ verb: done }), || format!("{} {verb}.", done.len()))
}
