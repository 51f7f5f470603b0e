//! Forgets or corrects a memory, together with everything derived from it, in one transaction.
//!
//! The recorded run sources say which threads are affected, and the memory's words say what to redact there.

use std::collections::{BTreeSet, HashMap};

use rusqlite::{Connection, params};
use serde::Serialize;

use super::note::{MEMORY, memory};
use super::wording::Change;
use super::{
    Memory, MemoryId, Note, Redaction, RunSource, Stated, Tier, Withdrawal, Wording, people, sources, summaries,
    withdrawals, write,
};
use crate::store::sql::{Json, Sql};
use crate::store::{Hub, Result};

/// What else changed when the requested memories were withdrawn.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Withdrawn {
    /// Other memories that said the same.
    pub also_from: Vec<Change>,
    /// The summaries that were redacted. They are rebuilt afterwards.
    pub summaries: Vec<Change>,
    /// The texts of superseded facts that are current again.
    pub restored: Vec<String>,
    /// Threads whose mail may still contain the statement.
    pub threads: BTreeSet<String>,
}

impl Hub {
    /// Forgets all of `ids`. If any do not exist, it forgets none and returns those. A dry run is rolled back.
    pub(crate) async fn withdraw(
        &self,
        ids: Vec<MemoryId>,
        dry_run: bool,
    ) -> Result<std::result::Result<Withdrawn, Vec<MemoryId>>> {
        let forget = move |db: &Connection| {
            let sql = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM memories)";
            let unknown = db.rows(sql, [Json(&ids)], |row| row.get(0))?;
            if !unknown.is_empty() {
                return Ok(Err(unknown));
            }
            // Load them all first, because withdrawing one may delete another.
            let (named, mut withdrawn) = (select(db, NAMED, [Json(&ids)])?, Withdrawn::default());
            db.execute_batch("SAVEPOINT withdraw")?;
            named.iter().try_for_each(|old| withdraw(db, old, None, &mut withdrawn))?;
            db.execute_batch(if dry_run { "ROLLBACK TO withdraw; RELEASE withdraw" } else { "RELEASE withdraw" })?;
            let is_named = |text: &String| named.iter().any(|old| old.note.text == *text);
            withdrawn.restored.retain(|text| !is_named(text));
            Ok(Ok(withdrawn))
        };
        let withdrawn = self.db.write(forget).await?;
        if !dry_run {
            self.after_withdrawal().await?;
        }
        Ok(withdrawn)
    }

    /// Replaces the memory `id` with `new`, and returns the new id and what else changed. `None` if `id` is gone.
    pub(crate) async fn correct(&self, id: MemoryId, new: Note) -> Result<Option<(MemoryId, Withdrawn)>> {
        let correct = move |db: &Connection| {
            let Some(old) = select(db, NAMED, [Json([id])])?.pop() else { return Ok(None) };
            let Some(new_id) = write::insert(db, &new)? else { return Ok(None) };
            let mut withdrawn = Withdrawn::default();
            if new_id != id {
                db.run("UPDATE withdrawals SET correction = ? WHERE correction = ?", [new_id, id])?;
                withdraw(db, &old, Some((new_id, &new.text)), &mut withdrawn)?;
            }
            Ok(Some((new_id, withdrawn)))
        };
        let corrected = self.db.write(correct).await?;
        self.after_withdrawal().await.map(|()| corrected)
    }

    async fn after_withdrawal(&self) -> Result<()> {
        self.new_memories.notify_one();
        self.new_syntheses.notify_one();
        crate::store::scrubbing::scrub(&self.db).await
    }
}

const NAMED: &str = "id IN (SELECT value FROM json_each(?))";

fn select(db: &Connection, condition: &str, values: impl rusqlite::Params) -> rusqlite::Result<Vec<Memory>> {
    db.rows(&format!("SELECT {MEMORY} FROM memories WHERE {condition} ORDER BY id"), values, memory)
}

/// A statement that is being withdrawn.
struct Retraction<'a> {
    old: &'a Memory,
    /// All words of the statement except its owner's name.
    whole: Wording,
    redaction: Redaction,
}

impl<'a> Retraction<'a> {
    /// Chooses the words to redact: those that are in neither the correction nor another of the owner's current facts.
    fn new(old: &'a Memory, correction: Option<&str>, others: &[Memory]) -> Self {
        let (said, name) = (Wording::of(&old.note.text), Wording::of(old.owner_name.as_deref().unwrap_or_default()));
        let whole = said.apart_from(&name);
        let words = whole.apart_from(&Wording::of(correction.unwrap_or_default()));
        let mut this = Self { old, whole, redaction: Redaction { words, context: said.with(&name) } };
        let mut still_true = Wording::default();
        let facts = others.iter().filter(|other| other.note.tier != Tier::Episode && other.superseded_by.is_none());
        facts.filter(|fact| this.rest_of(fact).is_none()).for_each(|fact| still_true.add(&fact.note.text));
        this.redaction.words = this.redaction.words.apart_from(&still_true);
        this
    }

