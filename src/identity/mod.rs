//! Who is speaking, and who will read the answer.

use crate::envelope::{Contact, Envelope, Trust};
use crate::gateway::Gateway;
use crate::persona::{MemorySharing, Persona};
use crate::store::{self, Audience, IdentityId, Member, Role};

/// Where a speaker stands with a persona, for one run.
pub struct Standing {
    /// The role that counts in this run: a stranger's, unless the speaker is proven.
    pub role: Role,
    /// Whom what the speaker says is remembered for.
    pub identity: Option<IdentityId>,
    pub audience: Audience,
}

impl Standing {
    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }
}

pub async fn resolve(gateway: &Gateway, persona: &Persona, envelope: &Envelope) -> store::Result<Standing> {
    let speaker = &envelope.message.speaker;
    let is_owner =
        |contact: &Contact| gateway.config.owner.as_ref().is_some_and(|owner| Contact::email(owner) == *contact);
    let admin = speaker.trust == Trust::Operator || speaker.trust == Trust::Proven && is_owner(&speaker.contact);
    let role = if admin { Role::Admin } else { Role::Stranger };
    if persona.profile.memory_sharing == Some(MemorySharing::Shared) {
        return Ok(Standing { role, identity: None, audience: Audience::admins() });
    }
    let mut contacts = envelope.readers();
    contacts.retain(|contact| !is_owner(contact) && *contact != speaker.contact);
    contacts.extend((!admin).then(|| speaker.contact.clone()));
    let members = contacts.into_iter().map(|contact| Member { identity: None, contacts: vec![contact] }).collect();
    Ok(Standing { role, identity: None, audience: Audience::of(members) })
}
