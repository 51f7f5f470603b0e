//! The `search_knowledge` tool, which searches or reads the knowledge that this run's readers may see.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::page::page;
use super::{Builtin, Done, Error, Invocation, Roles};
use crate::harness::sources::{NOTHING_FOUND, joined, tagged};
use crate::knowledge::Question;

const RESULT_TOKENS: usize = 2_000;

pub const TOOL: Builtin = Builtin {
    grant: Roles::Anyone,
    is_of_use: |run| run.has_knowledge_to_search(),
    ..Builtin::new::<Arguments>("search_knowledge", "Search your knowledge, or read one of its articles.", |call| {
        Box::pin(run(call))
    })
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Arguments {
    /// What to look for, best in the language of the articles.
    query: String,
    /// Read this one article whole.
    file: String,
    /// Where to go on, as an earlier result said.
    offset: usize,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Arguments { query, file, offset }, run) = (call.arguments()?, call.run);
    let knowledge = Arc::new(run.knowledge().await?);
    let shown = match (file.trim(), query.trim()) {
        ("", "") => return Err(Error::refused("give a query or a file.")),
        ("", query) => {
            let tokens = RESULT_TOKENS.min(run.config.tools.result_tokens);
            let found = run.search_knowledge(&knowledge, Question::plain(query), tokens, None).await;
            found.into_iter().map(|excerpts| (joined(&excerpts), excerpts.article)).collect()
        }
        (file, _) => {
            let article = knowledge.article(file).or_else(|| knowledge.article(file.strip_prefix("knowledge/")?));
            let article =
                article.ok_or(Error::refused("there is no such file; a search names those that there are."))?;
            vec![(page(call, &article.text, offset), article)]
        }
    };
    if shown.is_empty() {
        return Ok(Done::text(NOTHING_FOUND));
    }
    let done = Done::text(shown.iter().map(|(text, article)| tagged(article, text)).collect::<String>());
    Ok(if shown.iter().all(|(_, it)| knowledge.roles_for(&it.name).is_empty()) { done } else { done.private() })
}
