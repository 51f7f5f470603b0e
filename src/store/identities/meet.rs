//! Creates or links a new sender's identity. It shares the transaction that accepts the message, to save a commit.

use postal::address::Address;
use rusqlite::{Connection, Result, params};

use super::bindings::{bind, bind_as_news, claim};
use super::{Basis, CLAIMED, HEARSAY, IdentityType, edit, insert, name_key, tidy_name};
use crate::envelope::{Contact, Envelope, Handling, Speaker, Trust};
use crate::mail::Kind;
use crate::store::sql::{self, Sql};
use crate::store::{IdentityId, Role};

pub const BLOCKED: &str = "the sender is blocked";

#[derive(Clone, Copy, Default)]
pub struct Meeting {
    pub trust_names: bool,
    /// True if the speaker is one of our personas, whose identity comes from its files.
    pub is_persona: bool,
}

/// Creates an identity for a new speaker, and sets a blocked speaker's message aside. Returns true if the owner should
/// be told about the speaker.
pub fn meet(db: &Connection, envelope: &mut Envelope, meeting: Meeting) -> Result<bool> {
    let speaker = &envelope.message.speaker;
    if speaker.trust == Trust::Operator || meeting.is_persona || matches!(envelope.handling, Handling::Keep(_)) {
        return Ok(false);
    }
    let sql = "SELECT id, role, basis, confidence FROM identity_channels JOIN identities ON id = identity
               WHERE contact = ?";
    let read = |row: &rusqlite::Row| Ok((row.get(0)?, sql::name(row, 1)?, sql::name(row, 2)?, row.get::<_, f64>(3)?));
    let kind = if envelope.message.kind == Kind::Person { IdentityType::Human } else { IdentityType::Bot };
    let proven = speaker.trust == Trust::Proven;
    match db.rows(sql, [&speaker.contact], read)?.pop() {
        // Block unproven mail too. Otherwise failing the sender check would get around a block.
        Some((_, Role::Blocked, ..)) => envelope.handling = Handling::Keep(BLOCKED.into()),
        // The stored name may come from a forger, so the first proven message replaces it.
        Some((id, Role::Unknown, Basis::Unproven, confidence)) if proven && confidence <= HEARSAY => {
            return introduce(db, speaker, kind, Some(id), meeting).map(|()| true);
        }
        Some((id, _, Basis::Unproven, _)) if proven => bind(db, &speaker.contact, id, Basis::Proven)?,
        Some(_) => {}
        None if is_tag_of_blocked(db, &speaker.contact)? => envelope.handling = Handling::Keep(BLOCKED.into()),
        None if proven => return introduce(db, speaker, kind, None, meeting).map(|()| true),
        None => {
            let id = insert(db, kind, &given_name(speaker).unwrap_or_else(|| stand_in(speaker)), HEARSAY)?;
            return bind_as_news(db, &speaker.contact, id, Basis::Unproven).map(|()| true);
        }
    }
    Ok(false)
}

fn introduce(
    db: &Connection,
    speaker: &Speaker,
    kind: IdentityType,
    stub: Option<IdentityId>,
    meeting: Meeting,
) -> Result<()> {
    let name = given_name(speaker);
    let namesake = name.as_deref().map(|name| only_namesake(db, name)).transpose()?.flatten();
    // Link by name only to someone the operator has vouched for, since a stranger can take a name first. Never link to
    // an admin.
    let is_trusted = |(_, role): &(_, Role)| meeting.trust_names && !role.is_stranger() && *role != Role::Admin;
    if let (Some((id, _)), None) = (namesake.filter(is_trusted), stub) {
        return bind_as_news(db, &speaker.contact, id, Basis::Name);
    }
    // While the link is provisional, only the existing identity keeps the name.
    let name = name.filter(|_| namesake.is_none()).unwrap_or_else(|| stand_in(speaker));
    let id = match stub {
        Some(id) => edit(db, id, |stub| (stub.kind, stub.name, stub.confidence) = (kind, name, CLAIMED))?.id,
        None => insert(db, kind, &name, CLAIMED)?,
    };
    bind_as_news(db, &speaker.contact, id, Basis::Proven)?;
    namesake.map_or(Ok(()), |(namesake, _)| claim(db, &speaker.contact, namesake))
}

/// Returns whether the address is a blocked address with a plus tag added.
fn is_tag_of_blocked(db: &Connection, contact: &Contact) -> Result<bool> {
    let tagged = contact.address().parse::<Address>().ok().filter(|address| address.tag().is_some());
    let Some(address) = tagged else { return Ok(false) };
    let untagged = Contact::new(contact.channel(), &format!("{}@{}", address.name(), address.domain()));
    let sql = "SELECT role = 'blocked' FROM identity_channels JOIN identities ON id = identity WHERE contact = ?";
    Ok(db.value(sql, [untagged])?.unwrap_or(false))
}

/// Returns the identity with this name, if there is exactly one. Names from unproven messages are ignored, since a
/// forger could otherwise attract or spoil a match.
fn only_namesake(db: &Connection, name: &str) -> Result<Option<(IdentityId, Role)>> {
    let sql = "SELECT id, role FROM identities WHERE (name_key = ?1 OR full_name_key = ?1)
               AND type IN ('human', 'bot') AND confidence > ?2 LIMIT 2";
    let found = db.rows(sql, params![name_key(name), HEARSAY], |row| Ok((row.get(0)?, sql::name(row, 1)?)))?;
    Ok(found.first().copied().filter(|_| found.len() == 1))
}

/// Returns the speaker's display name. An address in place of a name is ignored, since it may be somebody else's.
fn given_name(speaker: &Speaker) -> Option<String> {
    speaker.name.as_deref().map(tidy_name).filter(|name| name_key(name).is_some())
}

/// Returns a placeholder name. It contains an `@`, so it never matches a real name.
fn stand_in(speaker: &Speaker) -> String {
    match speaker.contact.address() {
        address if address.contains('@') => address.into(),
        id => format!("{id}@{}", speaker.contact.channel()),
    }
}
