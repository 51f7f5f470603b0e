//! `protege gap`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Subcommand;

use super::output::{Output, listed};
use crate::gateway::Gateway;
use crate::operations::gaps;
use crate::team;

#[derive(Subcommand)]
pub enum Command {
    /// List them, most asked first
    List,
    /// Print an article that the model makes of a colleague's answer. Nothing is stored
    Draft { id: i64 },
    /// Save its test, which fails until it is closed
    Test {
        id: i64,
        /// Words that a good answer has
        #[arg(long)]
        contains: Vec<String>,
    },
    /// Make this article public knowledge, and save a test for it
    Close {
        id: i64,
        article: PathBuf,
        /// Words that a good answer has
        #[arg(long)]
        contains: Vec<String>,
    },
    /// Take it off the list, with no article
    Dismiss { id: i64 },
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    let owner = &team::owner(gateway);
    let files = match command {
        Command::List => {
            let (groups, headings) =
                (gaps::list(gateway, owner).await?, ["Gap", "Asked", "Persona", "Question", "Threads"]);
            return out.table(&groups, "No run has met a question that it could not answer.", headings, |it| {
                [
                    it.id.to_string(),
                    it.asked.to_string(),
                    gateway.personas.name_of(&it.persona),
                    it.question.clone(),
                    listed(it.threads.iter().take(2)),
                ]
            });
        }
        Command::Draft { id } => {
            let article = gaps::draft(gateway, owner, id).await?;
            return out.show(&article, || article.clone());
        }
        Command::Test { id, contains } => vec![gaps::save_test(gateway, owner, id, contains).await?],
        Command::Close { id, article, contains } => {
            let text = postal::files::read_text(&article).with_context(|| article.display().to_string())?;
            gaps::close(gateway, owner, id, Some((&text, contains))).await?
        }
        Command::Dismiss { id } => gaps::close(gateway, owner, id, None).await?,
    };
    out.show(&files, || {
        if files.is_empty() { "It is off the list.".into() } else { format!("Wrote {}.", files.join(" and ")) }
    })
}
