//! The job queue: serial within a thread, fair across personas, and careful after a crash.

use std::time::Duration;

use rusqlite::{Connection, params};
use serde::Serialize;

use super::sql::{Json, Name, Sql, after, elapsed, remaining};
use super::{Direction, Hub, Outcome, Record, Result, events, now};
use crate::envelope::{Envelope, Handling, Trust};

/// From the second crash on a job runs alone (index `jobs_suspect`), so this many leaves no doubt.
const QUARANTINE_AFTER_CRASHES: u32 = 5;

pub struct Job {
    pub id: String,
    pub thread: String,
    pub received_at: i64,
    /// Since it was accepted, or since the operator retried it.
    pub age: Duration,
    /// Failed attempts so far.
    pub attempts: u32,
    pub envelope: Envelope,
    pub outcome: Option<Outcome>,
}

impl Job {
    /// Its message as history keeps it.
    pub fn record(&self, set_aside: Option<String>) -> Record {
        let message = self.envelope.message.clone();
        let is_ours = self.envelope.scheduled || message.speaker.trust == Trust::Operator;
        let direction = match self.envelope.handling {
            Handling::TakeOver(_) => Direction::Outbound,
            _ if is_ours => Direction::Synthetic,
            _ => Direction::Inbound,
        };
        Record { id: self.id.clone(), thread: self.thread.clone(), direction, at: self.received_at, set_aside, message }
    }
}

#[derive(Default)]
pub struct Claim {
    /// Job ids with their personas.
    pub jobs: Vec<(String, String)>,
    /// The one job claimed was in flight at two crashes; nothing may start beside it.
    pub alone: bool,
    /// Until the next postponed job is due.
    pub next_due: Option<Duration>,
}

/// States in which a job waits for the operator.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Parked {
    Held,
    Failed,
    Quarantined,
}

impl Hub {
    /// Marks up to `room` jobs as running, none of them `except`'s. `idle` says that no job is running now.
    pub async fn claim(&self, room: usize, except: Option<String>, idle: bool) -> Result<Claim> {
        self.db.write(move |db| claim(db, room as i64, except, idle)).await
    }

    /// `None` if it has been erased meanwhile.
    pub async fn job(&self, id: &str) -> Result<Option<Job>> {
        let id = id.to_owned();
        let sql = "SELECT jobs.thread, received_at, queued_at, attempts, envelope, outcome
                   FROM jobs JOIN job_contents USING (id) JOIN messages USING (id) WHERE id = ?";
        let read = move |db: &Connection| {
            db.rows(sql, [&id], |row| {
                Ok(Job {
                    id: id.clone(),
                    thread: row.get(0)?,
                    received_at: row.get(1)?,
                    age: elapsed(row.get(2)?),
                    attempts: row.get(3)?,
                    envelope: super::sql::json(row, 4)?,
                    outcome: row.get::<_, Option<Json<_>>>(5)?.map(|json| json.0),
                })
            })
        };
        Ok(self.db.look_up(read).await?.pop())
    }

    pub async fn finish_job(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.db.write(move |db| remove(db, &id).map(drop)).await
    }

    /// Later jobs of its thread keep waiting behind it.
    pub async fn postpone_job(&self, id: &str, delay: Duration, detail: &str) -> Result<()> {
        let values = (after(delay), detail.to_owned(), id.to_owned());
        let sql = "UPDATE jobs SET state = 'waiting', due_at = ?, detail = ?, attempts = attempts + 1, crashes = 0
                   WHERE id = ?";
        self.db.write(move |db| db.run(sql, values).map(drop)).await
    }

    pub async fn park_job(&self, id: &str, state: Parked, detail: &str) -> Result<()> {
        let (id, detail) = (id.to_owned(), detail.to_owned());
        self.db.write(move |db| park(db, &id, state, &detail)).await
    }

    /// Counts a crash against this running job, or all of them. Returns the ids and personas of those quarantined.
    pub async fn count_crash(&self, id: Option<String>) -> Result<Vec<(String, String)>> {
        let count = move |db: &Connection| {
            let crashed: Vec<(String, String, u32)> = db.rows(
                "UPDATE jobs SET crashes = crashes + 1 WHERE state = 'running' AND id = coalesce(?, id)
                 RETURNING id, persona, crashes",
                [id],
                |row| row.try_into(),
            )?;
            let mut quarantined = Vec::new();
            for (id, persona, crashes) in crashed {
                if crashes < QUARANTINE_AFTER_CRASHES {
                    make_ready(db, &id)?;
                } else {
                    park(db, &id, Parked::Quarantined, "its run keeps crashing")?;
                    quarantined.push((id, persona));
                }
            }
            Ok(quarantined)
        };
        self.db.write(count).await
    }

