//! The types that describe a memory, and how one is read from a row.

use chrono::{DateTime, Utc};
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use crate::store::IdentityId;
use crate::store::identities::IdentityType;
use crate::store::sql::{Json, name, time};

pub type MemoryId = i64;

/// A memory below this confidence may not be its owner's words, and never supersedes another.
pub const SURE: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    #[default]
    Fact,
    Relationship,
    /// Something said, as it was said.
    Episode,
    /// A passage of a large `knowledge/` folder.
    Knowledge,
}

#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// What stored it, such as `learner` or `operator`.
    pub tool: String,
    pub channel: Option<String>,
    #[schema(value_type = Option<i64>)]
    pub speaker_id: Option<IdentityId>,
    /// The id of the message that it came from.
    pub message: Option<String>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Node {
    pub name: String,
    /// Storing a node of a type finds or makes its identity.
    #[serde(skip)]
    pub make: Option<IdentityType>,
    #[schema(value_type = Option<i64>)]
    pub identity: Option<IdentityId>,
}

impl Node {
    pub fn new(name: &str, make: Option<IdentityType>) -> Self {
        Self { name: name.split_whitespace().collect::<Vec<_>>().join(" "), make, identity: None }
    }
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Edge {
    /// `None` is the memory's owner.
    pub subject: Option<Node>,
    pub predicate: String,
    pub object: Node,
    /// Only one object can be true at a time.
    pub single: bool,
}

/// A memory before it is stored.
#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Note {
    pub text: String,
    pub tier: Tier,
    /// `None` makes it public.
    #[serde(rename = "identity")]
    #[schema(value_type = Option<i64>)]
    pub owner: Option<IdentityId>,
    /// `None` if every persona knows it.
    pub persona: Option<String>,
    pub at: DateTime<Utc>,
    pub confidence: f64,
    pub source: Source,
    #[serde(rename = "ref")]
    pub reference: Option<serde_json::Value>,
    /// Episodes of one conversation are each other's context.
    pub conversation: Option<String>,
    pub edge: Option<Edge>,
}

const CORRECTION: &str = "correction";

impl Note {
    pub(crate) fn into_correction(self) -> Self {
        Self { reference: Some(CORRECTION.into()), ..self }
    }

    pub(crate) fn is_correction(&self) -> bool {
        self.source.tool == "operator" && self.reference.as_ref().is_some_and(|reference| reference == CORRECTION)
    }
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    #[schema(value_type = i64)]
    pub id: MemoryId,
    #[serde(flatten)]
    pub note: Note,
    #[serde(rename = "identityName")]
    pub owner_name: Option<String>,
    #[schema(value_type = Option<i64>)]
    pub superseded_by: Option<MemoryId>,
}

pub const MEMORY: &str =
    "memories.id, text, tier, owner, persona, at, confidence, tool, channel, speaker, message, ref,
    conversation, subject, subject_entity, predicate, object, object_entity, single, superseded_by,
    (SELECT name FROM identities WHERE identities.id = owner)";

pub fn memory(row: &Row) -> rusqlite::Result<Memory> {
    let node = |column| -> rusqlite::Result<_> {
        let (name, identity): (Option<String>, _) = (row.get(column)?, row.get(column + 1)?);
        Ok(name.map(|name| Node { name, make: None, identity }))
    };
    let (subject, predicate, single) = (node(13)?, row.get::<_, Option<String>>(15)?, row.get(18)?);
    let note = Note {
        text: row.get(1)?,
        tier: name(row, 2)?,
        owner: row.get(3)?,
        persona: row.get(4)?,
        at: time(row, 5)?,
        confidence: row.get(6)?,
        source: Source { tool: row.get(7)?, channel: row.get(8)?, speaker_id: row.get(9)?, message: row.get(10)? },
        reference: row.get::<_, Option<Json<_>>>(11)?.map(|json| json.0),
        conversation: row.get(12)?,
        edge: predicate.zip(node(16)?).map(|(predicate, object)| Edge { subject, predicate, object, single }),
    };
    Ok(Memory { id: row.get(0)?, note, superseded_by: row.get(19)?, owner_name: row.get(20)? })
}
