//! The queue of conversations to summarise and learn from, once they have gone quiet.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::{Connection, params};

use super::summaries::{self, conversation, summary_of};
use super::{Conversation, Note, Summary, people, write};
use crate::envelope::Contact;
use crate::store::sql::{Json, Sql, after, elapsed, json, remaining};
use crate::store::{Hub, IdentityId, Result, TokenBudget, activity, now, token_use};

/// A conversation that never goes quiet is still summarised this often, in milliseconds.
const LONGEST_WAIT: i64 = 10 * 60 * 1000;

/// What to remember and summarise after a run. It is stored in the transaction that queues the reply.
#[derive(Clone)]
pub struct Aftermath {
    pub conversation: Conversation,
    pub owner: Option<IdentityId>,
    pub episodes: Vec<Note>,
    pub quiet: Duration,
}

pub struct Synthesis {
    pub id: i64,
    pub conversation: Conversation,
    pub previous: Option<Summary>,
    /// The ids of the messages to learn from, each with the identity that will own the memories.
    pub messages: BTreeMap<String, Option<IdentityId>>,
    pub attempts: u32,
    pub age: Duration,
    pub(crate) edit: Option<summaries::Edit>,
    budgets: Vec<String>,
    /// The erasure counter when it was loaded. If the counter has changed since, its results are discarded.
    erasures: i64,
}

impl Hub {
    /// Returns up to `room` syntheses that are due and not `running`, and the time until the next one is due.
    pub async fn due_syntheses(
        &self,
        running: Vec<i64>,
        room: usize,
        quiet: Duration,
    ) -> Result<(Vec<Synthesis>, Option<Duration>)> {
        let take = move |db: &Connection| {
            let now = now();
            // Postpone threads that still have a job waiting or running: a slow model does not make a thread quiet.
            db.run(
                "UPDATE syntheses SET due_at = ?1 WHERE due_at <= ?2 AND queued_at > ?2 - ?3 AND EXISTS (
                     SELECT 1 FROM jobs WHERE thread = syntheses.thread AND state IN ('ready', 'running'))",
                [after(quiet).max(now + 1), now, LONGEST_WAIT],
            )?;
            let due = db.rows(
                "SELECT persona, thread, readers, id, attempts, queued_at, budgets FROM syntheses
                 WHERE due_at <= ? AND id NOT IN (SELECT value FROM json_each(?)) ORDER BY due_at LIMIT ?",
                params![now, Json(running), room as i64],
                |row| load(db, row),
            )?;
            Ok((due, db.value("SELECT min(due_at) FROM syntheses WHERE due_at > ?", [now])?.map(remaining)))
        };
        self.db.write(take).await
    }

    /// Saves the summary. `parties` are the parties to the messages that it newly covers. Returns false if an erasure
    /// has invalidated the synthesis.
    pub async fn save_summary(&self, synthesis: &Synthesis, summary: Summary, parties: Vec<Contact>) -> Result<bool> {
        let erasures = synthesis.erasures;
        let save = move |db: &Connection| {
            if is_void(db, erasures)? {
                return Ok(false);
            }
            summaries::save(db, summary, &parties).map(|()| true)
        };
        self.db.write(save).await
    }

    /// Stores what was learned. If an erasure has voided the synthesis, it stays due instead.
    pub async fn finish_synthesis(&self, synthesis: &Synthesis, learned: Vec<Note>, dropped: u32) -> Result<()> {
        let (id, erasures, messages) = (synthesis.id, synthesis.erasures, synthesis.messages.clone());
        let finish = move |db: &Connection| {
            if is_void(db, erasures)? {
                return Ok(());
            }
            for mut note in learned {
                // Read the owner again, since a merge of identities may have changed it meanwhile.
                let owner =
                    db.value("SELECT owner FROM synthesis_messages WHERE message = ?", [&note.source.message])?;
                if owner.is_some() {
                    (note.owner, note.source.speaker_id) = (owner, owner);
                    write::insert(db, &note)?;
                }
            }
            for message in messages.keys() {
                db.run("DELETE FROM synthesis_messages WHERE message = ?", [message])?;
            }
            db.run("DELETE FROM syntheses WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM synthesis_messages WHERE synthesis = ?1)", [id])?;
            db.run("UPDATE syntheses SET queued_at = ?, attempts = 0 WHERE id = ?", [now(), id])?;
            people::count(db, "learner.dropped", dropped)
        };
        self.db.write(finish).await?;
        self.new_memories.notify_one();
        Ok(())
    }

    /// Charges a model call to the budgets of the run that queued it.
    pub async fn charge_synthesis(&self, synthesis: &Synthesis, tokens: u32) -> Result<()> {
        self.charge_synthesis_for(synthesis, tokens, 0).await
    }

    /// As [`Self::charge_synthesis`], with input and output tokens counted separately.
    pub(crate) async fn charge_synthesis_for(&self, synthesis: &Synthesis, input: u32, output: u32) -> Result<()> {
        let budgets: Vec<_> =
            synthesis.budgets.iter().map(|name| TokenBudget { name: name.clone(), per_day: 0 }).collect();
        let charge = move |db: &Connection| {
            activity::count_tokens(db, input, output)?;
            token_use::charge(db, &budgets, input.saturating_add(output))
        };
        self.db.write(charge).await
    }

    pub async fn postpone_synthesis(&self, id: i64, delay: Duration) -> Result<()> {
        let sql = "UPDATE syntheses SET due_at = ?, attempts = attempts + 1 WHERE id = ?";
        self.db.write(move |db| db.run(sql, [after(delay), id]).map(drop)).await
    }
}

