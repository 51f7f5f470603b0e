//! Keeps each persona's identity, and the owner's, in step with the files. The files always win.

use serde_json::{Map, json};

use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::persona::Persona;
use crate::store::{self, identities::Agent};

pub async fn mirror_files(gateway: &Gateway) -> store::Result<()> {
    let mut agents = Vec::new();
    for persona in gateway.personas.all() {
        agents.push(agent(gateway, &persona));
        // Each costs a look at the disk, and other tasks share this thread.
        tokio::task::consume_budget().await;
    }
    let owner = gateway.config.owner_contact.clone().filter(|owner| gateway.persona_at(owner).is_none());
    // A persona whose file is broken has not been deleted.
    gateway.hub.mirror(owner, agents, gateway.personas.problems().is_empty()).await
}

fn agent(gateway: &Gateway, persona: &Persona) -> Agent {
    let profile = &persona.profile;
    let addresses = persona.aliases.iter().chain([&profile.email_address]);
    // Of two personas that list one alias, only one has it.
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
