//! The queries behind a memory search. Each restricts its results to a [`Scope`].

use rusqlite::{Connection, Row, ToSql, named_params};

use super::note::{MEMORY, memory};
use super::scope::IN_SCOPE;
use super::vectors::{cosine, pack};
use super::{Memory, MemoryId, Scope, Term};
use crate::store::sql::{Json, Sql};
use crate::store::{Hub, IdentityId, Result};

/// A scope with at most this many memories is scanned. That is quicker than an index look-up for each term, which slows
/// a little as the index grows.
const FEW: usize = 64;

/// The memories that contain a term, each with the number of occurrences.
pub type Postings = Vec<(MemoryId, u32)>;

/// The properties of a memory that ranking uses.
#[derive(Clone, Default)]
pub struct Candidate {
    pub id: MemoryId,
    pub at: i64,
    pub confidence: f64,
    pub words: u32,
    /// For an episode, a key made of its owner and its conversation.
    pub conversation: Option<String>,
    /// Keys for the subject and the object of its edge. The subject is `None` if it is the memory's owner.
    pub nodes: [Option<String>; 2],
    /// Its cosine similarity to the query, if both have a vector.
    pub similarity: Option<f32>,
}

impl Hub {
    pub async fn has_memories(&self, scope: &Scope) -> Result<bool> {
        let sql = format!("SELECT EXISTS (SELECT 1 FROM memories WHERE {IN_SCOPE})");
        Ok(self.db.look_up(|db| db.value(&sql, &*scope.with(&[]))).await?.unwrap_or(false))
    }

    /// Returns whether `model` has embedded any memory in the scope, or `None` if the scope is empty.
    pub async fn has_vectors(&self, scope: &Scope, model: &str) -> Result<Option<bool>> {
        let (scope, model) = (scope.clone(), model.to_owned());
        let sql = format!(
            "SELECT EXISTS (SELECT 1 FROM memories WHERE {IN_SCOPE} AND +vector_model = :model)
             WHERE EXISTS (SELECT 1 FROM memories WHERE {IN_SCOPE})"
        );
        self.db.read(move |db| db.value(&sql, &*scope.with(named_params! {":model": model}))).await
    }

    pub async fn postings(&self, scope: &Scope, terms: Vec<Term>) -> Result<Vec<Postings>> {
        let scope = scope.clone();
        let sql = format!(
            "SELECT id, terms FROM memories CROSS JOIN memory_index ON memory_index.rowid = id
             WHERE {IN_SCOPE} LIMIT {FEW} + 1"
        );
        let read = move |db: &Connection| {
            let own: Vec<(MemoryId, String)> = db.rows(&sql, &*scope.with(&[]), |row| row.try_into())?;
            let find = |term: &Term| if own.len() <= FEW { Ok(count(&own, *term)) } else { look_up(db, &scope, *term) };
            terms.iter().map(find).collect()
        };
        self.db.read(read).await
    }

    /// Returns the postings of `terms` among `ids`, which are the sorted [candidates](Self::candidates) of a scope.
    ///
    /// For an admin's scope this is much quicker than [`Self::postings`], which looks up each memory that it finds.
    pub(crate) async fn postings_among(&self, ids: Vec<MemoryId>, terms: Vec<Term>) -> Result<Vec<Postings>> {
        let read = move |db: &Connection| {
            let find = |term: &Term| {
                let sql = "SELECT doc FROM memory_terms WHERE term BETWEEN ? AND ?";
                let mut found: Vec<MemoryId> = db.rows(sql, on_every_shelf(*term), |row| row.get(0))?;
                found.sort_unstable();
                let mut ids = ids.iter().peekable();
                let mut is_candidate = |id: &MemoryId| {
                    while ids.next_if(|other| *other < id).is_some() {}
                    ids.peek() == Some(&id)
                };
                let counts = found.chunk_by(PartialEq::eq).map(|same| (same[0], same.len() as u32));
                Ok(counts.filter(|(id, _)| is_candidate(id)).collect())
            };
            terms.iter().map(find).collect()
        };
        self.db.read(read).await
    }

