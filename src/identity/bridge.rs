//! Syncs the identities of the personas and of the owner with the workspace's files. The files always win.

use serde_json::{Map, json};

use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::persona::Persona;
use crate::store::{self, identities::Agent};

pub async fn mirror_files(gateway: &Gateway) -> store::Result<()> {
    let mut agents = Vec::new();
    for persona in gateway.personas.all() {
        agents.push(agent(gateway, &persona));
        // Each persona costs a disk access, so yield to the other tasks on this thread.
        tokio::task::consume_budget().await;
    }
    let owner = gateway.config.owner_contact.clone().filter(|owner| gateway.persona_at(owner).is_none());
    // A persona whose file is broken is missing from the list, and must not be taken for a deleted one.
    gateway.hub.mirror(owner, agents, gateway.personas.problems().is_empty()).await
}

fn agent(gateway: &Gateway, persona: &Persona) -> Agent {
    let profile = &persona.profile;
    let addresses = persona.aliases.iter().chain([&profile.email_address]);
    // If two personas list the same alias, only the persona that the alias routes to gets it.
    let held = addresses.filter(|address| gateway.personas.reaches(address, persona));
    Agent {
        persona: persona.id().into(),
        name: profile.name().into(),
        traits: profile.traits.clone(),
        style: profile.style.clone(),
        attributes: Map::from_iter([
            ("personality".into(), json!(persona.personality())),
            ("channelPersonas".into(), json!(profile.channel_personas)),
        ]),
        contacts: held.map(Contact::email).collect(),
    }
}
