//! `protege knowledge`.

mod adding;
mod learning;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde_json::json;

use super::output::{Output, progress};
use super::report::Report;
use crate::gateway::Gateway;
use crate::instance::Instance;
use crate::knowledge::learn::proposals;
use crate::knowledge::{Knowledge, language};
use crate::operations::knowledge::{self as operations, Source};
use crate::operations::not_found;
use crate::persona::Persona;

const PROBLEMS_SHOWN: usize = 10;
const NO_SOURCES: &str = "There is none yet. `protege knowledge add` takes files, folders and sites.";
const LAST_GOOD: &str =
    "If the running gateway has read an earlier version of such a file, it still answers from that.";

#[derive(clap::Args)]
pub struct Arguments {
    /// Needed if there are several
    #[arg(long, global = true)]
    persona: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Copy in files, folders or sites, and read them
    Add {
        /// A file, a folder, or a URL, of which the pages under its path are read
        #[arg(required = true)]
        sources: Vec<String>,
        /// The folder of knowledge/ to put them in
        #[arg(long)]
        folder: Option<String>,
    },
    /// Show what was read of each source, and what failed
    List,
    /// Print a file as the persona reads it
    Show { file: String },
    /// Show the passages that a question finds
    Search {
        #[arg(required = true)]
        query: Vec<String>,
    },
    /// Fetch what has changed on each site, and read what has changed in knowledge/
    Sync,
    /// Delete a file, a folder or a site
    Remove {
        /// Its name in the list, or a site's URL
        source: String,
    },
    /// Say who may be told what a folder says
    Limit {
        folder: String,
        /// Roles such as `customer,family`, or `proven`. With `anyone`, the limit is lifted
        roles: String,
    },
    /// Have the persona's model propose general articles from past mail
    Learn(learning::Arguments),
    /// Print the articles that wait for approval
    Proposals,
    /// Make one proposed article public
    Approve {
        id: String,
        /// A file with your own version of it
        #[arg(long)]
        edited: Option<PathBuf>,
    },
    /// Delete proposed articles
    Reject {
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

pub async fn run(Arguments { persona, command }: Arguments, gateway: &Arc<Gateway>, out: Output) -> Result<()> {
    if persona.is_none() && matches!(command, Command::Sync) {
        return adding::sync(gateway, &gateway.personas.all(), out).await;
    }
    let chosen = crate::operations::personas::chosen(gateway, persona.as_deref())?;
    let persona = &*chosen;
    let read = async || Knowledge::complete(gateway, persona, &progress("Reading")).await;
    match command {
        Command::Add { sources, folder } => adding::add(gateway, persona, &sources, folder.as_deref(), out).await,
        Command::Sync => adding::sync(gateway, std::slice::from_ref(&chosen), out).await,
        Command::List => {
            let sources = operations::sources(&read().await, persona);
            let is_stale = |it: &Source| it.url.is_none() && it.problem.is_some();
            let keeps_old = sources.iter().any(is_stale) && Instance::running(&gateway.workspace).is_some();
            let note = operations::inheritance(persona).or(sources.is_empty().then(|| NO_SOURCES.into()));
            let notes = keeps_old.then(|| LAST_GOOD.into()).into_iter().chain(note).map(|note: String| note + "\n");
            out.show(&sources, || sources.iter().map(described).chain(notes).collect())
        }
        Command::Show { file } => {
            let article =
                read().await.article(&operations::spelled(persona, &file)?).ok_or(not_found("readable file"))?;
            out.show(&json!({"file": article.name, "url": article.url, "text": article.text}), || article.text.clone())
        }
        Command::Search { query } => {
            let found = operations::search(gateway, read().await, &query.join(" ")).await?;
            let block = |it: &operations::Match| {
                format!("── {} {}\n{}\n\n", it.file, it.url.as_deref().unwrap_or_default(), it.text)
            };
            out.show(&found, || {
                if found.is_empty() { "Nothing matches.".into() } else { found.iter().map(block).collect() }
            })
        }
        Command::Remove { source } => {
            let name = operations::remove(gateway, persona, &source).await?;
            out.show(&json!({"removed": name}), || format!("Removed {name}."))
        }
        Command::Limit { folder, roles } => {
            let (name, persona) = operations::limit(gateway, persona, &folder, &roles)?;
            let knowledge = Knowledge::current(gateway, &persona).await;
            if knowledge.idle_limits().contains(&crate::persona::folder_key(&name)) {
                eprintln!("warning: knowledge/{name} holds nothing yet; the limit applies to what is put there");
            }
            let readers = operations::readers(&knowledge, &name);
            out.show(&json!({"folder": name, "readers": readers}), || {
                format!("What {name} says may be told to: {readers}.")
            })
        }
        Command::Learn(arguments) => learning::run(arguments, gateway, persona, out).await,
        Command::Proposals => {
            let all = proposals::all(gateway, persona);
            out.show(&all, || match all.is_empty() {
                true => "None waits. `protege knowledge learn` proposes articles.".into(),
                false => all.iter().map(|it| format!("── {}\n{}\n", it.id, it.text)).collect(),
            })
        }
        Command::Approve { id, edited } => {
            let edited = edited
                .map(|file| postal::files::read_text(&file).map_err(|it| anyhow::anyhow!("{}: {it}", file.display())));
            let file = proposals::approve(gateway, persona, &id, edited.transpose()?.as_deref())?;
            out.show(&json!({"file": file}), || format!("It is now knowledge/{file}."))
        }
        Command::Reject { ids } => {
            let known = proposals::all(gateway, persona);
            ensure!(
                ids.iter().all(|id| known.iter().any(|it| it.id.eq_ignore_ascii_case(id.trim()))),
                not_found("proposal")
            );
            ids.iter().try_for_each(|id| proposals::reject(gateway, persona, id))?;
            out.show(&json!({"rejected": ids}), || format!("Rejected {}.", ids.join(", ")))
        }
    }
}

fn described(source: &Source) -> String {
    let url = source.url.as_ref().map(|url| format!(" ({url})")).unwrap_or_default();
    let readers = if matches!(&*source.readers, "" | "anyone") {
        String::new()
    } else {
        format!(" Only for: {}.", source.readers)
    };
    let failed: String = source.failed_pages.iter().take(PROBLEMS_SHOWN).map(|page| format!("    {page}\n")).collect();
    format!("{}{url}: {}.{readers}\n{failed}", source.name, source.outcome())
}

pub(super) async fn check(report: &mut Report, gateway: &Gateway, persona: &Persona) {
    let (knowledge, label) = (Knowledge::complete(gateway, persona, &progress("Reading")).await, persona.label());
    for source in operations::sources(&knowledge, persona) {
        let detail = format!("{label}: {}: {}", source.url.as_ref().unwrap_or(&source.name), source.outcome());
        match (source.state, &source.url) {
            ("failed", None) => report.fault("knowledge", detail, "replace the file, or `protege knowledge remove` it"),
            ("failed", Some(_)) => report.warn("knowledge", detail, "try `protege knowledge sync`"),
            ("partial", _) => report.warn("knowledge", detail, "see the limits in docs/knowledge.md"),
            _ => {}
        }
    }
    for folder in knowledge.idle_limits() {
        let detail = format!("{label}: knowledgeAccess limits {folder:?}, which holds nothing");
        report.warn("knowledge", detail, "check its spelling: any other folder is public");
    }
    if let Some(finding) = language::other_than_english(gateway, persona).await {
        report.warn(
            "knowledge",
            format!("{label}: {finding}, and the embedding model knows only English"),
            language::advice(),
        );
    }
}
