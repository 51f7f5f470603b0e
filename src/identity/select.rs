//! Finding the identity or address that someone means on the command line.

use anyhow::{Context, Result, bail, ensure};

use super::{mirror_files, resolver};
use crate::envelope::{Contact, EMAIL};
use crate::gateway::Gateway;
use crate::store::identities::Identity;

/// `CHANNEL:ADDRESS`, or a bare mail address.
pub fn parse_contact(text: &str) -> Result<Contact> {
    let (channel, address) = text.split_once(':').unwrap_or((EMAIL, text));
    let (channel, address) = (channel.trim().to_lowercase(), address.trim());
    match channel.as_str() {
        EMAIL | "mailto" => {
            Ok(Contact::email(&address.parse().ok().with_context(|| format!("{address:?} is not a mail address"))?))
        }
        "telegram" | "discord" => {
            let id: u64 =
                address.parse().with_context(|| format!("{channel} needs the numeric user id, not a name"))?;
            Ok(Contact::new(&channel, &id.to_string()))
        }
        "api" => {
            ensure!(!address.is_empty() && !address.contains(char::is_control), "api needs a name, on one line");
            Ok(Contact::new(&channel, address))
        }
        _ => bail!("{channel:?} is none of the channels email, telegram, discord and api"),
    }
}

/// By id, address or name, or by a persona's id or alias.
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
