//! `protege memory`: adding, searching, correcting and forgetting memories.

mod health;
mod import;
mod summary;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::json;

pub use self::health::{check, counts, describe};
use super::output::{Output, listed, local_time};
use crate::gateway::Gateway;
use crate::identity;
use crate::knowledge::Knowledge;
use crate::memory::{self, Hit, Statement};
use crate::operations::memories;
use crate::store::identities::Identity;
use crate::store::memory::{Change, Memory, MemoryId, Note, Scope, Source, Tier};

#[derive(Subcommand)]
pub enum Command {
    /// Remember something about someone
    Add {
        text: String,
        #[command(flatten)]
        owner: Owner,
        /// With --object, makes it an edge that a later fact can supersede, such as lives_in
        #[arg(long, requires = "object")]
        predicate: Option<String>,
        /// What --predicate points to, such as Berlin
        #[arg(long, requires = "predicate")]
        object: Option<String>,
    },
    /// List memories and where each came from, newest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// At most this many
        #[arg(long)]
        limit: Option<u32>,
    },
    /// Put your words in a memory's place, and take the old ones out of episodes and summaries
    Correct {
        /// An id from `memory list`
        id: MemoryId,
        text: String,
        /// For a fact with a predicate: its new object. By default it is taken from the text
        #[arg(long)]
        object: Option<String>,
    },
    /// Delete memories, and take them out of episodes and summaries
    Forget {
        /// Ids from `memory list`
        #[arg(required = true)]
        ids: Vec<MemoryId>,
        /// Only show what would go and what would stay
        #[arg(long)]
        dry_run: bool,
    },
    /// See, edit and remove the summaries of conversations
    #[command(subcommand)]
    Summary(summary::Command),
    /// Add memories from JSON Lines of {text, tier, at, ref, conversation}
    Import {
        file: PathBuf,
        #[command(flatten)]
        owner: Owner,
    },
    /// Find memories as a prompt does
    Search {
        /// `-` reads one query a line and prints one result for each
        #[arg(allow_hyphen_values = true)]
        query: String,
        #[command(flatten)]
        filter: Filter,
        /// At most this many
        #[arg(long, default_value_t = 10)]
        limit: usize,
    },
    /// Embed every memory and large knowledge/ folder now, instead of in the background
    Index,
}

#[derive(Args)]
pub struct Owner {
    /// Whose it is: an id, an address or a name
    #[arg(long, required_unless_present = "public")]
    identity: Option<String>,
    /// It is nobody's, and anyone may be told
    #[arg(long, conflicts_with = "identity")]
    public: bool,
    /// Only this persona knows it
    #[arg(long)]
    persona: Option<String>,
}

#[derive(Args)]
pub struct Filter {
    /// An id, an address or a name; without it, everyone's
    #[arg(long)]
    identity: Option<String>,
    /// Only what this persona knows
    #[arg(long)]
    persona: Option<String>,
}

impl Owner {
    async fn note(self, gateway: &Gateway, tool: &str) -> Result<Note> {
        let (identity, persona) = Filter { identity: self.identity, persona: self.persona }.select(gateway).await?;
        if let Some(unread) = identity.as_ref().filter(|identity| !identity.gets_replies()) {
            eprintln!(
                "warning: only admins are told what is remembered for {}; --public is for anyone",
                unread.label()
            );
        }
        Ok(memories::operators_note(tool, "cli", identity.map(|identity| identity.id), persona))
    }
}

