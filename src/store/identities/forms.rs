//! Senders that write for other people, as a contact form does, without being declared as forwarders.

use chrono::{DateTime, Utc};
use postal::proof::organisation;
use rusqlite::{Connection, Row, params};
use serde::Serialize;

use super::bindings::{bind, contacts_of};
use super::{BLOCKED, Basis, HEARSAY, Identity, IdentityType, Meeting, existing, insert, meet};
use crate::envelope::{Contact, Envelope, Handling, Message, Speaker, Trust};
use crate::ids::MessageId;
use crate::store::sql::{self, Json, Sql};
use crate::store::{Hub, IdentityId, Result, now};

/// A sender counts as a form after this many different Reply-To addresses. A single one may be the sender's own.
const PEOPLE_OF_A_FORM: u32 = 2;

/// An SQL condition: `identity_channels.contact` has sent mail for somebody outside its own identity.
const HAS_CARRIED: &str = "EXISTS (
    SELECT 1 FROM carried_messages WHERE proven AND carried_messages.carrier = identity_channels.contact
    AND person NOT IN (SELECT contact FROM identity_channels own WHERE own.identity = identity_channels.identity))";

pub(crate) struct Form {
    pub address: Contact,
    /// How many different people the form has written for.
    pub people: u32,
}

/// An identity that holds a form's address and has had an address linked by a code. A visitor may have made that link.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FormLink {
    pub id: i64,
    pub identity: Identity,
    pub form: Contact,
    pub dismissed: bool,
    pub found_at: DateTime<Utc>,
}

impl Hub {
    /// Returns the senders that look like forms, the busiest first.
    pub(crate) async fn forms(&self) -> Result<Vec<Form>> {
        let sql = "SELECT carrier, count(DISTINCT person) AS people FROM carried_messages WHERE proven
                   GROUP BY carrier HAVING people >= ? ORDER BY people DESC";
        let form = |row: &Row| Ok(Form { address: sql::name(row, 0)?, people: row.get(1)? });
        self.db.read(move |db| db.rows(sql, [PEOPLE_OF_A_FORM], form)).await
    }

    pub(crate) async fn looks_like_form(&self, sender: &Contact) -> Result<bool> {
        let sql = "SELECT count(*) = ?2 FROM (
            SELECT DISTINCT person FROM carried_messages WHERE proven AND carrier = ?1 LIMIT ?2)";
        Ok(self.db.look_up(|db| db.value(sql, params![sender, PEOPLE_OF_A_FORM])).await?.unwrap_or(false))
    }

    /// Returns the identity's addresses that have written for others, unless the operator has dismissed that conflict.
    pub(crate) async fn forms_of(&self, identity: IdentityId) -> Result<Vec<Contact>> {
        let sql = format!(
            "SELECT contact FROM identity_channels WHERE identity = ?1 AND {HAS_CARRIED} AND NOT EXISTS (
                 SELECT 1 FROM identity_conflicts WHERE carrier = contact AND identity = ?1 AND state = 'dismissed')"
        );
        self.db.look_up(|db| db.rows(&sql, [identity], |row| sql::name(row, 0))).await
    }

    /// Returns the conflicts about forms, oldest first.
    pub(crate) async fn form_links(&self, with_dismissed: bool) -> Result<Vec<FormLink>> {
        let sql = "SELECT id, identity, carrier, state = 'dismissed', found_at FROM identity_conflicts
                   WHERE carrier IS NOT NULL AND (? OR state != 'dismissed') ORDER BY id";
        let link = |db: &Connection, row: &Row| {
            let (identity, form) = (existing(db, row.get(1)?)?, sql::name(row, 2)?);
            Ok(FormLink { id: row.get(0)?, identity, form, dismissed: row.get(3)?, found_at: sql::time(row, 4)? })
        };
        self.db.read(move |db| db.rows(sql, [with_dismissed], |row| link(db, row))).await
    }

    /// Creates an identity for an address that has stored mail but no identity, so that it can be exported or erased.
    pub(crate) async fn adopt(&self, contact: Contact) -> Result<()> {
        let sql = "SELECT 1 FROM (SELECT person FROM carried_messages UNION ALL SELECT speaker FROM messages
                                  UNION ALL SELECT contact FROM thread_members)
                   WHERE person = ?1 AND NOT EXISTS (SELECT 1 FROM identity_channels WHERE contact = ?1) LIMIT 1";
        let adopt = move |db: &Connection| match db.value::<bool>(sql, [&contact])? {
            Some(_) => {
                bind(db, &contact, insert(db, IdentityType::Human, contact.address(), HEARSAY)?, Basis::Unproven)
            }
            None => Ok(()),
        };
        self.db.write(adopt).await
    }
}

