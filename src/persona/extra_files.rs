//! A persona's files besides its personality and knowledge: `extraFiles`, procedures, rules and what is public.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{PASSPORT_FILE, PROCEDURES_FOLDER, PUBLIC_FOLDER, Persona, RULES_FILE, files_under};
use crate::model::Document;

impl Persona {
    pub fn extra_files(&self) -> Vec<Document> {
        let document = |name: &String| {
            let text = self.texts.read(&self.extra_file(name).ok()?)?;
            Some(Document { name: name.trim().into(), text: text.to_string() })
        };
        self.profile.extra_files.iter().filter_map(document).collect()
    }

    /// Maps each public file's name to its `public/` folder. Symlinks are skipped, as they could expose
    /// secrets.
    pub(crate) fn public_files(&self) -> BTreeMap<String, PathBuf> {
        let mut files = self.own_and_inherited(PUBLIC_FOLDER);
        files.retain(|name, folder| !folder.join(name).is_symlink());
        files
    }

    /// Returns the name of each procedure file, and its text if that can be read.
    pub(crate) fn procedure_files(&self) -> Vec<(String, Option<Arc<str>>)> {
        let files = self.own_and_inherited(PROCEDURES_FOLDER).into_iter();
        let files = files.filter(|(name, _)| name.to_lowercase().ends_with(".md"));
        files.map(|(name, folder)| (name.clone(), self.texts.read(&folder.join(name)))).collect()
    }

    /// Returns the path of the persona's rules file, or else of its blueprint's.
    pub(crate) fn rules_file(&self) -> Option<PathBuf> {
        let folders = [Some(self.folder.clone()), self.blueprint().map(|blueprint| blueprint.folder.clone())];
        folders.into_iter().flatten().map(|folder| folder.join(RULES_FILE)).find(|file| file.exists())
    }

    fn own_and_inherited(&self, name: &str) -> BTreeMap<String, PathBuf> {
        let folders = self.blueprint().map(|it| it.folder.join(name)).into_iter().chain([self.folder.join(name)]);
        let named =
            |folder: &Path, file: PathBuf| Some((file.strip_prefix(folder).ok()?.to_str()?.into(), folder.into()));
        folders
            .flat_map(|folder| files_under(&folder).into_iter().filter_map(move |file| named(&folder, file)))
            .collect()
    }

    /// Returns an error message for each of `extraFiles` that cannot be put in a prompt.
    pub fn unusable_extra_files(&self) -> Vec<String> {
        let fault = |name: &String| {
            let read = self.extra_file(name).and_then(|path| Ok(postal::files::read_text(&path)?));
            Some(format!("{:#}", read.with_context(|| format!("extraFiles of {}: {name}", self.label())).err()?))
        };
        self.profile.extra_files.iter().filter_map(fault).collect()
    }

    /// Resolves an entry of `extraFiles`. The model may reveal the file to anyone, so an imported persona must not be
    /// able to name the workspace's secrets.
    fn extra_file(&self, name: &str) -> Result<PathBuf> {
        let path = Path::new(name.trim());
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(is_inside, "it is not inside the persona's folder");
        ensure!(!path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(PASSPORT_FILE)), "it is a private key");
        let inherited = self.blueprint().filter(|_| !self.folder.join(path).exists());
        Ok(inherited.as_deref().unwrap_or(self).folder.join(path))
    }
}
