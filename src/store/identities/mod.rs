//! One row for each person, bot, agent, organisation, place and project.

mod bindings;
mod codes;
mod conflicts;
pub(super) mod forms;
mod manner;
mod meet;
mod merge;
mod mirror;
mod names;
mod news;

use chrono::{DateTime, Utc};
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::bindings::{Basis, Binding, Known, operator_contact};
pub(super) use self::bindings::{contacts_of, is_admin};
pub use self::codes::CodeRequest;
pub use self::conflicts::{Census, Conflict, ConflictKind, Duplicate};
pub(crate) use self::forms::{Form, FormLink};
pub use self::manner::{Level, Slider, Style, Trait, Traits};
pub(super) use self::meet::meet;
pub use self::meet::{BLOCKED, Meeting};
pub use self::merge::Merged;
pub use self::mirror::Agent;
pub use self::names::{name_key, name_words, tidy_name};
pub use self::news::{IdentityCounts, Newcomer, News};
use super::people_search::PeopleSearch;
use super::sql::{self, Json, Name, Sql};
use super::{Hub, IdentityId, Result, Role, now};
use crate::envelope::Contact;

/// The confidence in a name that the operator gave.
pub const CERTAIN: f64 = 1.0;
/// The confidence in a name that a proven sender gave, or that came up in conversation.
const CLAIMED: f64 = 0.6;
/// The confidence in a name that came with an unproven message.
const HEARSAY: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IdentityType {
    Human,
    Bot,
    Agent,
    Org,
    Place,
    Project,
}

impl std::fmt::Display for IdentityType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    #[schema(value_type = i64)]
    pub id: IdentityId,
    #[serde(rename = "type")]
    pub kind: IdentityType,
    pub name: String,
    pub full_name: Option<String>,
    pub role: Role,
    pub agent_id: Option<String>,
    pub confidence: f64,
    #[schema(value_type = std::collections::BTreeMap<String, f64>)]
    pub traits: Traits,
    #[schema(value_type = std::collections::BTreeMap<String, f64>)]
    pub style: Style,
    #[schema(value_type = Object)]
    pub attributes: Map<String, Value>,
    pub created_at: DateTime<Utc>,
    pub channels: Vec<Binding>,
}

impl Identity {
    /// Returns the name and id, as in "Ann Archer (7)", for messages to the operator.
    pub fn label(&self) -> String {
        format!("{} ({})", self.name, self.id)
    }

    pub fn contacts(&self) -> Vec<Contact> {
        self.channels.iter().map(|binding| binding.contact.clone()).collect()
    }

    /// Returns false for a persona, and for an organisation, place or project that has no address. Only admins are told
    /// the memories of those.
    pub(crate) fn gets_replies(&self) -> bool {
        self.agent_id.is_none() && (!self.is_thing() || !self.channels.is_empty())
    }

    pub(crate) fn is_thing(&self) -> bool {
        matches!(self.kind, IdentityType::Org | IdentityType::Place | IdentityType::Project)
    }

    /// Returns whether this is the configured owner or the user of the local console.
    pub fn is_operator(&self) -> bool {
        self.channels.iter().any(|binding| binding.basis == Basis::Owner)
    }
}

const SELECT: &str = "SELECT id, type, name, full_name, role, agent_id, confidence, traits, style, attributes,
                             created_at FROM identities";

impl Hub {
    pub async fn identity(&self, id: IdentityId) -> Result<Option<Identity>> {
        self.db.read(move |db| get(db, id)).await
    }

    /// Returns the identities of this type and role, oldest first.
    pub async fn identities(&self, kind: Option<IdentityType>, role: Option<Role>) -> Result<Vec<Identity>> {
        self.first_identities(kind, role, u32::MAX).await
    }

    pub async fn first_identities(
        &self,
        kind: Option<IdentityType>,
        role: Option<Role>,
        limit: u32,
    ) -> Result<Vec<Identity>> {
        let sql = format!("{SELECT} WHERE type = coalesce(?, type) AND role = coalesce(?, role) ORDER BY id LIMIT ?");
        self.db.read(move |db| db.rows(&sql, (kind.map(Name), role.map(Name), limit), |row| read(db, row))).await
    }