impl Filter {
    async fn select(self, gateway: &Gateway) -> Result<(Option<Identity>, Option<String>)> {
        let persona = self.persona.map(|selector| gateway.personas.select(&selector)).transpose()?;
        let identity = match self.identity {
            Some(selector) => Some(identity::select(gateway, &selector).await?),
            None => None,
        };
        Ok((identity, persona.map(|persona| persona.id().into())))
    }
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    match command {
        Command::Add { text, owner, predicate, object } => {
            let statement = Statement { text, predicate, object, ..Statement::default() };
            let memory = memories::add(gateway, statement, owner.note(gateway, "operator").await?).await?;
            out.show(&memory, || format!("Remembered as {}.", memory.id))
        }
        Command::List { filter, limit } => {
            let (identity, persona) = filter.select(gateway).await?;
            let memories =
                out.rows(limit, |limit| gateway.hub.memories(identity.map(|it| it.id), persona, limit)).await?;
            let header = ["Id", "Whose", "Tier", "When", "Source", "Confidence", "Text"];
            out.table(&memories, "No memories yet. `protege memory add TEXT --identity ID` makes one.", header, cells)
        }
        Command::Correct { id, text, object } => {
            let (memory, withdrawn) = memories::correct_to(gateway, id, text, object, "cli").await?;
            out.show(&memory, || {
                [vec![format!("Corrected, as {}.", memory.id)], withdrawn.consequences()].concat().join("\n")
            })
        }
        Command::Forget { ids, dry_run } => {
            let withdrawn = memories::forget(gateway, ids.clone(), dry_run).await?;
            let verb = if dry_run { "Nothing has changed. This would forget" } else { "Forgot" };
            let mut lines = [vec![format!("{verb} {}.", listed(&ids))], withdrawn.consequences()].concat();
            let changes = withdrawn.also_from.iter().chain(&withdrawn.summaries).filter(|_| dry_run);
            lines.extend(changes.map(|Change { before, after }| format!("\nNow:  {before}\nThen: {after}")));
            out.show(&json!({"forgotten": ids, "dryRun": dry_run, "withdrawn": withdrawn}), || lines.join("\n"))
        }
        Command::Summary(command) => summary::run(command, gateway, out).await,
        Command::Import { file, owner } => import::run(&file, owner.note(gateway, "import").await?, gateway, out).await,
        Command::Search { query, filter, limit } => search(gateway, query, filter, limit, out).await,
        Command::Index => {
            let (mut embedded, bar) = (0, super::output::progress("Indexing"));
            for persona in gateway.personas.all() {
                embedded += Knowledge::complete(gateway, &persona, &bar).await.embed(gateway, &bar).await?;
            }
            embedded += memory::catch_up(gateway, None).await?;
            drop(bar);
            out.show(&json!({"embedded": embedded}), || format!("Embedded {embedded}."))
        }
    }
}

async fn search(gateway: &Gateway, query: String, filter: Filter, limit: usize, out: Output) -> Result<()> {
    let (identity, persona) = filter.select(gateway).await?;
    let audience = identity.as_ref().map_or_else(|| gateway.hub.admins(), identity::audience_of);
    let scope = Scope::memories(&audience, persona.as_deref());
    if let Err(failure) = memory::catch_up(gateway, Some(&scope)).await {
        eprintln!("warning: cannot embed, so some memories are found by keywords alone: {failure}");
    }
    let answer = async |query: &str| {
        let hits = memory::search(gateway, &scope, query, limit, Duration::MAX).await?;
        out.table(&hits, "Nothing found.", ["Score", "Id", "Whose", "When", "Text"], |Hit { memory, score }| {
            let [id, whose, _, when, _, _, text] = cells(memory);
            [format!("{score:.2}"), id, whose, when, text]
        })
    };
    if query != "-" {
        return answer(&query).await;
    }
    if std::io::stdin().is_terminal() {
        eprintln!("Type one query a line.");
    }
    for line in std::io::stdin().lines() {
        answer(&line.context("standard input")?).await?;
    }
    Ok(())
}

fn cells(Memory { id, note, owner_name, superseded_by }: &Memory) -> [String; 7] {
    let Source { tool, channel, message, .. } = &note.source;
    let tier = match (superseded_by, note.tier) {
        (Some(newer), _) => format!("superseded by {newer}"),
        (_, Tier::Episode) => "episode".into(),
        (_, Tier::Relationship) => "relationship".into(),
        _ => "fact".into(),
    };
    [
        id.to_string(),
        owner_name.clone().unwrap_or_else(|| "(public)".into()),
        tier,
        local_time(note.at),
        listed([Some(tool), channel.as_ref(), message.as_ref()].into_iter().flatten()),
        note.confidence.to_string(),
        note.text.clone(),
    ]
}
