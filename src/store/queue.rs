//! The operator's view of what is unfinished, in both directions.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Row, params};
use serde::Serialize;

use super::sql::{self, Json, Sql};
use super::{Direction, Hub, Result, hook_calls, jobs, now, undelivered};
use crate::envelope::{Contact, Handling};
use crate::work::Work;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueEntry {
    pub id: String,
    pub direction: Direction,
    pub persona: String,
    /// The sender of an inbound message, the recipient of an outbound one.
    pub contact: Contact,
    pub state: String,
    pub attempts: u32,
    pub queued_at: DateTime<Utc>,
    pub next_attempt_at: Option<DateTime<Utc>>,
    pub detail: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueCounts {
    pub to_answer: u32,
    pub to_send: u32,
    pub held: u32,
    pub failed: u32,
}

impl QueueEntry {
    /// Returns whether the entry has failed or waits for a retry. Unlike a held entry, it needs no review to be
    /// retried.
    pub fn has_stumbled(&self) -> bool {
        ["waiting", "failed", "quarantined"].contains(&self.state.as_str())
    }

    /// Returns whether the entry is simply queued or running.
    pub fn is_under_way(&self) -> bool {
        ["queued", "running"].contains(&self.state.as_str())
    }
}

const ENTRIES: &str = "
    SELECT id, 'inbound' AS direction, jobs.persona, speaker, iif(state IN ('behind', 'ready'), 'queued', state) AS state,
           attempts, queued_at, due_at, detail
    FROM jobs CROSS JOIN messages USING (id)
    UNION ALL
    SELECT id, 'outbound', persona, recipient, iif(deliveries.state = 'pending', outbox.state, deliveries.state),
           attempts, queued_at, iif(deliveries.state = 'pending', due_at, NULL), detail
    FROM deliveries INDEXED BY deliveries_open CROSS JOIN outbox ON id = parcel
    WHERE deliveries.state IN ('pending', 'relayed', 'failed')
    UNION ALL
    SELECT id, 'outbound', persona, 'hook:' || hook, state, attempts, queued_at, due_at, detail
    FROM hook_calls WHERE detail IS NOT NULL";

impl Hub {
    /// Makes everything that waits for a retry due now.
    pub async fn hasten_all(&self) -> Result<()> {
        let hasten = |db: &Connection| {
            let waiting = ["jobs", "outbox", "hook_calls"].map(|table| (table, "state = 'waiting'"));
            waiting.into_iter().chain([("syntheses", "true")]).try_for_each(|(table, condition)| {
                db.run(&format!("UPDATE {table} SET due_at = ?1 WHERE {condition} AND due_at > ?1"), [now()]).map(drop)
            })
        };
        self.db.write(hasten).await
    }

    /// Returns the queue's entries, oldest first.
    pub async fn queue(&self, persona: Option<String>, limit: u32) -> Result<Vec<QueueEntry>> {
        let sql = format!("SELECT * FROM ({ENTRIES}) WHERE persona = coalesce(?, persona) ORDER BY id LIMIT ?");
        self.db.read(move |db| db.rows(&sql, params![persona, limit], entry)).await
    }

    /// Returns the entries that need a person first, and then those that wait for a retry.
    pub async fn queue_by_urgency(&self, limit: u32) -> Result<Vec<QueueEntry>> {
        let order = "state NOT IN ('failed', 'quarantined'), state != 'held', state != 'waiting', id";
        let sql = format!("SELECT * FROM ({ENTRIES}) ORDER BY {order} LIMIT ?");
        self.db.read(move |db| db.rows(&sql, [limit], entry)).await
    }

    /// Returns the ids of all entries that have failed or wait for a retry.
    pub async fn stumbled(&self) -> Result<Vec<String>> {
        let entries = self.queue(None, u32::MAX).await?.into_iter();
        let mut ids: Vec<_> = entries.filter(QueueEntry::has_stumbled).map(|entry| entry.id).collect();
        ids.dedup();
        Ok(ids)
    }

    /// Returns the ids of the held jobs whose sender or reason contains `text`. An empty `text` matches all.
    pub(crate) async fn held(&self, text: &str) -> Result<Vec<String>> {
        let sql = "SELECT id FROM jobs CROSS JOIN messages USING (id)
                   WHERE state = 'held' AND instr(lower(speaker || ' ' || coalesce(detail, '')), ?) ORDER BY id";
        let text = text.trim().to_lowercase();
        self.db.read(move |db| db.rows(sql, [text], |row| row.get(0))).await
    }

    /// Returns how many deliveries wait for a reason that contains `text`, and one of those reasons.
    pub(crate) async fn waiting_because(&self, text: &'static str) -> Result<Option<(u32, String)>> {
        let sql = "SELECT count(*), max(detail) FROM deliveries INDEXED BY deliveries_open
                   WHERE state IN ('pending', 'relayed', 'failed') AND state = 'pending' AND instr(detail, ?)
                   HAVING count(*) > 0";
        Ok(self.db.read(move |db| db.rows(sql, [text], |row| row.try_into())).await?.pop())
    }

    /// Returns how many entries in this direction wait for a retry or a budget, and the commonest reason.
    pub(crate) async fn stalled(&self, direction: Direction) -> Result<Option<(u32, String)>> {
        let waiting = match direction {
            Direction::Outbound => {
                "SELECT detail FROM deliveries INDEXED BY deliveries_open
                 WHERE state IN ('pending', 'relayed', 'failed') AND state = 'pending' AND detail IS NOT NULL"
            }
            _ => "SELECT detail FROM jobs WHERE state = 'waiting' AND attempts > 0",
        };
        let sql =
            format!("SELECT sum(count(*)) OVER (), detail FROM ({waiting}) GROUP BY 2 ORDER BY count(*) DESC LIMIT 1");
        Ok(self.db.read(move |db| db.rows(&sql, [], |row| row.try_into())).await?.pop())
    }

    /// Returns the state and the reason for it of each job in the thread, keyed by id.
    pub(crate) async fn job_states(&self, thread: &str) -> Result<HashMap<String, (String, Option<String>)>> {
        let sql = "SELECT id, iif(state IN ('behind', 'ready'), 'queued', state), detail FROM jobs WHERE thread = ?";
        let (thread, state) = (thread.to_owned(), |row: &Row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))));
        Ok(self.db.read(move |db| db.rows(sql, [thread], state)).await?.into_iter().collect())
    }

    pub async fn queue_entry(&self, id: &str) -> Result<Option<QueueEntry>> {
        let (sql, id) = (format!("SELECT * FROM ({ENTRIES}) WHERE id = ?"), id.to_owned());
        Ok(self.db.read(move |db| db.rows(&sql, [id], entry)).await?.pop())
    }

    pub async fn queue_counts(&self) -> Result<QueueCounts> {
        let sql = format!(
            "SELECT count(*) FILTER (WHERE direction = 'inbound' AND state IN ('queued', 'running', 'waiting')),
                    count(*) FILTER (WHERE direction = 'outbound' AND state != 'failed'),
                    count(*) FILTER (WHERE state = 'held'),
                    count(*) FILTER (WHERE state IN ('failed', 'quarantined'))
             FROM ({ENTRIES})"
        );
        let (to_answer, to_send, held, failed) =
            self.db.read(move |db| db.query_row(&sql, [], |row| row.try_into())).await?;
        Ok(QueueCounts { to_answer, to_send, held, failed })
    }

    /// Retries the entry now, and restarts its five days of retries. A held message is released. Returns false if there
    /// is nothing to retry.
    pub async fn retry(&self, id: &str) -> Result<bool> {
        self.retry_with(id, true).await
    }

    /// Works like [`Self::retry`], for bulk retries: a copy that was refused permanently stays failed.
    pub(crate) async fn retry_unless_refused(&self, id: &str) -> Result<bool> {
        self.retry_with(id, false).await
    }

    async fn retry_with(&self, id: &str, even_refused: bool) -> Result<bool> {
        let id = id.to_owned();
        let retry = move |db: &Connection| {
            Ok(requeue_job(db, &id, &Handling::Run)?
                || retry_parcel(db, &id, even_refused)?
                || hook_calls::retry(db, &id)?)
        };
        let retried = self.db.write(retry).await?;
        self.new_work.notify_one();
        self.new_parcels.notify_one();
        Ok(retried)
    }

    /// Drops the entry from the queue, but keeps the mail stored. Returns false if it is running or is not queued.
    pub async fn drop_entry(&self, id: &str) -> Result<bool> {
        let id = id.to_owned();
        let give_up = move |db: &Connection| {
            let sql = "SELECT state FROM jobs JOIN job_contents USING (id) WHERE id = ? AND state != 'running'";
            match db.value::<String>(sql, [&id])?.as_deref() {
                // These jobs have already been filed in history, or cannot be, so they can simply be removed.
                Some("held" | "failed" | "quarantined") => jobs::remove(db, &id),
                Some(_) if !is_message(db, &id)? => jobs::remove(db, &id),
                Some(_) => requeue_job(db, &id, &Handling::Keep("dropped by the operator".into())),
                None => Ok(drop_parcel(db, &id)? || hook_calls::remove(db, &id)?),
            }
        };
        let dropped = self.db.write(give_up).await?;
        self.new_work.notify_one();
        self.new_syntheses.notify_one();
        Ok(dropped)
    }
}

