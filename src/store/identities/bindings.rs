//! Bindings from addresses to identities.

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Result, params};
use serde::{Deserialize, Serialize};

use super::{Identity, existing, get, of_agent};
use crate::envelope::Contact;
use crate::store::sql::{self, Name, Sql};
use crate::store::{self, Hub, IdentityId, now};

/// What a binding rests on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Only unproven messages have come from the address.
    Unproven,
    /// The identity was made for this address, and a proven message has come from it.
    Proven,
    /// A name match, in a workspace that trusts them.
    Name,
    /// Its holder returned a code that was sent to another of the identity's channels.
    Code,
    Operator,
    /// It follows `owner` in the configuration.
    Owner,
    /// It follows a persona's files.
    Agent,
}

impl Basis {
    pub fn follows_a_file(self) -> bool {
        matches!(self, Self::Owner | Self::Agent)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    pub contact: Contact,
    pub basis: Basis,
    /// The identity that it is provisionally linked to.
    #[schema(value_type = Option<i64>)]
    pub claims: Option<IdentityId>,
    pub created_at: DateTime<Utc>,
}

/// The key by which an identity is looked up.
pub struct Known {
    pub contact: Contact,
    /// The persona that the address routes to, if any. This also finds a persona by a plus-tagged address.
    pub agent: Option<String>,
}

/// Returns the contact that represents the local console and chat.
pub fn operator_contact() -> Contact {
    Contact::new("local", "operator")
}

/// An SQL source for the provisional links that are not yet listed as conflicts.
pub(super) const FRESH_LINKS: &str =
    "identity_links link JOIN identity_channels channel USING (contact) WHERE NOT EXISTS (
    SELECT 1 FROM identity_conflicts conflict WHERE state != 'dismissed'
    AND conflict.identity = min(channel.identity, claims) AND other = max(channel.identity, claims))";

impl Hub {
    /// Returns the identity for each of `wanted`, in order, read from one snapshot.
    pub async fn identities_at(&self, wanted: Vec<Known>) -> store::Result<Vec<Option<Identity>>> {
        let find = |db: &Connection, Known { contact, agent }: &Known| match (holder(db, contact)?, agent) {
            (Some(id), _) => get(db, id),
            (None, Some(persona)) => of_agent(db, persona),
            (None, None) => Ok(None),
        };
        self.db.look_up(move |db| wanted.iter().map(|known| find(db, known)).collect()).await
    }

    /// Binds the contact to the identity, as confirmed. If the contact is taken, returns its holder instead.
    pub async fn link(&self, contact: Contact, identity: IdentityId) -> store::Result<Option<IdentityId>> {
        let link = move |db: &Connection| match holder(db, &contact)? {
            Some(holder) if holder != identity => Ok(Some(holder)),
            _ => bind(db, &contact, identity, Basis::Operator).map(|()| None),
        };
        self.db.write(link).await
    }

    /// Returns the oldest of [`FRESH_LINKS`], each as the claimant and the identity that they claim to be.
    pub(crate) async fn provisional_links(&self, limit: u32) -> store::Result<Vec<(Identity, Identity)>> {
        let sql = format!("SELECT channel.identity, claims FROM {FRESH_LINKS} ORDER BY link.created_at LIMIT ?");
        let link = |db: &Connection, row: &rusqlite::Row| Ok((existing(db, row.get(0)?)?, existing(db, row.get(1)?)?));
        self.db.read(move |db| db.rows(&sql, [limit], |row| link(db, row))).await
    }

    pub async fn unlink(&self, contact: Contact) -> store::Result<()> {
        self.db.write(move |db| unbind(db, &contact)).await
    }
}

pub fn holder(db: &Connection, contact: &Contact) -> Result<Option<IdentityId>> {
    db.value("SELECT identity FROM identity_channels WHERE contact = ?", [contact])
}

pub fn of(db: &Connection, identity: IdentityId) -> Result<Vec<Binding>> {
    let sql = "SELECT contact, basis, claims, channel.created_at FROM identity_channels channel
               LEFT JOIN identity_links USING (contact) WHERE identity = ? ORDER BY channel.created_at, contact";
    db.rows(sql, [identity], |row| {
        let (contact, basis) = (sql::name(row, 0)?, sql::name(row, 1)?);
        Ok(Binding { contact, basis, claims: row.get(2)?, created_at: sql::time(row, 3)? })
    })
}

/// Binds the contact to the identity. Writes nothing if the binding is unchanged.
pub fn bind(db: &Connection, contact: &Contact, identity: IdentityId, basis: Basis) -> Result<()> {
    let sql = "INSERT INTO identity_channels VALUES (?1, ?2, ?3, NULL, ?4)
               ON CONFLICT DO UPDATE SET identity = ?2, basis = ?3, news = NULL WHERE (identity, basis) != (?2, ?3)";
    db.run(sql, params![contact, identity, Name(basis), now()]).map(drop)
}

/// Works like [`bind`], and marks the binding to be announced to the owner. Use it when a sender causes the binding.
pub fn bind_as_news(db: &Connection, contact: &Contact, identity: IdentityId, basis: Basis) -> Result<()> {
    bind(db, contact, identity, basis)?;
    let sql = "UPDATE identity_channels SET news = (
                   SELECT coalesce(max(news), 0) + 1 FROM identity_channels WHERE news IS NOT NULL) WHERE contact = ?";
    db.run(sql, [contact]).map(drop)
}

pub fn unbind(db: &Connection, contact: &Contact) -> Result<()> {
    db.run("DELETE FROM identity_channels WHERE contact = ?", [contact]).map(drop)
}

/// Links `contact` to the identity provisionally. A code that was sent for a different claim becomes invalid.
pub fn claim(db: &Connection, contact: &Contact, identity: IdentityId) -> Result<()> {
    let sql = "INSERT INTO identity_links (contact, claims, created_at) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET claims = ?2, created_at = ?3, code = NULL WHERE claims != ?2";
    db.run(sql, params![contact, identity, now()]).map(drop)
}

/// Returns the address and all other addresses of the same identity.
pub fn contacts_of(db: &Connection, contact: &Contact) -> Result<Vec<Contact>> {
    let sql = "SELECT ?1 UNION SELECT contact FROM identity_channels
               WHERE identity = (SELECT identity FROM identity_channels WHERE contact = ?1)";
    db.rows(sql, [contact], |row| sql::name(row, 0))
}

pub fn is_admin(db: &Connection, contact: &Contact) -> Result<bool> {
    let sql = "SELECT role = 'admin' FROM identity_channels JOIN identities ON id = identity WHERE contact = ?";
    Ok(db.value(sql, [contact])?.unwrap_or(false))
}
