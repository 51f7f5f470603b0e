//! Storing memories.

use rusqlite::{Connection, named_params, params};

use super::scope::KNOWLEDGE_SHELF;
use super::terms::{Term, digest, split_voice, words};
use super::{Edge, MemoryId, Node, Note, SURE, Source, Tier};
use crate::store::identities::find_or_make;
use crate::store::sql::{Json, Name, Sql};
use crate::store::{Hub, IdentityId, Result};

/// The most memories in one transaction. Mail waits for it to commit, and its statements get slower as it grows.
const BATCH: usize = 200;

impl Hub {
    /// Stores the notes and returns their ids: the existing id for a duplicate, and `None` if the owner is gone.
    pub async fn remember(&self, notes: Vec<Note>) -> Result<Vec<Option<MemoryId>>> {
        let (mut ids, mut notes) = (Vec::new(), notes.into_iter().peekable());
        while notes.peek().is_some() {
            let batch: Vec<_> = notes.by_ref().take(BATCH).collect();
            let size = batch.iter().map(|note| note.text.len()).sum();
            let write = move |db: &Connection| batch.iter().map(|note| insert(db, note)).collect();
            ids.extend::<Vec<_>>(self.db.write_sized(size, write).await?);
        }
        self.new_memories.notify_one();
        Ok(ids)
    }

    /// Forgets all of them and returns nothing, or forgets none and returns the ids that do not exist.
    pub async fn forget_memories(&self, ids: Vec<MemoryId>) -> Result<Vec<MemoryId>> {
        Ok(self.withdraw(ids, false).await?.err().unwrap_or_default())
    }

    /// Replaces the persona's searchable knowledge with `passages`. Unchanged passages keep their vectors.
    pub async fn replace_knowledge(&self, persona: &str, passages: Vec<Note>) -> Result<()> {
        let values = (KNOWLEDGE_SHELF, persona.to_owned(), Json(self.remember(passages).await?));
        let sql = "DELETE FROM memories WHERE shelf = ? AND persona = ?
                   AND id NOT IN (SELECT value FROM json_each(?) WHERE value IS NOT NULL)";
        self.db.write(move |db| db.run(sql, values).map(drop)).await
    }
}

pub fn insert(db: &Connection, note: &Note) -> rusqlite::Result<Option<MemoryId>> {
    let Note { text, tier, owner, persona, confidence, reference, conversation, .. } = note;
    let Source { tool, channel, speaker_id, message } = &note.source;
    if owner.is_some() && db.value::<bool>("SELECT 1 FROM identities WHERE id = ?", [owner])?.is_none() {
        return Ok(None);
    }
    let at = note.at.timestamp_millis();
    // A repeated fact is always a duplicate. An episode is one only at the same time in the same conversation.
    let occasion = (*tier == Tier::Episode).then_some((at, conversation));
    let digest = digest(&serde_json::json!([text, tier, persona, reference, occasion]).to_string());
    let repeat =
        "SELECT id FROM memories WHERE digest = ? AND owner IS ? AND confidence >= ? AND superseded_by IS NULL";
    if let Some(id) = db.value(repeat, params![digest, owner, confidence])? {
        if let Some(edge) = note.edge.as_ref().filter(|_| *confidence >= SURE) {
            db.run("UPDATE memories SET at = max(at, ?) WHERE id = ?", [at, id])?;
            supersede(db, id, note, edge)?;
        }
        return Ok(Some(id));
    }

    let (voice, said) = if *tier == Tier::Episode { split_voice(text) } else { ("", text.as_str()) };
    let mut terms: Vec<_> = words(said).iter().map(|word| Term::word(word)).collect();
    let length = terms.len() as i64;
    terms.extend(words(voice).iter().map(|word| Term::voice(word)));

    let edge = note.edge.as_ref();
    let (subject, object) = (edge.and_then(|edge| edge.subject.as_ref()), edge.map(|edge| &edge.object));
    let values = named_params! {
        ":owner": owner, ":persona": persona, ":tier": Name(tier), ":at": at, ":confidence": confidence,
        ":conversation": conversation, ":words": length, ":digest": digest, ":ref": reference.as_ref().map(Json), ":text": text,
        ":subject": subject.map(|node| &node.name), ":subject_entity": entity(db, subject)?,
        ":object": object.map(|node| &node.name), ":object_entity": entity(db, object)?,
        ":predicate": edge.map(|edge| &edge.predicate), ":single": edge.is_some_and(|edge| edge.single),
        ":tool": tool, ":channel": channel, ":speaker": speaker_id, ":message": message,
    };
    let (id, shelf): (MemoryId, i64) = db
        .prepare_cached(
            "INSERT INTO memories (owner, persona, tier, at, confidence, conversation, words, digest, ref, text,
                 subject, subject_entity, object, object_entity, predicate, single, tool, channel, speaker, message)
             VALUES (:owner, :persona, :tier, :at, :confidence, :conversation, :words, :digest, :ref, :text,
                 :subject, :subject_entity, :object, :object_entity, :predicate, :single, :tool, :channel, :speaker,
                 :message)
             RETURNING id, shelf",
        )?
        .query_row(values, |row| row.try_into())?;
    let terms: String = terms.iter().map(|term| term.on(shelf) + " ").collect();
    db.run("INSERT INTO memory_index (rowid, terms) VALUES (?, ?)", params![id, terms])?;
    if let Some(edge) = edge {
        supersede(db, id, note, edge)?;
    }
    Ok(Some(id))
}

/// Of memories that answer the same question, marks the older as superseded if the newer is at least [`SURE`]. They may
/// be stored in any order.
pub(super) fn supersede(db: &Connection, id: MemoryId, note: &Note, edge: &Edge) -> rusqlite::Result<()> {
    let subject = edge.subject.as_ref().map(|node| &node.name);
    let rivals: Vec<(MemoryId, i64, f64)> = db.rows(
        "SELECT id, at, confidence FROM memories
         WHERE owner IS ?1 AND predicate = ?2 AND subject IS ?3 AND (?4 OR object = ?5) AND superseded_by IS NULL
           AND (persona IS NULL OR ?6 IS NULL OR persona = ?6) AND id != ?7",
        params![note.owner, edge.predicate, subject, edge.single, edge.object.name, note.persona, id],
        |row| row.try_into(),
    )?;
    for (rival, at, confidence) in rivals {
        let is_newer = at <= note.at.timestamp_millis();
        let (older, newer, confidence) = if is_newer { (rival, id, note.confidence) } else { (id, rival, confidence) };
        if confidence >= SURE {
            db.run("UPDATE memories SET superseded_by = ? WHERE id = ?", [newer, older])?;
        }
    }
    Ok(())
}

fn entity(db: &Connection, node: Option<&Node>) -> rusqlite::Result<Option<IdentityId>> {
    let Some(Node { name, make: Some(kind), .. }) = node else { return Ok(None) };
    let newest = db.value("SELECT max(id) FROM identities", [])?;
    let id = find_or_make(db, *kind, name)?;
    if Some(id) > newest {
        db.run("INSERT INTO learned_entities VALUES (?)", [id])?;
    }
    Ok(Some(id))
}