    /// If another memory of the same owner repeats the statement, returns what is left of its text after redaction.
    fn rest_of(&self, Memory { note, .. }: &Memory) -> Option<String> {
        let old = &self.old.note;
        let is_from_its_message = old.source.message.is_some() && note.source.message == old.source.message;
        let repeats = |text: &str| self.redaction.words.is_in(text) && self.whole.is_repeated_by(text);
        let rest = match note.tier {
            Tier::Episode if is_from_its_message && old.tier != Tier::Episode => self.redaction.apply(&note.text),
            Tier::Episode => self.redaction.apply_where(&note.text, repeats),
            // A memory that the operator entered is never removed as a side effect.
            _ if note.source.speaker_id.is_none() => return None,
            _ if is_from_its_message && old.tier == Tier::Episode && self.redaction.words.is_in(&note.text) => {
                String::new()
            }
            _ if repeats(&note.text) || self.has_same_answer(note) => String::new(),
            _ => return None,
        };
        (rest != note.text.trim()).then_some(rest)
    }

    /// Whether `note` has the same edge as the withdrawn fact. If kept, it would become current and say the same.
    fn has_same_answer(&self, note: &Note) -> bool {
        let answer = |note: &Note| {
            let edge = note.edge.as_ref()?;
            let subject = edge.subject.as_ref().map(|node| node.name.to_lowercase());
            Some((subject, edge.predicate.clone(), edge.object.name.to_lowercase()))
        };
        answer(note)
            .is_some_and(|own| Some(&own) == answer(&self.old.note).as_ref() && self.redaction.words.is_in(&own.2))
    }
}

fn withdraw(
    db: &Connection,
    old: &Memory,
    correction: Option<(MemoryId, &str)>,
    report: &mut Withdrawn,
) -> rusqlite::Result<()> {
    let (Note { owner, persona, source, .. }, (new_id, new_text)) = (&old.note, correction.unzip());
    let others = "owner = ?1 AND id != ?2 AND id IS NOT ?3 AND (persona = ?4) IS NOT FALSE";
    let others = select(db, others, params![owner, old.id, new_id, persona])?;
    let retraction = Retraction::new(old, new_text, &others);

    // The learner may have translated or reworded what the message said.
    let is_its_episode =
        |other: &&Memory| other.note.tier == Tier::Episode && other.note.source.message == source.message;
    let mut episodes = others.iter().filter(is_its_episode).peekable();
    let is_reworded = source.tool == "learner"
        && episodes.peek().is_some()
        && episodes.all(|episode| !retraction.whole.is_in(&episode.note.text))
        && !withdrawals::has_touched(db, &source.message)?;
    let how = if is_reworded { Stated::InOtherWords } else { Stated::InItsWords };
    let (mut gone, mut stated_in) = (vec![old.id], HashMap::from_iter(source.message.clone().map(|id| (id, how))));
    for other in &others {
        let rest = if is_reworded && is_its_episode(&other) { Some(String::new()) } else { retraction.rest_of(other) };
        let Some(text) = rest else { continue };
        report.also_from.push(Change { before: other.note.text.clone(), after: text.clone() });
        if !text.is_empty() {
            write::insert(db, &Note { text, ..other.note.clone() })?;
        }
        gone.push(other.id);
        if let Some(message) = other.note.source.message.clone() {
            stated_in.entry(message).or_insert(Stated::InItsWords);
        }
    }
    delete(db, &gone, report)?;

    let sql = "SELECT thread FROM messages WHERE id IN (SELECT value FROM json_each(?))";
    let stated_threads: Vec<String> = db.rows(sql, [Json(Vec::from_iter(stated_in.keys()))], |row| row.get(0))?;
    // Also search the summaries' text, because retention may have deleted the record of an old summary's sources.
    let repeating = summaries::threads_repeating(db, *owner, &retraction.whole)?;
    let threads = sources::threads_reached(db, &gone, stated_threads.iter().cloned().chain(repeating))?;
    for thread in &threads {
        let is_lost = is_reworded && stated_threads.contains(thread);
        report.summaries.extend(summaries::redact(db, thread, &retraction.redaction, is_lost)?);
    }

    let of_thread = |thread: &String| [RunSource::Summary(thread.clone()), RunSource::Mail(thread.clone())];
    let sources = gone.into_iter().map(RunSource::Memory).chain(threads.iter().flat_map(of_thread)).collect();
    let is_being_read = db.value::<bool>("SELECT 1 FROM jobs WHERE state = 'running'", [])?.is_some();
    if !threads.is_empty() || is_being_read {
        let withdrawal = Withdrawal { redaction: retraction.redaction, correction: new_id, stated_in };
        withdrawals::record(db, *owner, &withdrawal, sources)?;
    }
    report.threads.extend(threads);
    people::void_syntheses(db)
}

/// Deletes the memories. A trigger restores the facts that they had superseded; if those conflict, the newest wins.
fn delete(db: &Connection, ids: &[MemoryId], report: &mut Withdrawn) -> rusqlite::Result<()> {
    let sql = "SELECT id FROM memories WHERE superseded_by IN (SELECT value FROM json_each(?))";
    let superseded = Json(db.rows(sql, [Json(ids)], |row| row.get::<_, MemoryId>(0))?);
    db.run(&format!("DELETE FROM memories WHERE {NAMED}"), [Json(ids)])?;
    let standing = || select(db, &format!("{NAMED} AND superseded_by IS NULL"), [&superseded]);
    for Memory { id, note, .. } in standing()? {
        note.edge.iter().try_for_each(|edge| write::supersede(db, id, &note, edge))?;
    }
    report.restored.extend(standing()?.into_iter().map(|fact| fact.note.text));
    Ok(())
}
