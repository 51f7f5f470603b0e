//! `persona.json`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Result, ensure};
use chrono::{SecondsFormat, Utc};
use postal::address::Address;
use postal::key::PublicKey;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Grants;
use crate::config::Channel;
use crate::model;
use crate::store::identities::{Style, Traits};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    pub persona_id: String,
    pub public_key_base32: PublicKey,
    pub email_local_part: String,
    pub email_address: Address,
    pub created_at: String,
    #[serde(default)]
    pub display_name: String,
    #[serde(default)]
    pub aliases: Vec<String>,
    /// The id of the persona that this one is a deployment of.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "postal::settings::keyword")]
    pub blueprint: Option<String>,
    /// The persona's bots and mailboxes, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub channels: BTreeMap<String, Channel>,
    /// Replaces the workspace's model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<model::Settings>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "postal::settings::keyword")]
    pub memory_sharing: Option<MemorySharing>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub traits: Traits,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub style: Style,
    /// Further instructions by incoming channel.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub channel_personas: BTreeMap<String, String>,
    /// Additional files from the persona's folder that go into every prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra_files: Vec<String>,
    /// Which replies need approval. By default, only the embedded model's replies to the outside do.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "postal::settings::keyword")]
    pub approval: Option<Approval>,
    /// Colleagues whom a thread can be handed to, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hand_off: BTreeMap<String, Address>,
    /// Replaces `limits.persona_tokens_per_day`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens_per_day: Option<NonZeroU32>,
    #[serde(default, skip_serializing_if = "Grants::is_empty")]
    pub tools: Grants,
    /// Unknown keys are preserved. `doctor` reports them, because they are most likely typing errors.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemorySharing {
    Private,
    /// A household or a single user: anyone may be told anything.
    Shared,
}

/// Whose replies wait for the owner.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    None,
    Strangers,
    All,
}

impl Profile {
    pub fn new(key: PublicKey, name: &str, domain: &str) -> Result<Self> {
        Ok(serde_json::from_value(serde_json::json!({
            "personaId": key.persona_id(),
            "publicKeyBase32": key,
            "emailLocalPart": key,
            "emailAddress": format!("{key}@{domain}"),
            "createdAt": Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true),
            "displayName": name,
        }))?)
    }

    /// Reads and checks the file. The key address is rebuilt from `domain`, because `mail_domain` may have changed.
    pub fn load(path: &Path, domain: &str) -> Result<Self> {
        let mut profile: Self = serde_json::from_str(&postal::files::read_text(path)?)?;
        let id = profile.public_key_base32.persona_id();
        ensure!(profile.persona_id.trim().eq_ignore_ascii_case(&id), "personaId must be {id}, as its key gives");
        ensure!(path.parent().is_some_and(|folder| folder.ends_with(&id)), "its folder must be named {id}");
        profile.persona_id = id;
        profile.email_local_part = profile.public_key_base32.to_string();
        profile.email_address = format!("{}@{domain}", profile.email_local_part).parse()?;
        Ok(profile)
    }

    pub fn name(&self) -> &str {
        if self.display_name.trim().is_empty() { "Assistant" } else { self.display_name.trim() }
    }

    pub fn channel_persona(&self, channel: &str) -> Option<&str> {
        let overlay = self.channel_personas.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case(channel));
        overlay.map(|(_, text)| text.as_str())
    }
}
