//! Who is speaking, and who will read the answer.

use crate::envelope::{Contact, Envelope, Trust};
use crate::gateway::Gateway;
use crate::persona::{MemorySharing, Persona};
use crate::store::{self, Audience, Member};

/// Where a speaker stands with a persona, for one run.
pub struct Standing {
    pub admin: bool,
    pub audience: Audience,
}

pub async fn resolve(gateway: &Gateway, persona: &Persona, envelope: &Envelope) -> store::Result<Standing> {
    let speaker = &envelope.message.speaker;
    let is_owner =
        |contact: &Contact| gateway.config.owner.as_ref().is_some_and(|owner| Contact::email(owner) == *contact);
    let admin = speaker.trust == Trust::Operator || speaker.trust == Trust::Proven && is_owner(&speaker.contact);
    if persona.profile.memory_sharing == Some(MemorySharing::Shared) {
        return Ok(Standing { admin, audience: Audience::admins() });
    }
    let mut contacts = envelope.readers();
    contacts.retain(|contact| !is_owner(contact) && *contact != speaker.contact);
    contacts.extend((!admin).then(|| speaker.contact.clone()));
    let members = contacts.into_iter().map(|contact| Member { contacts: vec![contact] }).collect();
    Ok(Standing { admin, audience: Audience::of(members) })
}
