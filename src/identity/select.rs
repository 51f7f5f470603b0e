//! Finds the identity or address that a command-line argument refers to.

use anyhow::{Context, Result, ensure};

use super::{mirror_files, resolver};
use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::store::identities::Identity;

/// Parses `CHANNEL:ADDRESS` or a bare mail address. Groups are refused.
pub fn parse_contact(text: &str) -> Result<Contact> {
    let contact: Contact = text.parse()?;
    ensure!(!contact.is_group(), "{contact} is a group; give a numeric user id");
    Ok(contact)
}

/// Works like [`select`], for export and erasure. It also finds a sender whose mail was set aside without an identity.
pub(crate) async fn select_writer(gateway: &Gateway, selector: &str) -> Result<Identity> {
    if let Some(contact) = parse_contact(selector).ok().filter(|contact| gateway.persona_at(contact).is_none()) {
        gateway.hub.adopt(contact).await?;
    }
    select(gateway, selector).await
}

/// Finds an identity by id, address or name, or by a persona's id or alias.
pub async fn select(gateway: &Gateway, selector: &str) -> Result<Identity> {
    mirror_files(gateway).await?;
    let (hub, selector) = (&gateway.hub, selector.trim());
    let mut found = if let Some(persona) = gateway.personas.get(selector) {
        Vec::from_iter(hub.identity_of_agent(persona.id()).await?)
    } else if let Ok(id) = selector.parse() {
        Vec::from_iter(hub.identity(id).await?)
    } else if let Ok(contact) = parse_contact(selector) {
        hub.identities_at(vec![resolver::known(gateway, contact)]).await?.into_iter().flatten().collect()
    } else {
        let mut named = hub.identities_named(selector).await?;
        let persona = gateway.personas.address_for(selector).and_then(|alias| gateway.personas.at(&alias));
        if let Some(persona) = persona {
            named.retain(|identity| identity.agent_id.as_deref() != Some(persona.id()));
            named.extend(hub.identity_of_agent(persona.id()).await?);
        }
        named
    };
    let labels: Vec<_> = found.iter().map(Identity::label).collect();
    ensure!(found.len() < 2, "{selector:?} could be any of: {}; give the id", labels.join(", "));
    found.pop().with_context(|| format!("no identity matches {selector:?}; `protege identity list` shows them"))
}
