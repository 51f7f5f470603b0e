//! Operations on all of a person's memories: listing them for the operator, and merging or erasing an identity.

use rusqlite::{Connection, Row, params};
use serde::Serialize;

use super::note::{MEMORY, memory};
use super::scope::{KNOWLEDGE_SHELF, PUBLIC_SHELF};
use super::{Memory, MemoryId};
use crate::envelope::Contact;
use crate::store::sql::{Json, Sql};
use crate::store::{Hub, IdentityId, Result};

/// Two current memories that give different answers where only one can be true.
pub struct Contradiction {
    pub owner: IdentityId,
    /// The two memories, in the order in which they were stored.
    pub memories: [MemoryId; 2],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemoryCounts {
    pub memories: u32,
    pub summaries: u32,
    pub to_synthesise: u32,
    pub to_embed: u32,
    /// How many of the learner's answers, or facts in them, were unusable.
    pub dropped: u32,
}

impl Hub {
    /// Lists memories for the operator, newest first, including superseded ones. A filter of `None` matches any.
    pub async fn memories(
        &self,
        owner: Option<IdentityId>,
        persona: Option<String>,
        limit: u32,
    ) -> Result<Vec<Memory>> {
        let whose = if owner.is_some() { "owner = ?1" } else { "?1 IS NULL" };
        let sql = format!(
            "SELECT {MEMORY} FROM memories WHERE {whose} AND tier != 'knowledge'
             AND (persona IS NULL OR ?2 IS NULL OR persona = ?2) ORDER BY id DESC LIMIT ?3"
        );
        self.db.read(move |db| db.rows(&sql, params![owner, persona, limit], memory)).await
    }

    /// Lists a page of memories for the operator, newest first. If `personas` is not empty, only theirs are listed.
    pub async fn memories_before(
        &self,
        owner: Option<IdentityId>,
        personas: Vec<String>,
        before: Option<MemoryId>,
        limit: u32,
    ) -> Result<Vec<Memory>> {
        let whose = if owner.is_some() { "owner = ?1" } else { "?1 IS NULL" };
        let sql = format!(
            "SELECT {MEMORY} FROM memories WHERE {whose} AND tier != 'knowledge' AND id < ?3
                AND (?2 = '[]' OR persona IN (SELECT value FROM json_each(?2))) ORDER BY id DESC LIMIT ?4"
        );
        self.db
            .read(move |db| db.rows(&sql, params![owner, Json(personas), before.unwrap_or(i64::MAX), limit], memory))
            .await
    }

    /// Lists for the operator the memories that the persona may tell anyone, newest first.
    pub(crate) async fn public_memories(&self, persona: &str, limit: u32) -> Result<Vec<Memory>> {
        let sql = format!(
            "SELECT {MEMORY} FROM memories WHERE shelf = {PUBLIC_SHELF} AND (persona = ?) IS NOT FALSE ORDER BY id DESC LIMIT ?"
        );
        let values = (persona.to_owned(), limit);
        self.db.read(move |db| db.rows(&sql, values, memory)).await
    }

    /// Lists for the operator the current edges that an identity owns or is an end of, newest first.
    pub async fn edges_at(&self, identity: IdentityId, limit: u32) -> Result<Vec<Memory>> {
        let sql = format!(
            "SELECT {MEMORY} FROM memories
             WHERE (owner = ?1 AND predicate IS NOT NULL OR subject_entity = ?1 OR object_entity = ?1)
                AND superseded_by IS NULL
             ORDER BY +id DESC LIMIT ?2"
        );
        self.db.read(move |db| db.rows(&sql, (identity, limit), memory)).await
    }

    /// Returns the memories with these ids, in that order. It applies no scope, so it is only for the operator.
    pub async fn memories_by_id(&self, ids: Vec<MemoryId>) -> Result<Vec<Memory>> {
        let sql = format!(
            "SELECT {MEMORY} FROM json_each(?) wanted CROSS JOIN memories ON memories.id = wanted.value ORDER BY wanted.key"
        );
        self.db.read(move |db| db.rows(&sql, [Json(ids)], memory)).await
    }

