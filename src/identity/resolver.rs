//! From addresses to people. It only reads: a newcomer got their identity when their message was accepted.

use super::{Standing, guidance};
use crate::envelope::{Contact, Envelope, Trust};
use crate::gateway::Gateway;
use crate::persona::{MemorySharing, Persona};
use crate::store::identities::{Identity, Known, operator_contact};
use crate::store::{self, Audience, Member, Role};

/// An address, and whom it reaches.
struct Person {
    contact: Contact,
    identity: Option<Identity>,
    role: Role,
}

pub async fn resolve(gateway: &Gateway, persona: &Persona, envelope: &Envelope) -> store::Result<Standing> {
    let speaker = &envelope.message.speaker;
    let contact = if speaker.trust == Trust::Operator { operator_contact() } else { speaker.contact.clone() };
    let readers = envelope.readers().into_iter().filter(|reader| *reader != speaker.contact);
    let mut people = look_up(gateway, readers.chain([contact]).collect()).await?;
    let Some(person) = people.pop() else { unreachable!("the speaker was looked up last") };
    let role = match person.role {
        role if speaker.trust >= Trust::Proven || role == Role::Blocked => role,
        _ => Role::Stranger,
    };
    let id = person.identity.as_ref().map(|identity| identity.id);
    let mut members = members(people);
    let shared = persona.profile.memory_sharing == Some(MemorySharing::Shared);
    let in_private = shared || members.iter().all(|member| member.identity == id);
    let guidance = person.identity.as_ref().filter(|_| in_private).map(|known| guidance::speaker(known, role));
    // Mail in an admin's name that is not proven narrows the audience like anyone's. In a group, the group stands for
    // its members.
    if role != Role::Admin && !envelope.message.parties.iter().any(Contact::is_group) {
        join(&mut members, person);
    }
    let audience = if shared { Audience::admins() } else { Audience::of(members) };
    Ok(Standing { role, identity: id, audience, guidance: guidance.unwrap_or_default() })
}

/// This identity alone, as a member even if it is an admin: what is theirs, not all that they may read.
pub fn audience_of(identity: &Identity) -> Audience {
    Audience::of(vec![member(identity)])
}

pub(crate) fn known(gateway: &Gateway, contact: Contact) -> Known {
    Known { agent: gateway.persona_at(&contact).map(|persona| persona.id().into()), contact }
}

async fn look_up(gateway: &Gateway, contacts: Vec<Contact>) -> store::Result<Vec<Person>> {
    let wanted = contacts.iter().map(|contact| known(gateway, contact.clone())).collect();
    let owner = gateway.config.owner_contact.clone();
    let person = |(contact, identity): (Contact, Option<Identity>)| {
        let role = match &identity {
            _ if contact == operator_contact() || Some(&contact) == owner.as_ref() => Role::Admin,
            Some(identity) => identity.role,
            None => Role::Unknown,
        };
        Person { contact, identity, role }
    };
    Ok(contacts.into_iter().zip(gateway.hub.identities_at(wanted).await?).map(person).collect())
}

fn members(readers: Vec<Person>) -> Vec<Member> {
    let mut members = Vec::new();
    readers.into_iter().filter(|reader| reader.role != Role::Admin).for_each(|reader| join(&mut members, reader));
    members
}

fn join(members: &mut Vec<Member>, Person { contact, identity, .. }: Person) {
    let mut new = identity.as_ref().map_or(Member { identity: None, contacts: Vec::new() }, member);
    if !new.contacts.contains(&contact) {
        new.contacts.push(contact);
    }
    if !members.contains(&new) {
        members.push(new);
    }
}

fn member(identity: &Identity) -> Member {
    Member { identity: Some(identity.id), contacts: identity.contacts() }
}
