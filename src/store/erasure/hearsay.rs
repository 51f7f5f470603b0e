//! Finds what memory holds about a person outside their own conversations.

use std::collections::{BTreeSet, HashSet};

use rusqlite::{Connection, Row, params};

use super::Traces;
use crate::store::memory::{MemoryId, Wording, sources};
use crate::store::sql::{Json, Sql};
use crate::store::{Hub, IdentityId, Result};

/// A word that this many other people have used is too common to identify anyone.
const COMMON_AMONG: usize = 3;

#[derive(Default)]
pub(crate) struct MemoriesAbout {
    pub own: usize,
    /// Other people's memories that are erased too: they hold one of the addresses, or are facts about this
    /// organisation or place.
    pub others: usize,
    /// How many people own the memories counted in `others`.
    pub owners: usize,
    /// Memories that are kept, but contain part of the person's name.
    pub naming: Vec<MemoryId>,
    /// The threads whose summaries contain part of the name, except summaries that the person is party to.
    pub naming_summaries: Vec<String>,
}

impl Hub {
    pub(crate) async fn memories_about(&self, id: IdentityId, traces: &Traces) -> Result<MemoriesAbout> {
        let traces = traces.clone();
        let sql = "SELECT id, owner, ?1 IS subject_entity OR ?1 IS object_entity, concat_ws(' ', text, subject, object)
                   FROM memories WHERE tier != 'knowledge'";
        let count = move |db: &Connection| {
            let (mut about, mut owners) = (MemoriesAbout::default(), HashSet::new());
            db.rows(sql, [id], |row: &Row| {
                let (memory, owner, is_about_it, text): (MemoryId, Option<IdentityId>, bool, String) =
                    row.try_into()?;
                if owner == Some(id) {
                    about.own += 1;
                } else if is_about_it || traces.are_in(&text) {
                    about.others += 1;
                    owners.extend(owner);
                } else if traces.may_be_named_in(&text) {
                    about.naming.push(memory);
                }
                Ok(())
            })?;
            let summaries = "SELECT thread, subject || ' ' || text FROM summaries WHERE id NOT IN (
                SELECT summary FROM summary_parties WHERE contact IN (SELECT value FROM json_each(?)))";
            let summaries = db.rows(summaries, [Json(&traces.contacts)], |row| <(String, String)>::try_from(row))?;
            let naming = summaries.into_iter().filter(|(_, text)| traces.may_be_named_in(text) && !traces.are_in(text));
            about.naming_summaries = naming.map(|(thread, _)| thread).collect();
            Ok(MemoriesAbout { owners: owners.len(), ..about })
        };
        self.db.read(count).await
    }

    /// Returns the threads whose runs have read the person's memories or `own_threads`, directly or through other
    /// threads. Also returns those of the person's words that are rare enough to reveal a repetition. `words` come from
    /// their mail.
    pub(crate) async fn hearsay(
        &self,
        id: IdentityId,
        own_threads: BTreeSet<String>,
        mut words: Wording,
    ) -> Result<(BTreeSet<String>, Wording)> {
        let read = move |db: &Connection| {
            let memories: Vec<(MemoryId, String)> =
                db.rows("SELECT id, text FROM memories WHERE owner = ?", [id], |row| row.try_into())?;
            let ids: Vec<_> = memories.iter().map(|(id, _)| *id).collect();
            let mut threads = &sources::threads_reached(db, &ids, own_threads.clone())? - &own_threads;
            // An interrupted erasure may already have deleted the rows that lead to these threads.
            let earlier = db.value::<Json<Vec<String>>>("SELECT reached FROM erasures WHERE identity = ?", [id])?;
            threads.extend(earlier.into_iter().flat_map(|Json(threads)| threads));
            if threads.is_empty() {
                return Ok(Default::default());
            }
            memories.iter().for_each(|(_, text)| words.add(text));
            let sql = "SELECT DISTINCT term FROM memory_terms WHERE term BETWEEN ? AND ? AND term != ? LIMIT ?";
            words.retain(|term| {
                let values = params![term.on('1'), term.on(':'), term.on(id), COMMON_AMONG as i64];
                db.rows(sql, values, |_| Ok(())).map(|shelves| shelves.len() < COMMON_AMONG)
            })?;
            Ok((threads, words))
        };
        self.db.read(read).await
    }
}