    /// Returns a page of identities, newest first. Each word of `query` must be part of a name or an address.
    pub async fn identities_before(
        &self,
        query: Option<String>,
        role: Option<Role>,
        before: Option<IdentityId>,
        limit: u32,
    ) -> Result<Vec<Identity>> {
        let sql = format!(
            "{SELECT} WHERE id < ?1 AND role = coalesce(?2, role) AND is_sought(concat_ws(' ', name, full_name), (
                 SELECT coalesce(group_concat(contact, ' '), '') FROM identity_channels WHERE identity = id))
             ORDER BY id DESC LIMIT ?3"
        );
        let (search, values) =
            (PeopleSearch::parse(&query.unwrap_or_default()), (before.unwrap_or(i64::MAX), role.map(Name), limit));
        let find = move |db: &Connection| {
            db.create_scalar_function("is_sought", 2, FunctionFlags::SQLITE_UTF8, move |call| {
                Ok(search.unmatched(&call.get::<String>(0)?, call.get::<String>(1)?.split(' ')).is_empty())
            })?;
            db.rows(&sql, values, |row| read(db, row))
        };
        self.db.read(find).await
    }

    pub async fn identities_named(&self, name: &str) -> Result<Vec<Identity>> {
        let (sql, key) = (format!("{SELECT} WHERE name_key = ?1 OR full_name_key = ?1 ORDER BY id"), name_key(name));
        self.db.read(move |db| db.rows(&sql, [key], |row| read(db, row))).await
    }

    pub async fn identity_of_agent(&self, persona: &str) -> Result<Option<Identity>> {
        let persona = persona.to_owned();
        self.db.read(move |db| of_agent(db, &persona)).await
    }

    /// Creates an identity with these contacts, as confirmed. If a contact is taken, the error is it and its holder.
    pub async fn add_identity(
        &self,
        kind: IdentityType,
        name: String,
        contacts: Vec<Contact>,
        describe: impl FnOnce(&mut Identity) + Send + 'static,
    ) -> Result<std::result::Result<Identity, (Contact, Identity)>> {
        let add = move |db: &Connection| {
            for contact in &contacts {
                if let Some(holder) = bindings::holder(db, contact)? {
                    return Ok(Err((contact.clone(), existing(db, holder)?)));
                }
            }
            let id = insert(db, kind, &name, CERTAIN)?;
            contacts.iter().try_for_each(|contact| bindings::bind(db, contact, id, Basis::Operator))?;
            Ok(Ok(edit(db, id, describe)?))
        };
        self.db.write(add).await
    }

    /// Applies `change` to the identity. Changes to its id, channels and creation time are not saved.
    pub async fn edit_identity(
        &self,
        id: IdentityId,
        change: impl FnOnce(&mut Identity) + Send + 'static,
    ) -> Result<Identity> {
        self.db.write(move |db| edit(db, id, change)).await
    }
}

/// Returns the organisation, place or project of this name, and creates it if there is none.
pub fn find_or_make(db: &Connection, kind: IdentityType, name: &str) -> rusqlite::Result<IdentityId> {
    let (sql, name) = ("SELECT min(id) FROM identities WHERE type = ? AND name_key = ?", tidy_name(name));
    db.value(sql, params![Name(kind), name_key(&name)])?.map_or_else(|| insert(db, kind, &name, CLAIMED), Ok)
}

pub(super) fn get(db: &Connection, id: IdentityId) -> rusqlite::Result<Option<Identity>> {
    Ok(db.rows(&format!("{SELECT} WHERE id = ?"), [id], |row| read(db, row))?.pop())
}

fn existing(db: &Connection, id: IdentityId) -> rusqlite::Result<Identity> {
    get(db, id)?.ok_or(rusqlite::Error::QueryReturnedNoRows)
}

fn of_agent(db: &Connection, persona: &str) -> rusqlite::Result<Option<Identity>> {
    Ok(db.rows(&format!("{SELECT} WHERE agent_id = ?"), [persona], |row| read(db, row))?.pop())
}

fn insert(db: &Connection, kind: IdentityType, name: &str, confidence: f64) -> rusqlite::Result<IdentityId> {
    let sql = "INSERT INTO identities (type, name, name_key, confidence, created_at) VALUES (?, ?, ?, ?, ?)";
    db.run(sql, params![Name(kind), name, name_key(name), confidence, now()])?;
    Ok(db.last_insert_rowid())
}

/// Applies `change` to the identity, and writes the row only if it differs.
fn edit(db: &Connection, id: IdentityId, change: impl FnOnce(&mut Identity)) -> rusqlite::Result<Identity> {
    let before = existing(db, id)?;
    let mut after = before.clone();
    change(&mut after);
    if after != before {
        let Identity { kind, name, full_name, role, agent_id, confidence, traits, style, attributes, .. } = &after;
        let keys = (name_key(name), full_name.as_deref().and_then(name_key));
        let (traits, style, attributes) = (Json(traits), Json(style), Json(attributes));
        db.run(
            "UPDATE identities SET (type, name, full_name, name_key, full_name_key, role, agent_id, confidence, traits,
                                    style, attributes) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
            (
                Name(kind),
                name,
                full_name,
                keys.0,
                keys.1,
                Name(role),
                agent_id,
                confidence,
                traits,
                style,
                attributes,
                id,
            ),
        )?;
    }
    Ok(after)
}

fn read(db: &Connection, row: &Row) -> rusqlite::Result<Identity> {
    Ok(Identity {
        id: row.get(0)?,
        kind: sql::name(row, 1)?,
        name: row.get(2)?,
        full_name: row.get(3)?,
        role: sql::name(row, 4)?,
        agent_id: row.get(5)?,
        confidence: row.get(6)?,
        traits: sql::json(row, 7)?,
        style: sql::json(row, 8)?,
        attributes: sql::json(row, 9)?,
        created_at: sql::time(row, 10)?,
        channels: bindings::of(db, row.get(0)?)?,
    })
}
