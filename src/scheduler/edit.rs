//! Writes a responsibility's file from a few values, for admins who set one up by mail.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use chrono::{TimeDelta, Utc};

use super::{Folder, Responsibility};
use crate::envelope::Contact;
use crate::front_matter;
use crate::persona::{Persona, RESPONSIBILITIES_FOLDER};
use crate::workspace::read_or_empty;

/// The shortest interval allowed. Each run costs tokens and a mail, and a model can easily write `* * * * *`.
const SHORTEST_PAUSE: TimeDelta = TimeDelta::minutes(15);

/// Returns the path for the responsibility with this name. The file need not exist.
pub fn file_of(persona: &Persona, folder: &Folder, name: &str) -> Result<PathBuf> {
    if let Some(known) = folder.named(name) {
        return Ok(known.file.clone());
    }
    let stem = name.trim().to_lowercase().replace(' ', "-");
    let is_name = (1..=60).contains(&stem.len()) && stem.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    ensure!(is_name, "a name has up to 60 letters, digits and hyphens");
    Ok(persona.folder.join(RESPONSIBILITIES_FOLDER).join(format!("{stem}.md")))
}

/// Sets `keys` and `task` in the file, and keeps its other settings. `defaults` apply only to a new file.
pub fn save(
    persona: &Persona,
    owner: Option<&Contact>,
    file: &Path,
    [keys, defaults]: [Vec<(&str, String)>; 2],
    task: Option<String>,
) -> Result<Responsibility> {
    let before = read_or_empty(file)?;
    let (mut entries, old_task): (Vec<(String, String)>, _) = match front_matter::split(&before) {
        Ok((entries, task)) => (entries.into_iter().map(|entry| (entry.key, entry.value)).collect(), task),
        Err(_) => (defaults.into_iter().map(|(key, value)| (key.into(), value)).collect(), String::new()),
    };
    entries.retain(|(key, _)| keys.iter().all(|(changed, _)| changed != key));
    entries.extend(keys.into_iter().map(|(key, value)| (key.into(), value)));
    // Line breaks and quotes are removed, because they could inject another key, such as `deliver_to`.
    let line = |(key, value): &(String, String)| {
        format!("{key}: \"{}\"\n", value.replace(|c: char| c.is_control() || c == '"', " "))
    };
    let text =
        format!("---\n{}---\n\n{}\n", entries.iter().map(line).collect::<String>(), task.unwrap_or(old_task).trim());

    let mut others = Folder::read_for(persona, owner);
    others.responsibilities.retain(|other| other.file != *file);
    let saved = others.parse(file, &text, owner).map_err(|(_, fault)| anyhow!("{fault}"))?;
    let runs: Vec<_> =
        std::iter::successors(saved.next_after(Utc::now()), |at| saved.next_after(*at)).take(5).collect();
    ensure!(runs.windows(2).all(|pair| pair[1] - pair[0] >= SHORTEST_PAUSE), "it may run at most every 15 minutes");
    postal::files::write_atomic(file, text.as_bytes())?;
    Ok(saved)
}
