//! Proposed articles, kept in `memory/{persona}/proposals/` until the operator decides. No run can read them.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::gateway::Gateway;
use crate::knowledge::sites::slug;
use crate::operations::not_found;
use crate::persona::{KNOWLEDGE_FOLDER, Persona, files_under};

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = ProposedArticle)]
pub struct Proposal {
    pub id: String,
    pub title: String,
    /// The whole article, in Markdown.
    pub text: String,
}

fn folder(gateway: &Gateway, persona: &Persona) -> PathBuf {
    gateway.workspace.memory_of(persona.id()).join("proposals")
}

pub fn all(gateway: &Gateway, persona: &Persona) -> Vec<Proposal> {
    let read = |file: PathBuf| {
        let text = postal::files::read_text(&file).ok()?;
        Some(Proposal { id: file.file_stem()?.to_str()?.into(), title: title_of(&text).into(), text })
    };
    files_under(&folder(gateway, persona)).into_iter().filter_map(read).collect()
}

fn title_of(text: &str) -> &str {
    text.trim_start().lines().next().unwrap_or_default().trim_matches(['#', ' '])
}

pub(super) fn add(gateway: &Gateway, persona: &Persona, title: &str, text: &str) -> Result<Proposal> {
    let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
    let text = format!("# {title}\n\n{text}\n");
    let id = data_encoding::HEXLOWER.encode(&<sha2::Sha256 as sha2::Digest>::digest(&text)[..4]);
    postal::files::write_secret(&folder(gateway, persona).join(format!("{id}.md")), text.as_bytes())?;
    Ok(Proposal { id, title, text })
}

fn find(gateway: &Gateway, persona: &Persona, id: &str) -> Result<(Proposal, PathBuf)> {
    let proposal = all(gateway, persona).into_iter().find(|it| it.id.eq_ignore_ascii_case(id.trim()));
    let proposal = proposal.ok_or(not_found("proposal"))?;
    let file = folder(gateway, persona).join(format!("{}.md", proposal.id));
    Ok((proposal, file))
}

/// Saves the proposal, or the operator's `edited` text, as a knowledge file, and returns that file's name.
pub fn approve(gateway: &Gateway, persona: &Persona, id: &str, edited: Option<&str>) -> Result<String> {
    let (proposal, file) = find(gateway, persona, id)?;
    let text = edited.unwrap_or(&proposal.text).replace("\r\n", "\n");
    ensure!(!text.trim().is_empty(), "the article is empty");
    // The id in the name avoids overwriting another file, and makes a retry after a crash idempotent.
    let name = format!("learnt/{}", format!("{}-{}.md", slug(title_of(&text)), proposal.id).trim_start_matches('-'));
    postal::files::write_atomic(&persona.folder.join(KNOWLEDGE_FOLDER).join(&name), text.as_bytes())?;
    fs::remove_file(file)?;
    Ok(name)
}

pub fn reject(gateway: &Gateway, persona: &Persona, id: &str) -> Result<()> {
    Ok(fs::remove_file(find(gateway, persona, id)?.1)?)
}
