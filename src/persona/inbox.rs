//! Personas that serve as inboxes for other programs. Creating one stays fast even among thousands.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Additions, Persona, Registry};

/// The `inbox` object of `persona.json`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct InboxNotes {
    /// The program's idempotency key. Creating an inbox with the same key again returns this inbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
    /// A paused inbox sends nothing, and defers incoming mail so that the senders retry.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is taken")]
pub(crate) struct AddressTaken(pub String);

impl Registry {
    /// Creates a persona without a model. The flag is false if an existing inbox was found by its client id instead.
    pub(crate) fn create_inbox(&self, name: &str, alias: &str, notes: InboxNotes) -> Result<(Arc<Persona>, bool)> {
        let turn = self.take_turn_quickly()?;
        let is_same =
            |persona: &Persona| notes.client_id.is_some() && persona.additions.inbox.client_id == notes.client_id;
        if let Some(existing) = self.any(is_same) {
            return Ok((existing, false));
        }
        for address in self.addresses_of(alias)? {
            anyhow::ensure!(self.at(&address).is_none(), AddressTaken(address.to_string()));
        }
        let persona = self.make_in(&turn, name, &[alias.into()], &Additions::default(), |_, mut profile| {
            profile.unknown.extend([("model".into(), json!({"provider": "none"})), ("inbox".into(), json!(notes))]);
            Ok(profile)
        })?;
        Ok((persona, true))
    }
}

impl Persona {
    /// Returns the address that identifies the inbox. Unlike [`Self::address`], it ignores the relay's refusals.
    pub(crate) fn inbox_id(&self) -> String {
        self.aliases.first().unwrap_or(&self.profile.email_address).to_string()
    }
}