    /// Hands back the jobs that an orderly shutdown cut short.
    pub async fn release_running_jobs(&self) -> Result<()> {
        self.db.write(|db| db.run("UPDATE jobs SET state = 'ready' WHERE state = 'running'", []).map(drop)).await
    }
}

fn claim(db: &Connection, room: i64, except: Option<String>, idle: bool) -> rusqlite::Result<Claim> {
    let due = "SELECT id FROM jobs WHERE state = 'waiting' AND due_at <= ? ORDER BY due_at LIMIT 256";
    for id in db.rows(due, [now()], |row| row.get::<_, String>(0))? {
        make_ready(db, &id)?;
    }
    let pair = |row: &rusqlite::Row| <(String, String)>::try_from(row);
    let suspect = "SELECT id, persona FROM jobs INDEXED BY jobs_suspect WHERE state = 'ready' AND crashes >= 2 LIMIT 1";
    let suspects = db.rows(suspect, [], pair)?;
    let alone = idle && !suspects.is_empty();
    let jobs = match except {
        _ if alone => suspects,
        _ if !suspects.is_empty() => Vec::new(),
        None => {
            db.rows("SELECT id, persona FROM jobs WHERE state = 'ready' ORDER BY turn, seq LIMIT ?", [room], pair)?
        }
        // Two ranges, so that the excepted persona's backlog is not even scanned.
        Some(persona) => db.rows(
            "SELECT id, persona FROM (
                 SELECT * FROM jobs INDEXED BY jobs_ready_by_persona WHERE state = 'ready' AND persona < ?1 UNION ALL
                 SELECT * FROM jobs INDEXED BY jobs_ready_by_persona WHERE state = 'ready' AND persona > ?1
             ) ORDER BY turn, seq LIMIT ?2",
            params![persona, room],
            pair,
        )?,
    };
    for (id, _) in &jobs {
        db.run("UPDATE jobs SET state = 'running' WHERE id = ?", [id])?;
    }
    let next_due = db.value("SELECT min(due_at) FROM jobs WHERE state = 'waiting'", [])?.map(remaining);
    Ok(Claim { jobs, alone, next_due })
}

pub(super) fn enqueue(db: &Connection, id: &str, persona: &str, thread: &str) -> rusqlite::Result<()> {
    let sql = "INSERT INTO jobs (id, persona, thread, state, queued_at) VALUES (?, ?, ?, 'behind', ?)";
    db.run(sql, params![id, persona, thread, now()])?;
    advance_thread(db, thread)
}

pub(super) fn remove(db: &Connection, id: &str) -> rusqlite::Result<bool> {
    let thread: Option<String> = db.value("DELETE FROM jobs WHERE id = ? RETURNING thread", [id])?;
    thread.map_or(Ok(false), |thread| advance_thread(db, &thread).map(|()| true))
}

fn park(db: &Connection, id: &str, state: Parked, detail: &str) -> rusqlite::Result<()> {
    let sql = "UPDATE jobs SET state = ?, detail = ?, due_at = NULL WHERE id = ? RETURNING thread";
    let thread: Option<String> = db.value(sql, params![Name(state), detail, id])?;
    if !matches!(state, Parked::Held) {
        events::run_failed(db, id, detail)?;
    }
    thread.map_or(Ok(()), |thread| advance_thread(db, &thread))
}

/// Lets the thread's oldest job go, unless another is under way.
pub(super) fn advance_thread(db: &Connection, thread: &str) -> rusqlite::Result<()> {
    let next: Option<String> = db.value(
        "SELECT id FROM jobs WHERE thread = ?1 AND state = 'behind' AND NOT EXISTS (
             SELECT 1 FROM jobs WHERE thread = ?1 AND state IN ('ready', 'running', 'waiting'))
         ORDER BY seq LIMIT 1",
        [thread],
    )?;
    next.map_or(Ok(()), |id| make_ready(db, &id))
}

/// Fair queueing: it goes behind its persona's ready jobs, or to the front if there are none.
fn make_ready(db: &Connection, id: &str) -> rusqlite::Result<()> {
    let sql = "UPDATE jobs SET state = 'ready', due_at = NULL, turn = coalesce(
                   (SELECT max(turn) + 1 FROM jobs own WHERE state = 'ready' AND own.persona = jobs.persona),
                   (SELECT min(turn) FROM jobs WHERE state = 'ready'),
                   0)
               WHERE id = ?";
    db.run(sql, [id]).map(drop)
}