    /// Returns all memories of the scope, in the order stored.
    pub async fn candidates(&self, scope: &Scope, model: &str, query: Option<&[f32]>) -> Result<Vec<Candidate>> {
        let (scope, model, query) = (scope.clone(), model.to_owned(), query.map(pack));
        // When every row is needed, a table scan is several times as fast as going through an index.
        let table = if scope.is_everyones() { "memories NOT INDEXED" } else { "memories" };
        let sql = format!(
            "SELECT id, at, confidence, words, iif(tier = 'episode', shelf || ' ' || conversation, NULL),
                    iif(subject IS NULL, NULL, coalesce('#' || subject_entity, lower(subject))),
                    iif(object IS NULL, NULL, coalesce('#' || object_entity, lower(object))),
                    iif(vector_model = :model, vector, NULL)
             FROM {table} WHERE {IN_SCOPE}"
        );
        let candidate = move |row: &Row| {
            let vectors = query.as_deref().zip(row.get_ref(7)?.as_blob_or_null()?);
            Ok(Candidate {
                id: row.get(0)?,
                at: row.get(1)?,
                confidence: row.get(2)?,
                words: row.get(3)?,
                conversation: row.get(4)?,
                nodes: [row.get(5)?, row.get(6)?],
                similarity: vectors.and_then(|(query, own)| cosine(query, own)),
            })
        };
        let read = move |db: &Connection| db.rows(&sql, &*scope.with(named_params! {":model": model}), candidate);
        let mut candidates = self.db.read(read).await?;
        candidates.sort_unstable_by_key(|candidate| candidate.id);
        Ok(candidates)
    }

    /// Returns the memories among `ids` that are in the scope, in the order of `ids`.
    pub async fn recall(&self, scope: &Scope, ids: Vec<MemoryId>) -> Result<Vec<Memory>> {
        let scope = scope.clone();
        let sql = format!(
            "SELECT {MEMORY} FROM json_each(:ids) wanted CROSS JOIN memories NOT INDEXED ON memories.id = wanted.value
             WHERE {IN_SCOPE} ORDER BY wanted.key"
        );
        self.db.read(move |db| db.rows(&sql, &*scope.with(named_params! {":ids": Json(ids)}), memory)).await
    }

    /// The newest facts and relationships of `owner` that are in the scope.
    pub async fn latest_facts(&self, scope: &Scope, owner: IdentityId, limit: u32) -> Result<Vec<Memory>> {
        let scope = scope.clone();
        let sql = format!(
            "SELECT {MEMORY} FROM memories INDEXED BY memories_by_owner
             WHERE owner = :owner AND tier != 'episode' AND {IN_SCOPE} ORDER BY at DESC LIMIT :limit"
        );
        self.db
            .read(move |db| db.rows(&sql, &*scope.with(named_params! {":owner": owner, ":limit": limit}), memory))
            .await
    }
}

fn count(memories: &[(MemoryId, String)], term: Term) -> Postings {
    let term = term.on("");
    let counts = memories.iter().map(|(id, terms)| (*id, terms.matches(&term).count() as u32));
    counts.filter(|(_, count)| *count > 0).collect()
}

/// Returns the range of index keys that holds the term on every shelf.
fn on_every_shelf(term: Term) -> [String; 2] {
    [term.on('0'), term.on(':')]
}

fn look_up(db: &Connection, scope: &Scope, term: Term) -> rusqlite::Result<Postings> {
    let read = |condition: &str, values: &[(&str, &dyn ToSql)]| {
        let sql = format!(
            "SELECT doc, count(*) FROM memory_terms CROSS JOIN memories NOT INDEXED ON memories.id = doc
             WHERE {condition} AND {IN_SCOPE} GROUP BY doc"
        );
        db.rows(&sql, &*scope.with(values), |row| row.try_into())
    };
    if scope.is_everyones() {
        let [from, to] = on_every_shelf(term);
        return read("term BETWEEN :from AND :to", named_params! {":from": from, ":to": to});
    }
    let mut found = read("term = :term", named_params! {":term": term.on(scope.common)})?;
    if scope.first == scope.last {
        found.extend(read("term = :term", named_params! {":term": term.on(scope.first)})?);
    }
    Ok(found)
}