    /// Pairs each memory with only the first one that it contradicts, so the list grows linearly with the memories.
    pub async fn contradictions(&self) -> Result<Vec<Contradiction>> {
        let sql = "SELECT later.owner, first.id, later.id
                   FROM memories later INDEXED BY memories_single CROSS JOIN memories first ON first.id = (
                       SELECT id FROM memories INDEXED BY memories_single
                       WHERE single AND superseded_by IS NULL AND owner = later.owner AND predicate = later.predicate
                         AND id < later.id AND subject IS later.subject AND object != later.object
                         AND (object_entity = later.object_entity) IS NOT TRUE
                         AND (persona = later.persona) IS NOT FALSE
                       ORDER BY id LIMIT 1)
                   WHERE later.single AND later.superseded_by IS NULL";
        let contradiction = |row: &Row| {
            let (owner, first, later) = row.try_into()?;
            Ok(Contradiction { owner, memories: [first, later] })
        };
        self.db.read(move |db| db.rows(sql, [], contradiction)).await
    }

    pub async fn memory_counts(&self, model: &str) -> Result<MemoryCounts> {
        let model = model.to_owned();
        let sql = "SELECT (SELECT count(*) FROM memories WHERE shelf > ?2), (SELECT count(*) FROM summaries WHERE text != ''),
                          (SELECT count(*) FROM syntheses),
                          (SELECT count(*) FROM memories WHERE vector_model < ?1 OR vector_model > ?1),
                          coalesce((SELECT CAST(value AS INTEGER) FROM state WHERE key = 'learner.dropped'), 0)";
        let counts = |row: &Row| {
            let (memories, summaries, to_synthesise, to_embed, dropped) = row.try_into()?;
            Ok(MemoryCounts { memories, summaries, to_synthesise, to_embed, dropped })
        };
        self.db.read(move |db| db.query_row(sql, params![model, KNOWLEDGE_SHELF], counts)).await
    }
}

/// Moves the secondary identity's memories and edges to the primary, before the secondary's row is deleted. Returns the
/// number of memories moved.
pub fn merge(db: &Connection, primary: IdentityId, secondary: IdentityId) -> rusqlite::Result<usize> {
    let ids = [primary, secondary];
    db.run(
        "UPDATE memory_index SET terms = replace(terms, format('_%d ', ?2), format('_%d ', ?1))
         WHERE rowid IN (SELECT id FROM memories WHERE owner = ?2)",
        ids,
    )?;
    db.run("UPDATE memories SET subject_entity = ?1 WHERE subject_entity = ?2", ids)?;
    db.run("UPDATE memories SET object_entity = ?1 WHERE object_entity = ?2", ids)?;
    db.run("UPDATE synthesis_messages SET owner = ?1 WHERE owner = ?2", ids)?;
    db.run("UPDATE withdrawals SET owner = ?1 WHERE owner = ?2", ids)?;
    db.run("DELETE FROM learned_entities WHERE id = ?", [primary])?;
    db.run("UPDATE memories SET owner = ?1, speaker = iif(speaker = ?2, ?1, speaker) WHERE owner = ?2", ids)
}

/// Deletes the person's memories, the summaries of `threads` and of all their conversations, and any other memory or
/// summary that `mentions` one of their addresses. Running syntheses are invalidated. The person's messages must
/// already be gone from the histories, or the next synthesis would read them.
pub fn erase(db: &Connection, identity: IdentityId, contacts: &[Contact], threads: &[String]) -> rusqlite::Result<()> {
    db.run(
        "DELETE FROM memories WHERE owner = ? OR tier != 'knowledge' AND mentions(concat_ws(' ', text, subject, object))",
        [identity],
    )?;
    db.run(
        "DELETE FROM summaries WHERE thread IN (SELECT value FROM json_each(?)) OR mentions(subject || ' ' || text)
         OR id IN (SELECT summary FROM summary_parties WHERE contact IN (SELECT value FROM json_each(?)))",
        (Json(threads), Json(contacts)),
    )?;
    db.run(
        "DELETE FROM syntheses WHERE EXISTS (
             SELECT 1 FROM json_each(readers) WHERE value IN (SELECT value FROM json_each(?)))",
        [Json(contacts)],
    )?;
    void_syntheses(db)
}

/// Makes running syntheses start over, because they may have read something that has just been removed.
pub(super) fn void_syntheses(db: &Connection) -> rusqlite::Result<()> {
    count(db, "erasures", 1)
}

pub fn count(db: &Connection, key: &str, more: u32) -> rusqlite::Result<()> {
    db.run("INSERT INTO state VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2", params![key, more])
        .map(drop)
}
