//! Creating, changing and deleting personas. Each step is atomic, since a gateway may be reading.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use postal::address::Address;
use postal::files::{read_text, write_atomic};
use postal::key::Passport;
use serde::Serialize;
use serde_json::{Map, Value};

use super::templates::{SUPPORT, Template};
use super::turn::Turn;
use super::{
    Additions, KNOWLEDGE_FOLDER, PASSPORT_FILE, PERSONALITY_FILE, PROFILE_FILE, Persona, Profile,
    RESPONSIBILITIES_FOLDER, Registry, alias,
};

impl Registry {
    pub fn create(&self, name: &str, aliases: &[String], template: &Template) -> Result<Arc<Persona>> {
        let mut additions = Additions::default();
        [additions.answer_together, additions.checks.are_on] = [template.name == SUPPORT.name; 2];
        self.make(name, aliases, &additions, |folder, profile| {
            let personality = template.personality.replace("{name}", profile.name());
            write_atomic(&folder.join(PERSONALITY_FILE), personality.as_bytes())?;
            write_atomic(&folder.join(KNOWLEDGE_FOLDER).join("CONTENT.md"), template.knowledge.as_bytes())?;
            for (file, text) in template.responsibilities {
                write_atomic(&folder.join(RESPONSIBILITIES_FOLDER).join(file), text.as_bytes())?;
            }
            for (file, text) in super::templates::further_files(template) {
                write_atomic(&folder.join(file), text.as_bytes())?;
            }
            Ok(profile)
        })
    }

    /// Creates a persona. `fill` writes the files in its folder and completes its profile.
    pub(super) fn make(
        &self,
        name: &str,
        aliases: &[String],
        additions: &Additions,
        fill: impl FnOnce(&Path, Profile) -> Result<Profile>,
    ) -> Result<Arc<Persona>> {
        let turn = self.take_turn()?;
        let persona = self.make_in(&turn, name, aliases, additions, fill)?;
        // Reloading links a deployment to its blueprint.
        self.reloaded(persona.id())
    }

    pub(super) fn make_in(
        &self,
        _: &Turn,
        name: &str,
        aliases: &[String],
        additions: &Additions,
        fill: impl FnOnce(&Path, Profile) -> Result<Profile>,
    ) -> Result<Arc<Persona>> {
        let name = name.trim();
        ensure!(!name.is_empty() && !name.contains(char::is_control), "a persona needs a name, on one line");
        let passport = Passport::generate();
        let mut profile = Profile::new(passport.public_key(), name, &self.domain)?;
        for alias in aliases {
            self.add_to(&mut profile.aliases, alias, &profile.persona_id)?;
        }
        let draft = tempfile::tempdir_in(&self.folder)?;
        passport.save(&draft.path().join(PASSPORT_FILE))?;
        fs::create_dir(draft.path().join(KNOWLEDGE_FOLDER))?;
        fs::create_dir(draft.path().join(RESPONSIBILITIES_FOLDER))?;
        let profile = fill(draft.path(), profile)?;
        write_json(&draft.path().join(PROFILE_FILE), &additions.with(&profile))?;
        self.put_in_place(draft, &profile.persona_id)
    }

    /// Removes the persona's key and files. Its history and memories stay in `memory/`.
    pub fn delete(&self, persona: &Persona) -> Result<()> {
        let _turn = self.take_turn()?;
        let deployments: Vec<_> = self.deployments_of(persona).iter().map(|deployment| deployment.label()).collect();
        ensure!(
            deployments.is_empty(),
            "{} is the blueprint of {}; delete those first",
            persona.label(),
            deployments.join(", ")
        );
        let bin = tempfile::tempdir_in(&self.folder)?;
        fs::rename(&persona.folder, bin.path().join(persona.id()))?;
        bin.close()?;
        self.refresh();
        Ok(())
    }

    pub fn add_alias(&self, persona: &Persona, alias: &str) -> Result<Arc<Persona>> {
        self.change_aliases(persona, |aliases| self.add_to(aliases, alias, persona.id()))
    }

    pub fn set_aliases(&self, persona: &Persona, wanted: &[String]) -> Result<Arc<Persona>> {
        self.change_aliases(persona, |aliases| {
            aliases.clear();
            wanted.iter().try_for_each(|alias| self.add_to(aliases, alias, persona.id()))
        })
    }

    pub fn remove_alias(&self, persona: &Persona, alias: &str) -> Result<Arc<Persona>> {
        let address = alias::parse(alias, &self.domain)?;
        self.change_aliases(persona, |aliases| {
            let before = aliases.len();
            aliases.retain(|listed| !self.stands_for(listed, &address));
            ensure!(aliases.len() < before, "{} has no alias {address}", persona.label());
            Ok(())
        })
    }

    fn change_aliases(
        &self,
        persona: &Persona,
        change: impl FnOnce(&mut Vec<String>) -> Result<()>,
    ) -> Result<Arc<Persona>> {
        let _turn = self.take_turn()?;
        let path = persona.folder.join(PROFILE_FILE);
        let mut aliases = Profile::load(&path, &self.domain)?.aliases;
        change(&mut aliases)?;
        self.rewrite(persona, [("aliases", aliases.into())])
    }

    pub fn set_keys<const N: usize>(&self, persona: &Persona, keys: [(&str, Value); N]) -> Result<Arc<Persona>> {
        let _turn = self.take_turn()?;
        self.rewrite(persona, keys)
    }

    /// Sets `keys` in `persona.json`, where null removes a key. The other keys keep their values and order.
    pub(super) fn rewrite<const N: usize>(&self, persona: &Persona, keys: [(&str, Value); N]) -> Result<Arc<Persona>> {
        let path = persona.folder.join(PROFILE_FILE);
        let mut file: Map<String, Value> = serde_json::from_str(&read_text(&path)?)?;
        for (key, value) in keys {
            match value {
                Value::Null => file.shift_remove(key),
                value => file.insert(key.into(), value),
            };
        }
        write_json(&path, &file)?;
        self.reloaded(persona.id())
    }

    pub(super) fn add_to(&self, aliases: &mut Vec<String>, alias: &str, persona: &str) -> Result<()> {
        let address = alias::parse(alias, &self.domain)?;
        ensure!(
            self.serves(address.domain()),
            "alias {address} is not at mail_domain, which is {}, or in other_domains",
            self.domain
        );
        let held = |address: Address| Some((self.at(&address).filter(|holder| holder.id() != persona)?, address));
        if let Some((holder, address)) = self.addresses_of(alias)?.into_iter().find_map(held) {
            let claimant = self.get(persona).map_or("the new persona".into(), |claimant| claimant.label());
            bail!("alias {address} belongs to {}, so {claimant} cannot have it", holder.label());
        }
        if !aliases.iter().any(|listed| self.stands_for(listed, &address)) {
            aliases.push(alias.trim().to_lowercase());
        }
        Ok(())
    }

    fn stands_for(&self, alias: &str, address: &Address) -> bool {
        alias::parse(alias, &self.domain).is_ok_and(|parsed| parsed == *address)
    }

    pub(super) fn reloaded(&self, id: &str) -> Result<Arc<Persona>> {
        self.refresh();
        self.get(id).context("the persona's files cannot be read back")
    }
}

pub(super) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    Ok(write_atomic(path, format!("{}\n", serde_json::to_string_pretty(value)?).as_bytes())?)
}
