//! The files that `extraFiles` in `persona.json` adds to every prompt.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{PASSPORT_FILE, Persona};
use crate::model::Document;

impl Persona {
    pub fn extra_files(&self) -> Vec<Document> {
        let document = |name: &String| {
            let text = self.texts.read(&self.extra_file(name).ok()?)?;
            Some(Document { name: name.trim().into(), text: text.to_string() })
        };
        self.profile.extra_files.iter().filter_map(document).collect()
    }

    /// Those that no prompt gets, each with the reason.
    pub fn unusable_extra_files(&self) -> Vec<String> {
        let fault = |name: &String| {
            let read = self.extra_file(name).and_then(|path| Ok(postal::files::read_text(&path)?));
            Some(format!("{:#}", read.with_context(|| format!("extraFiles of {}: {name}", self.label())).err()?))
        };
        self.profile.extra_files.iter().filter_map(fault).collect()
    }

    /// Anyone may be told what it says, so a persona from elsewhere must not be able to name the workspace's secrets.
    fn extra_file(&self, name: &str) -> Result<PathBuf> {
        let path = Path::new(name.trim());
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(is_inside, "it is not inside the persona's folder");
        ensure!(!path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(PASSPORT_FILE)), "it is a private key");
        let inherited = self.blueprint().filter(|_| !self.folder.join(path).exists());
        Ok(inherited.as_deref().unwrap_or(self).folder.join(path))
    }
}
