//! `knowledge add` and `knowledge sync`, which return when all is read and embedded.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use super::described;
use crate::cli::output::{Output, progress};
use crate::gateway::Gateway;
use crate::knowledge::{MAX_FILE_BYTES, language, sites};
use crate::operations::knowledge::{self as operations, Source};
use crate::persona::{Persona, files_under};

pub async fn add(
    gateway: &Gateway,
    persona: &Persona,
    sources: &[String],
    folder: Option<&str>,
    out: Output,
) -> Result<()> {
    let (folder, bar) = (folder.map(operations::checked_name).transpose()?, progress("Adding"));
    let (mut added, mut refused, mut names) = (HashSet::new(), Vec::new(), HashSet::new());
    let mut note = |name: &str, outcome: Result<String>| match outcome {
        Ok(name) => drop(added.insert(name)),
        Err(error) => refused.push(Source {
            name: name.into(),
            state: "failed",
            problem: Some(format!("{error:#}")),
            ..Source::default()
        }),
    };
    for source in sources {
        if source.contains("://") {
            note(source, add_site(gateway, persona, source, folder, &bar).await);
            continue;
        }
        let files = files_in(Path::new(source)).unwrap_or_else(|error| {
            note(source, Err(error));
            Vec::new()
        });
        bar.inc_length(files.len() as u64);
        for (path, name) in bar.wrap_iter(files.into_iter()) {
            let name = folder.map_or_else(|| name.clone(), |folder| format!("{folder}/{name}"));
            let outcome = match names.insert(name.to_lowercase()) {
                true => add_file(gateway, persona, &path, &name, &bar).await,
                false => {
                    Err(anyhow::anyhow!("an earlier one of these files has the same name; add it to another --folder"))
                }
            };
            note(&path.display().to_string(), outcome);
        }
    }
    let mut all = indexed(gateway, persona, &bar).await;
    all.retain(|source| added.contains(&source.name));
    all.extend(refused);
    drop(bar);
    if let Some(finding) = language::other_than_english(gateway, persona).await {
        eprintln!("{finding}, and the embedding model knows only English. For better answers, {}.", language::advice());
    }
    conclude(&all, out)
}

/// Lists the files at `source`, each with its name in `knowledge/`. A folder's own name becomes part of those names.
fn files_in(source: &Path) -> Result<Vec<(PathBuf, String)>> {
    source.metadata().context("it cannot be opened")?;
    let named = if source.file_name().is_some() { std::path::absolute(source)? } else { source.canonicalize()? };
    let files = if named.is_dir() { files_under(&named) } else { vec![named.clone()] };
    ensure!(!files.is_empty(), "it holds no files");
    let name = |file: &Path| file.strip_prefix(named.parent().unwrap_or(&named)).unwrap_or(file).display().to_string();
    Ok(files.into_iter().map(|file| (file.clone(), name(&file))).collect())
}

async fn add_file(gateway: &Gateway, persona: &Persona, path: &Path, name: &str, bar: &ProgressBar) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let (name, replaces) = operations::add_file(gateway, persona, name, bytes).await?;
    if replaces {
        bar.suspend(|| eprintln!("{name} replaces the file that had its name."));
    }
    Ok(name)
}

async fn add_site(
    gateway: &Gateway,
    persona: &Persona,
    url: &str,
    folder: Option<&str>,
    bar: &ProgressBar,
) -> Result<String> {
    let site = operations::site_at(persona, url, folder)?.sync(gateway, persona, bar).await?;
    match &site.problem {
        // Remove a site from which no page was ever read, because its URL is most likely mistyped.
        Some(problem) if site.pages.values().all(|page| page.file.is_none()) => {
            site.remove(gateway, persona)?;
            Err(anyhow::Error::msg(problem.clone()))
        }
        _ => Ok(site.folder),
    }
}

pub async fn sync(gateway: &Gateway, personas: &[Arc<Persona>], out: Output) -> Result<()> {
    let (mut all, bar) = (Vec::new(), progress("Syncing"));
    for persona in personas {
        for site in sites::all(persona) {
            bar.set_message(site.url.to_string());
            site.sync(gateway, persona, &bar).await?;
        }
        all.extend(indexed(gateway, persona, &bar).await);
    }
    drop(bar);
    conclude(&all, out)
}

async fn indexed(gateway: &Gateway, persona: &Persona, bar: &ProgressBar) -> Vec<Source> {
    let (knowledge, warning) = operations::index(gateway, persona, bar).await;
    warning.into_iter().for_each(|warning| bar.suspend(|| eprintln!("warning: {warning}")));
    operations::sources(&knowledge, persona)
}

fn conclude(sources: &[Source], out: Output) -> Result<()> {
    let (failed, read): (Vec<_>, Vec<_>) = sources.iter().partition(|source| source.problem.is_some());
    if out.json || !read.is_empty() || failed.is_empty() {
        let text = || {
            if read.is_empty() {
                "It has no sources of its own.".into()
            } else {
                read.into_iter().map(described).collect()
            }
        };
        out.show(&sources, text)?;
    }
    ensure!(failed.is_empty(), failed.into_iter().map(described).collect::<String>());
    Ok(())
}
