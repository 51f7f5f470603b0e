//! A deployment is a persona that began with its blueprint's personality, and goes on sharing its knowledge and tools.

use std::sync::Arc;

use anyhow::{Result, ensure};
use postal::files::write_atomic;
use serde_json::json;

use super::{Grants, PERSONALITY_FILE, Persona, Profile, Registry};

/// What a deployment has from its blueprint now.
pub(super) struct Inheritance {
    pub blueprint: Arc<Persona>,
    grants: Arc<Grants>,
}

impl Persona {
    /// Its own `tools`, over its blueprint's.
    pub fn grants(&self) -> Arc<Grants> {
        self.inheritance.lock().as_ref().map_or_else(|| self.own_grants.clone(), |inherited| inherited.grants.clone())
    }

    pub fn blueprint(&self) -> Option<Arc<Persona>> {
        self.inheritance.lock().as_ref().map(|inherited| inherited.blueprint.clone())
    }

    /// Without its blueprint's settings it might use a tool that the blueprint forbids.
    pub(super) fn awaits_blueprint(&self) -> bool {
        self.profile.blueprint.is_some() && self.blueprint().is_none()
    }

    pub(super) fn inherit(&self, blueprint: Arc<Persona>) {
        let grants = Arc::new(self.profile.tools.over(&blueprint.profile.tools));
        *self.inheritance.lock() = Some(Inheritance { blueprint, grants });
    }
}

impl Registry {
    pub fn deploy(&self, blueprint: &Persona, name: &str, aliases: &[String]) -> Result<Arc<Persona>> {
        ensure!(blueprint.profile.blueprint.is_none(), "{} is a deployment; deploy its blueprint", blueprint.label());
        self.make(name, aliases, blueprint.additions(), |folder, profile| {
            let Profile {
                persona_id,
                public_key_base32,
                email_local_part,
                email_address,
                created_at,
                display_name,
                aliases,
                ..
            } = profile;
            write_atomic(&folder.join(PERSONALITY_FILE), blueprint.personality_as(name).as_bytes())?;
            // Limits on folders are inherited as they are at any time, like the folders. A client id names one inbox.
            let mut unknown = blueprint.profile.unknown.clone();
            unknown.retain(|key, _| key != "knowledgeAccess" && key != "inbox");
            Ok(Profile {
                unknown,
                persona_id,
                public_key_base32,
                email_local_part,
                email_address,
                created_at,
                display_name,
                aliases,
                blueprint: Some(blueprint.id().into()),
                tools: Grants::default(),
                channels: Default::default(),
                ..blueprint.profile.clone()
            })
        })
    }

    /// Oldest first.
    pub fn deployments_of(&self, blueprint: &Persona) -> Vec<Arc<Persona>> {
        self.all().into_iter().filter(|persona| persona.profile.blueprint.as_deref() == Some(blueprint.id())).collect()
    }

    /// Gives each deployment that has no personality its blueprint's. What it has set itself stays.
    pub fn seed_deployments(&self) -> Result<()> {
        for persona in self.all() {
            let file = persona.folder.join(PERSONALITY_FILE);
            let Some(blueprint) = persona.blueprint().filter(|_| !file.exists()) else { continue };
            let (mut seed, own) = (blueprint.profile.clone(), persona.profile.clone());
            seed.traits.extend(own.traits);
            seed.style.extend(own.style);
            seed.channel_personas.extend(own.channel_personas);
            let keys = [
                ("traits", json!(seed.traits)),
                ("style", json!(seed.style)),
                ("channelPersonas", json!(seed.channel_personas)),
            ];
            self.set_keys(&persona, keys)?;
            write_atomic(&file, blueprint.personality_as(persona.profile.name()).as_bytes())?;
        }
        Ok(())
    }
}
