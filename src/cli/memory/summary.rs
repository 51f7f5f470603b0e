//! `protege memory summary`: listing, editing and removing the summaries of conversations.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use crate::cli::output::{Output, listed, local_time};
use crate::gateway::Gateway;
use crate::identity;
use crate::operations::memories;
use crate::store::memory::StoredSummary;

#[derive(Subcommand)]
pub enum Command {
    /// List summaries, newest first
    List {
        /// Only those that this person is shown: an id, an address or a name
        #[arg(long)]
        identity: Option<String>,
        /// At most this many
        #[arg(long)]
        limit: Option<u32>,
    },
    /// Put your own text in a summary's place; later messages are added to it
    Edit { id: i64, text: String },
    /// Remove a summary; the messages that it covered are not summarised again
    Remove { id: i64 },
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    match command {
        Command::List { identity, limit } => {
            let mut readers = None;
            if let Some(selector) = identity {
                readers = Some(identity::select(gateway, &selector).await?.contacts());
            }
            let summaries = out.rows(limit, |limit| gateway.hub.stored_summaries(readers, None, limit)).await?;
            out.table(&summaries, "No summaries.", ["Id", "With", "When", "Subject", "Text"], cells)
        }
        Command::Edit { id, text } => {
            memories::edit_summary(gateway, id, Some(&text)).await?;
            out.show(&json!({"edited": id}), || "Changed.".into())
        }
        Command::Remove { id } => {
            memories::edit_summary(gateway, id, None).await?;
            out.show(&json!({"removed": id}), || "Removed.".into())
        }
    }
}

fn cells(StoredSummary { id, summary, .. }: &StoredSummary) -> [String; 5] {
    let readers = listed(summary.conversation.readers.iter().map(|reader| reader.label()));
    [id.to_string(), readers, local_time(summary.at), summary.subject.clone(), summary.text.clone()]
}
