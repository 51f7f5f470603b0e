//! A deployment is a persona that starts with its blueprint's personality, and shares its knowledge and
//! tools.

use std::sync::Arc;

use anyhow::{Result, ensure};
use postal::files::write_atomic;
use serde_json::json;

use super::{Grants, PERSONALITY_FILE, Persona, Profile, Registry};

/// What a deployment currently inherits from its blueprint.
pub(super) struct Inheritance {
    pub blueprint: Arc<Persona>,
    grants: Arc<Grants>,
}

impl Persona {
    /// Returns the persona's `tools` settings, merged over those of its blueprint.
    pub fn grants(&self) -> Arc<Grants> {
        self.inheritance.lock().as_ref().map_or_else(|| self.own_grants.clone(), |inherited| inherited.grants.clone())
    }

    pub fn blueprint(&self) -> Option<Arc<Persona>> {
        self.inheritance.lock().as_ref().map(|inherited| inherited.blueprint.clone())
    }

    /// Returns whether the blueprint is missing. The persona must not run then, or it might use a forbidden tool.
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
            // `knowledgeAccess` is inherited live, so it is not copied. `inbox` holds a unique client id.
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

    /// Returns the blueprint's deployments, oldest first.
    pub fn deployments_of(&self, blueprint: &Persona) -> Vec<Arc<Persona>> {
        self.all().into_iter().filter(|persona| persona.profile.blueprint.as_deref() == Some(blueprint.id())).collect()
    }

    /// Copies the blueprint's personality to each deployment that has none. The deployment's own settings are kept.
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
