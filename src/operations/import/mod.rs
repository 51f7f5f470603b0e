//! Imports a workspace of the TypeScript Protege into this one. The source workspace is only read.

mod history;
mod mail;
mod personas;
mod settings;

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::gateway::Gateway;
use crate::workspace::Workspace;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    /// The ids of the personas that this import added.
    pub personas: Vec<String>,
    /// How many personas could not be imported.
    pub personas_left: usize,
    pub messages: usize,
    /// The keys of `protege.toml` and the names in `.secrets` that were set.
    pub settings: Vec<String>,
    /// What was not imported, each item with the reason.
    pub not_carried: Vec<String>,
}

struct Source(PathBuf);

impl Source {
    /// Maps a path from the old database to a file in the source folder, which may have moved since. Returns `None`
    /// unless the path names a regular file inside `memory/{persona}`.
    fn rebase(&self, persona: &str, stored: &str) -> Option<PathBuf> {
        let inside = Path::new(stored.rsplit_once(&format!("memory/{persona}/"))?.1);
        let file = self.0.join("memory").join(persona).join(inside);
        let is_plain = inside.components().all(|part| matches!(part, Component::Normal(_)));
        (is_plain && file.symlink_metadata().is_ok_and(|file| file.is_file())).then_some(file)
    }
}

pub async fn import(workspace: &Workspace, folder: &Path, progress: &ProgressBar) -> Result<Imported> {
    let (source, mut imported) = (Source(folder.into()), Imported::default());
    let old_personas = personas::folders(&source);
    ensure!(
        !old_personas.is_empty(),
        "{} has no personas/ID/persona.json, so it is no Protege workspace",
        folder.display()
    );
    ensure!(
        workspace.root().canonicalize().ok() != Some(folder.canonicalize()?),
        "import into another folder: give --workspace"
    );
    ensure!(
        !folder.join("memory/hub.db").exists(),
        "that is a workspace of this Protege; use `protege backup` and `protege restore`"
    );
    settings::carry(&source, workspace, &mut imported)?;
    let gateway = Gateway::open(workspace.clone())?;
    for folder in old_personas {
        match personas::carry(&gateway, &folder, &mut imported) {
            Ok(persona) => history::carry(&gateway, &source, &persona, &mut imported, progress).await?,
            Err(error) => {
                imported.personas_left += 1;
                imported.not_carried.push(format!("{}, with its history: {error:#}", folder.display()));
            }
        }
    }
    let unused = [
        ("extensions", "JavaScript tools, hooks and resolvers do not run here; see docs/tools.md and docs/hooks.md"),
        ("prompts", "put what every persona should be told in its PERSONA.md"),
        ("configs/context.json", "prompts are built by layer here; see docs/memory.md"),
    ];
    let unused = unused.iter().filter(|(name, _)| folder.join(name).exists());
    imported.not_carried.extend(unused.map(|(name, why)| format!("{name}: {why}")));
    workspace.wake_gateway()?;
    Ok(imported)
}
