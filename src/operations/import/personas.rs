//! A persona's folder has the same form in both programs, so it is copied.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Imported, Source};
use crate::gateway::Gateway;
use crate::persona::Persona;
use crate::scheduler::Folder;

pub fn folders(source: &Source) -> Vec<PathBuf> {
    let all = fs::read_dir(source.0.join("personas")).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut folders: Vec<_> = all.filter(|folder| folder.join("persona.json").exists()).collect();
    folders.sort();
    folders
}

/// Copies a persona's folder. A persona that already exists here is left alone, so that later edits survive.
pub fn carry(gateway: &Gateway, folder: &Path, imported: &mut Imported) -> Result<Arc<Persona>> {
    let id = folder.file_name().and_then(|name| name.to_str()).context("its name is no id")?;
    if let Some(known) = gateway.personas.get(id) {
        return Ok(known);
    }
    let (persona, refused) = gateway.personas.adopt(folder)?;
    imported.personas.push(id.into());
    imported.not_carried.extend(refused);
    let bad_files = Folder::read_for(&persona, gateway.config.owner_contact.as_ref()).bad_files;
    imported
        .not_carried
        .extend(bad_files.iter().map(|bad| format!("{bad}; it was copied, and runs once it is corrected")));
    Ok(persona)
}
