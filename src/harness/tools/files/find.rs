//! `glob` and `search`.

use std::time::Instant;

use glob::{MatchOptions, Pattern};
use regex::RegexBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Folder, GROUP, digest, from_files, text_of};
use crate::harness::tools::{Builtin, Done, Error, Invocation};

const MAX_MATCHES: usize = 100;
const CONTEXT_BYTES: usize = 150;

pub const GLOB: Builtin = Builtin {
    group: GROUP,
    ..Builtin::new::<Listing>("glob", "List the files in your folder whose paths match.", |call| Box::pin(glob(call)))
};

pub const SEARCH: Builtin = Builtin {
    group: GROUP,
    ..Builtin::new::<Searching>("search", "Find lines in the text files in your folder.", |call| Box::pin(search(call)))
};

#[derive(Deserialize, JsonSchema)]
struct Listing {
    /// Such as *.md, or **/* for every file.
    pattern: String,
}

async fn glob(call: &Invocation<'_>) -> Result<Done, Error> {
    let wanted = matcher(&call.arguments::<Listing>()?.pattern)?;
    let mut paths = Folder::with(call.run, Folder::list).await?;
    paths.retain(|path| wanted(path));
    let listing = if paths.is_empty() { "No file matches.".into() } else { paths.join("\n") };
    Ok(Done::text(listing).private().self_made())
}

#[derive(Deserialize, JsonSchema)]
struct Searching {
    /// The text to find, in any letter case.
    #[serde(alias = "pattern")]
    query: String,
    /// A file, folder or glob pattern to keep to.
    #[serde(default)]
    path: String,
    /// The query is a regular expression.
    #[serde(default, alias = "isRegex")]
    regex: bool,
}

async fn search(call: &Invocation<'_>) -> Result<Done, Error> {
    let Searching { query, path, regex } = call.arguments()?;
    let query = if regex { query } else { regex::escape(&query) };
    let query = RegexBuilder::new(&query).case_insensitive(true).build().map_err(Error::refused)?;
    let wanted = matcher(&path)?;
    let (began, limit) = (Instant::now(), call.run.config.tools.call_time);
    let scan = move |folder: &Folder| {
        let (mut found, mut digests) = (Vec::new(), Vec::new());
        for path in folder.list()?.into_iter().filter(|path| wanted(path)).take_while(|_| began.elapsed() < limit) {
            let Ok(bytes) = folder.read(&path) else { continue };
            let (text, before) = (text_of(&bytes).unwrap_or_default(), found.len());
            let hits = (1..).zip(text.lines()).filter_map(|(number, line)| {
                let at = query.find(line)?.start();
                let [from, to] =
                    [at.saturating_sub(CONTEXT_BYTES), at + CONTEXT_BYTES].map(|at| line.floor_char_boundary(at));
                Some(format!("{path}:{number}: {}", line.get(from..to)?))
            });
            found.extend(hits.take(MAX_MATCHES - before));
            digests.extend((found.len() > before).then(|| digest(&bytes)));
            if found.len() == MAX_MATCHES {
                found.push(format!("[the search ends at {MAX_MATCHES} lines]"));
                break;
            }
        }
        Ok((found, digests))
    };
    let (found, digests) = Folder::with(call.run, scan).await?;
    from_files(call, if found.is_empty() { "No line matches.".into() } else { found.join("\n") }, digests).await
}

/// Returns a predicate for paths that match `pattern` or lie in the folder that it names.
fn matcher(pattern: &str) -> Result<impl Fn(&str) -> bool + Send + use<>, Error> {
    let pattern = pattern.trim().trim_start_matches("./").trim_end_matches('/');
    if pattern.matches('*').count() > 8 {
        return Err(Error::refused("the pattern has more than 8 stars."));
    }
    let folder = if matches!(pattern, "" | ".") { String::new() } else { format!("{pattern}/") };
    let pattern = Pattern::new(pattern).map_err(Error::refused)?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    Ok(move |path: &str| path.starts_with(&folder) || pattern.matches_with(path, options))
}
