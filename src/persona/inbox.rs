//! A persona as an inbox: what a program has noted about it, and making one quickly among thousands.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Additions, Persona, Registry};

/// The `inbox` object of `persona.json`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct InboxNotes {
    /// The program's own name for it. Making an inbox with this name again gives this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
    /// It sends nothing, and mail for it waits at its senders.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is taken")]
pub(crate) struct AddressTaken(pub String);

impl Registry {
    /// Makes a persona without a model. Also says whether it is new, or was found by its client id.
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
    /// The address that names it as an inbox. Unlike [`Self::address`], it does not depend on the relay's verdict.
    pub(crate) fn inbox_id(&self) -> String {
        self.aliases.first().unwrap_or(&self.profile.email_address).to_string()
    }
}
