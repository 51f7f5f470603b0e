//! Resolves addresses to people. It only reads: a new sender's identity is created when their message is accepted.

use super::{Standing, guidance};
use crate::envelope::{Contact, Envelope, Route, Speaker, Trust};
use crate::gateway::Gateway;
use crate::persona::{MemorySharing, Persona};
use crate::store::identities::{Basis, Identity, Known, operator_contact};
use crate::store::{self, Audience, Member, Role};

/// An address with its identity and role.
struct Person {
    contact: Contact,
    identity: Option<Identity>,
    role: Role,
}

/// A speaker's standing, and who pays for their run.
pub(crate) struct Settled {
    pub standing: Standing,
    /// Whose token budget the run draws on: the speaker's, or that of the person for whom they write.
    pub payer: Speaker,
}

pub async fn resolve(gateway: &Gateway, persona: &Persona, envelope: &Envelope) -> store::Result<Standing> {
    Ok(weigh(gateway, persona, envelope).await?.0)
}

/// Works like [`resolve`], and also lowers the trust of a sender who writes for somebody else, since the proof covers
/// only the sender.
pub(crate) async fn settle(gateway: &Gateway, persona: &Persona, envelope: &mut Envelope) -> store::Result<Settled> {
    let (standing, written_for) = weigh(gateway, persona, envelope).await?;
    let speaker = &mut envelope.message.speaker;
    let Some(contact) = written_for else { return Ok(Settled { standing, payer: speaker.clone() }) };
    speaker.trust = speaker.trust.min(Trust::Signed);
    Ok(Settled { standing, payer: Speaker { contact, trust: Trust::Unproven, ..speaker.clone() } })
}

/// Returns the speaker's standing and, if they write for somebody else, that person's address.
async fn weigh(
    gateway: &Gateway,
    persona: &Persona,
    envelope: &Envelope,
) -> store::Result<(Standing, Option<Contact>)> {
    let speaker = &envelope.message.speaker;
    let contact = if speaker.trust == Trust::Operator { operator_contact() } else { speaker.contact.clone() };
    let readers = envelope.readers().into_iter().filter(|reader| *reader != speaker.contact);
    let mut people = look_up(gateway, readers.chain([contact]).collect()).await?;
    let Some(person) = people.pop() else { unreachable!("the speaker was looked up last") };
    let written_for = written_for(gateway, envelope, &person).await?;
    let role = match person.role {
        role if speaker.trust >= Trust::Proven && written_for.is_none() || role == Role::Blocked => role,
        _ => Role::Stranger,
    };
    // The words of a form's visitor must not be remembered under the form's identity.
    let identity = person.identity.as_ref().filter(|_| written_for.is_none());
    let id = identity.map(|identity| identity.id);
    let mut members = Vec::new();
    for reader in people.iter().filter(|reader| reader.role != Role::Admin) {
        join(gateway, &mut members, reader).await?;
    }
    let shared = persona.profile.memory_sharing == Some(MemorySharing::Shared);
    let in_private = shared || members.iter().all(|member| member.identity == id);
    let has_pending_link = role == Role::Unknown && gateway.hub.has_pending_link(&person.contact).await?;
    let guidance = identity.filter(|_| in_private).map(|known| guidance::speaker(known, role, has_pending_link));
    // Unproven mail in an admin's name narrows the audience like anyone else's. In a group chat, the group's contact
    // already represents the speaker.
    if role != Role::Admin && !envelope.message.parties.iter().any(Contact::is_group) {
        join(gateway, &mut members, &person).await?;
    }
    let audience = if shared || members.is_empty() && role == Role::Admin {
        gateway.hub.admins()
    } else {
        Audience::among(members)
    };
    Ok((Standing { role, identity: id, audience, guidance: guidance.unwrap_or_default() }, written_for))
}

/// Returns the person for whom the sender writes, if any. A contact form puts that person's address in Reply-To.
async fn written_for(gateway: &Gateway, envelope: &Envelope, sender: &Person) -> store::Result<Option<Contact>> {
    let message = &envelope.message;
    let Some(Route::Mail(route)) = envelope.route.as_ref().filter(|_| message.speaker.trust != Trust::Operator) else {
        return Ok(None);
    };
    let own = sender.identity.iter().flat_map(Identity::contacts).chain([sender.contact.clone()]).collect::<Vec<_>>();
    let (named, to) = (message.reply_to(), route.to.iter().map(|to| Contact::email(&to.address)).collect::<Vec<_>>());
    Ok(match named.iter().find(|named| !own.contains(named)) {
        Some(other) => Some(other.clone()),
        // A follow-up has no Reply-To header, but it has the reply route of the original message.
        None if !to.iter().any(|to| own.contains(to)) => to.into_iter().next(),
        // A visitor can type the form's own address too.
        None if !named.is_empty() && gateway.hub.looks_like_form(&sender.contact).await? => named.into_iter().next(),
        None => None,
    })
}

pub(crate) async fn roles_of_other_readers(gateway: &Gateway, envelope: &Envelope) -> store::Result<Vec<Role>> {
    let others = envelope.readers().into_iter().filter(|reader| *reader != envelope.message.speaker.contact);
    Ok(look_up(gateway, others.collect()).await?.into_iter().map(|person| person.role).collect())
}

pub(crate) async fn role_of(gateway: &Gateway, contact: Contact) -> store::Result<Role> {
    Ok(look_up(gateway, vec![contact]).await?.pop().map_or(Role::Unknown, |person| person.role))
}

/// Returns an audience of this identity alone. Even for an admin, it is limited to their own data.
pub fn audience_of(identity: &Identity) -> Audience {
    Audience::among(vec![member(identity)])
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

async fn join(
    gateway: &Gateway,
    members: &mut Vec<Member>,
    Person { contact, identity, .. }: &Person,
) -> store::Result<()> {
    let mut new = identity.as_ref().map_or(Member { identity: None, contacts: Vec::new() }, member);
    // An address linked to a form by a code must not see the visitors' mail, unless the operator has allowed it.
    if let Some(linked) = identity.as_ref().filter(|it| it.channels.iter().any(|binding| binding.basis == Basis::Code))
    {
        let forms = gateway.hub.forms_of(linked.id).await?;
        new.contacts.retain(|own| own == contact || !forms.contains(own));
    }
    if !new.contacts.contains(contact) {
        new.contacts.push(contact.clone());
    }
    if !members.contains(&new) {
        members.push(new);
    }
    Ok(())
}

fn member(identity: &Identity) -> Member {
    Member { identity: Some(identity.id), contacts: identity.contacts() }
}
