//! Selecting, showing and changing a persona.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::gateway::Gateway;
use crate::persona::{Approval, Persona};
use crate::store::identities::{Style, Traits};

/// Returns the persona that `selector` names, or without a selector, the workspace's only persona.
pub fn chosen(gateway: &Gateway, selector: Option<&str>) -> Result<Arc<Persona>> {
    match (selector, gateway.personas.all().as_slice()) {
        (Some(selector), _) => gateway.personas.select(selector),
        (None, [only]) => Ok(only.clone()),
        (None, []) => bail!("there is no persona yet; `protege init` makes one"),
        _ => bail!("say which persona with --persona; `protege persona list` shows them"),
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PersonaView {
    pub id: String,
    name: String,
    /// The one that it writes from.
    address: String,
    aliases: Vec<String>,
    /// The persona that it is a deployment of.
    blueprint: Option<String>,
    personality: String,
    #[schema(value_type = BTreeMap<String, f64>)]
    traits: Traits,
    #[schema(value_type = BTreeMap<String, f64>)]
    style: Style,
    channel_personas: BTreeMap<String, String>,
    approval: Option<Approval>,
    pub created_at: String,
}

impl From<&Persona> for PersonaView {
    fn from(persona: &Persona) -> Self {
        let profile = persona.profile.clone();
        Self {
            id: persona.id().into(),
            name: profile.name().into(),
            address: persona.sender().to_string(),
            aliases: profile.aliases,
            blueprint: profile.blueprint,
            personality: persona.personality().to_string(),
            traits: profile.traits,
            style: profile.style,
            channel_personas: profile.channel_personas,
            approval: profile.approval,
            created_at: profile.created_at,
        }
    }
}

/// What is left out stays as it is. Models, tools and channels name secrets, so they are changed in the files.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PersonaChange {
    pub name: Option<String>,
    pub aliases: Option<Vec<String>>,
    pub personality: Option<String>,
    #[schema(value_type = Option<BTreeMap<String, f64>>)]
    pub traits: Option<Traits>,
    #[schema(value_type = Option<BTreeMap<String, f64>>)]
    pub style: Option<Style>,
    pub channel_personas: Option<BTreeMap<String, String>>,
    pub approval: Option<Approval>,
}

pub fn change(gateway: &Gateway, persona: &Persona, change: PersonaChange) -> Result<Arc<Persona>> {
    let PersonaChange { name, aliases, personality, traits, style, channel_personas, approval } = change;
    let is_name = |name: &String| !name.trim().is_empty() && !name.contains(char::is_control);
    ensure!(name.as_ref().is_none_or(is_name), "a persona needs a name, on one line");
    if let Some(aliases) = aliases {
        gateway.personas.set_aliases(persona, &aliases)?;
    }
    let renamed =
        name.as_ref().map(|name| persona.personality_as(name)).filter(|text| **text != *persona.personality());
    if let Some(text) = personality.or(renamed) {
        postal::files::write_atomic(&persona.personality_file(), text.as_bytes())?;
    }
    let keys = [
        ("displayName", json!(name)),
        ("traits", json!(traits)),
        ("style", json!(style)),
        ("channelPersonas", json!(channel_personas)),
        ("approval", json!(approval)),
    ];
    for key in keys.into_iter().filter(|(_, value)| !value.is_null()) {
        gateway.personas.set_keys(persona, [key])?;
    }
    gateway.personas.select(persona.id())
}