fn entry(row: &Row) -> rusqlite::Result<QueueEntry> {
    Ok(QueueEntry {
        id: row.get(0)?,
        direction: sql::name(row, 1)?,
        persona: row.get(2)?,
        contact: sql::name(row, 3)?,
        state: row.get(4)?,
        attempts: row.get(5)?,
        queued_at: sql::time(row, 6)?,
        next_attempt_at: row.get::<_, Option<i64>>(7)?.and_then(DateTime::from_timestamp_millis),
        detail: row.get(8)?,
    })
}

fn is_message(db: &Connection, id: &str) -> rusqlite::Result<bool> {
    Ok(jobs::load(db, id)?.is_some_and(|task| matches!(task.work, Work::Inbound(_))))
}

pub(super) fn requeue_job(db: &Connection, id: &str, handling: &Handling) -> rusqlite::Result<bool> {
    // A retry only releases held mail, and must not give machine mail or a send a run. A drop overrides any handling.
    let changed = db.run(
        "UPDATE job_contents SET envelope = json_set(envelope, '$.handling', json(?1))
         WHERE id = ?2 AND (?1 != '\"run\"' OR coalesce(envelope -> '$.handling.hold', envelope -> '$.handling.over_budget') IS NOT NULL)
         AND EXISTS (SELECT 1 FROM jobs WHERE id = ?2 AND state != 'running')",
        params![Json(handling), id],
    )?;
    if changed > 0 {
        db.run("UPDATE jobs SET needs_model = ? WHERE id = ?", params![*handling == Handling::Run, id])?;
    }
    restart_job(db, id)
}

