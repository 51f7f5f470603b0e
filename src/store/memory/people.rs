//! One person's memories as a whole: for the operator, and for what happens to their identity.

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
    /// The one stored first comes first.
    pub memories: [MemoryId; 2],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemoryCounts {
    pub memories: u32,
    pub summaries: u32,
    pub to_synthesise: u32,
    pub to_embed: u32,
    /// Answers of the learner, or parts of them, that could not be used.
    pub dropped: u32,
}

impl Hub {
    /// For the operator: newest first, superseded ones included. `None` matches any.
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

    /// For the operator: newest first. With `personas`, only those that belong to one of them.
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

    /// For the operator: those that the persona may tell anyone, newest first.
    pub(crate) async fn public_memories(&self, persona: &str, limit: u32) -> Result<Vec<Memory>> {
        let sql = format!(
            "SELECT {MEMORY} FROM memories WHERE shelf = {PUBLIC_SHELF} AND (persona = ?) IS NOT FALSE ORDER BY id DESC LIMIT ?"
        );
        let values = (persona.to_owned(), limit);
        self.db.read(move |db| db.rows(&sql, values, memory)).await
    }

    /// For the operator: the current edges that are an identity's or touch it, newest first.
    pub async fn edges_at(&self, identity: IdentityId, limit: u32) -> Result<Vec<Memory>> {
        let sql = format!(
            "SELECT {MEMORY} FROM memories
             WHERE (owner = ?1 AND predicate IS NOT NULL OR subject_entity = ?1 OR object_entity = ?1)
                AND superseded_by IS NULL
             ORDER BY +id DESC LIMIT ?2"
        );
        self.db.read(move |db| db.rows(&sql, (identity, limit), memory)).await
    }

    /// For the operator: those of `ids` that exist, in that order.
    pub async fn memories_by_id(&self, ids: Vec<MemoryId>) -> Result<Vec<Memory>> {
        let sql = format!(
            "SELECT {MEMORY} FROM json_each(?) wanted CROSS JOIN memories ON memories.id = wanted.value ORDER BY wanted.key"
        );
        self.db.read(move |db| db.rows(&sql, [Json(ids)], memory)).await
    }

    /// Each memory is paired with the first that it contradicts, so the list grows no faster than the memories.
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

/// Moves the secondary's memories and edges, before its row is deleted. Returns the number of memories.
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

/// Deletes the person's memories, the summaries of `threads` and of all that they were party to, and whatever else
/// `mentions` an address of theirs. It voids each synthesis that is under way; their messages must be out of the
/// histories by now, or the next would read them.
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

/// Those under way may have read what has just been taken away, so they begin again.
pub(super) fn void_syntheses(db: &Connection) -> rusqlite::Result<()> {
    count(db, "erasures", 1)
}

pub fn count(db: &Connection, key: &str, more: u32) -> rusqlite::Result<()> {
    db.run("INSERT INTO state VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2", params![key, more])
        .map(drop)
}