/// Stores the episodes of the message `id` and puts off its conversation's synthesis until it is quiet again.
pub fn queue(db: &Connection, id: &str, aftermath: &Aftermath, budgets: &[TokenBudget]) -> rusqlite::Result<()> {
    let Aftermath { conversation: Conversation { persona, thread, readers }, owner, episodes, quiet } = aftermath;
    episodes.iter().try_for_each(|episode| write::insert(db, episode).map(drop))?;
    let budgets = Json(budgets.iter().map(|budget| &budget.name).collect::<Vec<_>>());
    let synthesis: Option<i64> = db.value(
        "INSERT INTO syntheses (persona, thread, readers, queued_at, due_at, budgets) VALUES (?1, ?2, ?3, ?4, ?5, ?7)
         ON CONFLICT DO UPDATE SET due_at = min(?5, queued_at + ?6) RETURNING id",
        params![persona, thread, Json(readers), now(), after(*quiet), LONGEST_WAIT, budgets],
    )?;
    let sql = "INSERT OR IGNORE INTO synthesis_messages VALUES (?, ?, (SELECT id FROM identities WHERE id = ?))";
    db.run(sql, params![id, synthesis, owner]).map(drop)
}

fn load(db: &Connection, row: &rusqlite::Row) -> rusqlite::Result<Synthesis> {
    let (conversation, id) = (conversation(row)?, row.get(3)?);
    // Skip messages whose job is still waiting or running, because they may not be in the history yet.
    let sql = "SELECT message, owner FROM synthesis_messages WHERE synthesis = ?
               AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = message AND state IN ('ready', 'running'))";
    Ok(Synthesis {
        id,
        previous: summary_of(db, &conversation)?,
        edit: summaries::edit_of(db, &conversation)?,
        conversation,
        messages: db.rows(sql, [id], |row| <(String, Option<IdentityId>)>::try_from(row))?.into_iter().collect(),
        attempts: row.get(4)?,
        age: elapsed(row.get(5)?),
        budgets: json(row, 6)?,
        erasures: erasures(db)?,
    })
}

/// Returns whether anything has been erased or withdrawn since a synthesis began, which it may have read.
fn is_void(db: &Connection, erasures_then: i64) -> rusqlite::Result<bool> {
    Ok(erasures(db)? != erasures_then)
}

fn erasures(db: &Connection) -> rusqlite::Result<i64> {
    Ok(db.value("SELECT CAST(value AS INTEGER) FROM state WHERE key = 'erasures'", [])?.unwrap_or(0))
}
