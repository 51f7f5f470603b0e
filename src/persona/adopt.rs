//! Imports a persona's folder from outside the workspace.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use postal::key::Passport;
use walkdir::WalkDir;

use super::edit::write_json;
use super::{Additions, PASSPORT_FILE, PROFILE_FILE, Persona, Profile, Registry};

impl Registry {
    /// Copies the folder into the workspace. Returns the persona, and a message for each refused alias.
    pub fn adopt(&self, folder: &Path) -> Result<(Arc<Persona>, Vec<String>)> {
        let _turn = self.take_turn()?;
        let mut profile = Profile::load(&folder.join(PROFILE_FILE), &self.domain).context(PROFILE_FILE)?;
        let passport = Passport::load(&folder.join(PASSPORT_FILE)).context(PASSPORT_FILE)?;
        ensure!(
            passport.public_key() == profile.public_key_base32,
            "{PASSPORT_FILE} is not the key that {PROFILE_FILE} names"
        );
        let (wanted, mut refused) = (std::mem::take(&mut profile.aliases), Vec::new());
        for alias in wanted {
            let added = self.add_to(&mut profile.aliases, &alias, &profile.persona_id);
            refused.extend(added.err().map(|error| format!("an alias of {}: {error}", profile.name())));
        }
        let draft = tempfile::tempdir_in(&self.folder)?;
        for entry in WalkDir::new(folder).follow_links(true) {
            let entry = entry?;
            if entry.file_type().is_file() && entry.path() != folder.join(PASSPORT_FILE) {
                postal::files::write_atomic(
                    &draft.path().join(entry.path().strip_prefix(folder)?),
                    &fs::read(entry.path())?,
                )?;
            }
        }
        passport.save(&draft.path().join(PASSPORT_FILE))?;
        write_json(&draft.path().join(PROFILE_FILE), &Additions::load(&folder.join(PROFILE_FILE))?.with(&profile))?;
        self.put_in_place(draft, &profile.persona_id)?;
        Ok((self.reloaded(&profile.persona_id)?, refused))
    }

    pub(super) fn put_in_place(&self, draft: tempfile::TempDir, id: &str) -> Result<Arc<Persona>> {
        fs::rename(draft.path(), self.folder.join(id))?;
        File::open(&self.folder)?.sync_all()?;
        self.add(id)
    }
}