/// Requeues the job and resets its counters. Returns false if it is running or does not exist.
pub(super) fn restart_job(db: &Connection, id: &str) -> rusqlite::Result<bool> {
    let sql = "UPDATE jobs SET state = 'behind', due_at = NULL, queued_at = ?, attempts = 0, crashes = 0, detail = NULL
               WHERE id = ? AND state != 'running'";
    let restarted = db.run(sql, params![now(), id])? > 0;
    jobs::advance_lines(db, id).map(|()| restarted)
}

fn retry_parcel(db: &Connection, id: &str, even_refused: bool) -> rusqlite::Result<bool> {
    let not_sending = "EXISTS (SELECT 1 FROM outbox WHERE id = ?1 AND outbox.state != 'sending')";
    let sql = format!(
        "UPDATE deliveries SET state = 'pending', refused = 0
         WHERE parcel = ?1 AND state = 'failed' AND (?2 OR NOT refused) AND {not_sending}"
    );
    let revived = db.run(&sql, params![id, even_refused])? > 0;
    let sql =
        "UPDATE outbox SET state = 'waiting', queued_at = ?1, due_at = ?1, attempts = 0, generation = generation + ?2
               WHERE id = ?3 AND (state = 'waiting' OR ?2)";
    Ok(db.run(sql, params![now(), revived, id])? > 0)
}

fn drop_parcel(db: &Connection, id: &str) -> rusqlite::Result<bool> {
    if db.run("UPDATE outbox SET state = 'settled' WHERE id = ? AND state != 'sending'", [id])? == 0 {
        return Ok(false);
    }
    let sql = "UPDATE deliveries SET state = 'dropped' WHERE parcel = ? AND state IN ('pending', 'relayed', 'failed')";
    let dropped = db.run(sql, [id])? > 0;
    undelivered::leave_out_of_summaries(db, id).map(|()| dropped)
}