/// Returns the person for whom the sender sent this mail, unless that is the sender under another address.
pub fn visitor(db: &Connection, message: &Message) -> rusqlite::Result<Option<Contact>> {
    let named = message.sent_for();
    if named.is_empty() {
        return Ok(None);
    }
    let own = contacts_of(db, &message.speaker.contact)?;
    Ok(named.into_iter().find(|person| !own.contains(person)))
}

/// Records the visitor for whom the mail was sent, and treats them as an unproven sender. Returns true if the owner
/// should be told about them.
pub fn record(db: &Connection, id: &MessageId, envelope: &mut Envelope, visitor: &Contact) -> rusqlite::Result<bool> {
    let carrier = envelope.message.speaker.clone();
    let organisation_of = |contact: &Contact| organisation(contact.address().rsplit('@').next()?).map(String::from);
    // A newsletter's Reply-To also varies from mail to mail, but stays within the sender's organisation.
    let is_newsletter =
        matches!(envelope.handling, Handling::Keep(_)) && organisation_of(visitor) == organisation_of(&carrier.contact);
    let counts = carrier.trust != Trust::Unproven && !is_newsletter;
    db.run(
        "INSERT OR REPLACE INTO carried_messages VALUES (?, ?, ?, ?)",
        params![id, carrier.contact, visitor, counts],
    )?;

    let speaker = Speaker { contact: visitor.clone(), name: None, trust: Trust::Unproven, evidence: String::new() };
    let mut theirs = Envelope::new(&envelope.persona, Message::new(speaker, String::new(), String::new()), None);
    theirs.handling = envelope.handling.clone();
    let is_news = meet(db, &mut theirs, Meeting::default())?;
    if theirs.handling == Handling::Keep(BLOCKED.into()) {
        envelope.handling = theirs.handling;
    }
    Ok(is_news)
}

/// Returns whether one of these addresses has written for somebody who is not among them.
pub(super) fn has_carried_for_others(db: &Connection, contacts: &[Contact]) -> rusqlite::Result<bool> {
    let sql = "SELECT 1 FROM json_each(?1) CROSS JOIN carried_messages ON proven AND carrier = value
               WHERE person NOT IN (SELECT value FROM json_each(?1)) LIMIT 1";
    Ok(db.value::<bool>(sql, [Json(contacts)])?.is_some())
}

/// Updates the conflicts about forms. Unlinking either address resolves such a conflict.
pub(super) fn find_links(db: &Connection) -> rusqlite::Result<()> {
    let found = format!(
        "SELECT identity, contact FROM identity_channels WHERE {HAS_CARRIED} AND identity IN (
             SELECT identity FROM identity_channels WHERE identity IN (SELECT identity FROM identity_channels WHERE basis = 'code')
             GROUP BY identity HAVING count(*) > 1)"
    );
    db.run(
        &format!("DELETE FROM identity_conflicts WHERE carrier IS NOT NULL AND (identity, carrier) NOT IN ({found})"),
        [],
    )?;
    let sql = format!(
        "INSERT INTO identity_conflicts (kind, identity, carrier, found_at)
         SELECT 'linked_through_form', identity, contact, ? FROM ({found}) link WHERE NOT EXISTS (
             SELECT 1 FROM identity_conflicts known WHERE known.carrier = link.contact AND known.identity = link.identity)"
    );
    db.run(&sql, [now()]).map(drop)
}
