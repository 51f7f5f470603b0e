//! The job queue: serial within a conversation, fair across personas, and careful after a crash.

use std::time::Duration;

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::sql::{Json, Name, Sql, after, elapsed, remaining};
use super::threading::Place;
use super::{Direction, Hub, Outcome, Record, Result, events, now};
use crate::envelope::{Envelope, Handling, Trust};
use crate::ids::MessageId;
use crate::work::Work;

/// A job runs alone from its second crash on (index `jobs_suspect`), so after this many it is surely the cause.
const QUARANTINE_AFTER_CRASHES: u32 = 5;

pub struct Job {
    pub id: String,
    pub thread: String,
    pub received_at: i64,
    /// The time since the job was accepted, or since the operator retried it.
    pub age: Duration,
    /// Failed attempts so far.
    pub attempts: u32,
    pub envelope: Envelope,
    pub outcome: Option<Outcome>,
}

impl Job {
    /// Returns the job's message as a history record.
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

/// A job with its kind of work.
pub(crate) struct Task {
    pub id: MessageId,
    pub thread: crate::ids::ThreadId,
    pub received_at: i64,
    pub age: Duration,
    pub attempts: u32,
    pub work: Work,
    pub ruling: Option<Ruling>,
    pub needs_model: bool,
    pub outcome: Option<Outcome>,
}

/// What a person has decided about a message that has a job.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ruling {
    /// A person has answered the message.
    Answered,
    /// The message gets a run, even if its sender is blocked or its conversation is handed off.
    ForceRunResult,
}

impl Task {
    pub fn into_job(self) -> Job {
        let Self { id, thread, received_at, age, attempts, work, outcome, .. } = self;
        let (id, thread) = (id.to_string(), thread.to_string());
        Job { id, thread, received_at, age, attempts, envelope: work.into_envelope(), outcome }
    }
}

#[derive(Default)]
pub struct Claim {
    /// Job ids with their personas.
    pub jobs: Vec<(String, String)>,
    /// True if the only claimed job was running during two crashes. No other run may start beside it.
    pub alone: bool,
    /// The time until the next postponed job is due.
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
    /// Marks up to `room` jobs as running, skipping the persona `except`. `idle` says that no job is running now.
    pub async fn claim(&self, room: usize, except: Option<String>, idle: bool) -> Result<Claim> {
        let claim_any = move |db: &Connection| {
            let runs = claim_runs(db, room, except.clone(), idle)?;
            let room = if runs.alone { 0 } else { room - runs.jobs.len() };
            Ok(Claim { jobs: [runs.jobs, take_ready(db, false, room, except)?].concat(), ..runs })
        };
        self.db.write(claim_any).await
    }

    /// Works like [`Self::claim`] for the jobs that need a model. It also claims up to `other_room` jobs that need
    /// none, which may start even beside a job that runs alone.
    pub(crate) async fn claim_apart(
        &self,
        room: usize,
        except: Option<String>,
        idle: bool,
        other_room: usize,
    ) -> Result<(Claim, Vec<(String, String)>)> {
        let claim =
            move |db: &Connection| Ok((claim_runs(db, room, except, idle)?, take_ready(db, false, other_room, None)?));
        self.db.write(claim).await
    }

    /// Returns the job, or `None` if it has been erased.
    pub async fn job(&self, id: &str) -> Result<Option<Job>> {
        Ok(self.task(id).await?.map(Task::into_job))
    }

    /// Returns the task, or `None` if it has been erased.
    pub(crate) async fn task(&self, id: &str) -> Result<Option<Task>> {
        self.db.look_up(|db| load(db, id)).await
    }

    pub async fn finish_job(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.db.write(move |db| remove(db, &id).map(drop)).await
    }

    /// Counts a failed attempt and schedules a retry. Later jobs of the conversation keep waiting behind this one.
    pub async fn postpone_job(&self, id: &str, delay: Duration, detail: &str) -> Result<()> {
        let values = (after(delay), detail.to_owned(), id.to_owned());
        let sql = "UPDATE jobs SET state = 'waiting', due_at = ?, detail = ?, attempts = attempts + 1, crashes = 0
                   WHERE id = ?";
        let postpone = move |db: &Connection| {
            db.run(sql, params![values.0, values.1, values.2])?;
            // A person may have answered or taken over while the run was failing.
            let needed_model = db.value("SELECT needs_model FROM jobs WHERE id = ?", [&values.2])? == Some(true);
            if needed_model && is_overtaken(db, &values.2)? { finish_without_model(db, &values.2) } else { Ok(()) }
        };
        self.db.write(postpone).await
    }

    /// Works like [`Self::postpone_job`] but counts no failed attempt. Use it when a job merely has to wait.
    pub(crate) async fn defer_job(&self, id: &str, delay: Duration, detail: &'static str) -> Result<()> {
        let sql = "UPDATE jobs SET state = 'waiting', due_at = ?, detail = ?, crashes = 0 WHERE id = ?";
        let values = (after(delay), detail, id.to_owned());
        self.db.write(move |db| db.run(sql, values).map(drop)).await
    }

    pub async fn park_job(&self, id: &str, state: Parked, detail: &str) -> Result<()> {
        let (id, detail) = (id.to_owned(), detail.to_owned());
        self.db.write(move |db| park(db, &id, state, &detail)).await
    }

    /// Counts a crash against this running job, or against all running jobs. Returns the id and persona of each job
    /// that is now quarantined.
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

    /// Requeues the jobs that an orderly shutdown interrupted.
    pub async fn release_running_jobs(&self) -> Result<()> {
        self.db.write(|db| db.run("UPDATE jobs SET state = 'ready' WHERE state = 'running'", []).map(drop)).await
    }
}

pub(super) fn load(db: &Connection, id: &str) -> rusqlite::Result<Option<Task>> {
    let sql = "SELECT jobs.thread, received_at, queued_at, attempts, envelope, ruling, needs_model, outcome
               FROM jobs JOIN job_contents USING (id) JOIN messages USING (id) WHERE id = ?";
    let task = |row: &rusqlite::Row| {
        Ok(Task {
            id: id.into(),
            thread: row.get(0)?,
            received_at: row.get(1)?,
            age: elapsed(row.get(2)?),
            attempts: row.get(3)?,
            work: match super::sql::json(row, 4)? {
                Work::Inbound(envelope) => Work::from(envelope),
                work => work,
            },
            ruling: row.get::<_, Option<String>>(5)?.map(|_| super::sql::name(row, 5)).transpose()?,
            needs_model: row.get(6)?,
            outcome: row.get::<_, Option<Json<_>>>(7)?.map(|json| json.0),
        })
    };
    Ok(db.rows(sql, [id], task)?.pop())
}

/// Returns whether a person has answered the job's message, or has taken over its conversation.
pub(super) fn is_overtaken(db: &Connection, id: &str) -> rusqlite::Result<bool> {
    match db.value("SELECT ruling = ? FROM jobs WHERE id = ?", params![Name(Ruling::Answered), id])? {
        Some(is_answered) => Ok(is_answered),
        None => Ok(super::hand_offs::colleague_for(db, id)?.is_some()),
    }
}

fn claim_runs(db: &Connection, room: usize, except: Option<String>, idle: bool) -> rusqlite::Result<Claim> {
    let due = "SELECT id FROM jobs WHERE state = 'waiting' AND due_at <= ? ORDER BY due_at LIMIT 256";
    for id in db.rows(due, [now()], |row| row.get::<_, String>(0))? {
        make_ready(db, &id)?;
    }
    let suspect = "SELECT id, persona FROM jobs INDEXED BY jobs_suspect WHERE state = 'ready' AND crashes >= 2 LIMIT 1";
    let suspects = db.rows(suspect, [], |row| row.try_into())?;
    let alone = idle && !suspects.is_empty();
    let jobs = match () {
        () if alone => mark_running(db, suspects)?,
        () if !suspects.is_empty() => Vec::new(),
        () => take_ready(db, true, room, except)?,
    };
    let next_due = db.value("SELECT min(due_at) FROM jobs WHERE state = 'waiting'", [])?.map(remaining);
    Ok(Claim { jobs, alone, next_due })
}

fn take_ready(
    db: &Connection,
    needs_model: bool,
    room: usize,
    except: Option<String>,
) -> rusqlite::Result<Vec<(String, String)>> {
    let ready = "state = 'ready' AND needs_model = ?2 AND crashes < 2";
    let sql = match except {
        None => format!(
            "SELECT id, persona FROM jobs INDEXED BY jobs_ready WHERE {ready} AND ?1 IS NULL ORDER BY turn, seq LIMIT ?3"
        ),
        // Query two index ranges, so that the skipped persona's backlog is never scanned.
        Some(_) => format!(
            "SELECT id, persona FROM (
                 SELECT * FROM jobs INDEXED BY jobs_ready_by_persona WHERE {ready} AND persona < ?1 UNION ALL
                 SELECT * FROM jobs INDEXED BY jobs_ready_by_persona WHERE {ready} AND persona > ?1
             ) ORDER BY turn, seq LIMIT ?3"
        ),
    };
    mark_running(db, db.rows(&sql, params![except, needs_model, room as i64], |row| row.try_into())?)
}

fn mark_running(db: &Connection, jobs: Vec<(String, String)>) -> rusqlite::Result<Vec<(String, String)>> {
    jobs.iter().try_for_each(|(id, _)| db.run("UPDATE jobs SET state = 'running' WHERE id = ?", [id]).map(drop))?;
    Ok(jobs)
}

/// A queue whose jobs run one at a time, in order. A conversation has one for jobs that need a model, one for the rest.
struct Line {
    thread: String,
    conversation: String,
    needs_model: bool,
}

const LINE: &str = "thread, conversation, needs_model";

impl Line {
    /// Runs `sql` and returns the line of the job that it yields.
    fn returned(db: &Connection, sql: &str, values: impl rusqlite::Params) -> rusqlite::Result<Option<Self>> {
        let line =
            |row: &rusqlite::Row| Ok(Self { thread: row.get(0)?, conversation: row.get(1)?, needs_model: row.get(2)? });
        Ok(db.rows(sql, values, line)?.pop())
    }

    /// Makes the line's oldest job ready, unless another of its jobs is ready, running or waiting for a retry.
    fn advance(&self, db: &Connection) -> rusqlite::Result<()> {
        let next: Option<String> = db.value(
            "SELECT id FROM jobs WHERE thread = ?1 AND conversation = ?2 AND needs_model = ?3 AND state = 'behind'
             AND NOT EXISTS (
                 SELECT 1 FROM jobs WHERE thread = ?1 AND conversation = ?2 AND needs_model = ?3
                 AND state IN ('ready', 'running', 'waiting'))
             ORDER BY seq LIMIT 1",
            params![self.thread, self.conversation, self.needs_model],
        )?;
        next.map_or(Ok(()), |id| make_ready(db, &id))
    }
}

pub(super) fn enqueue_message(
    db: &Connection,
    id: &MessageId,
    place: &Place,
    envelope: &Envelope,
    needs_model: bool,
) -> rusqlite::Result<()> {
    enqueue(db, params![id, envelope.persona, place.thread, place.conversation, needs_model, true, now()], id, envelope)
}

pub(super) fn enqueue_work(db: &Connection, id: &MessageId, place: &Place, work: &Work) -> rusqlite::Result<()> {
    enqueue(db, params![id, work.persona(), place.thread, place.conversation, false, false, now()], id, work)
}

fn enqueue(
    db: &Connection,
    row: impl rusqlite::Params,
    id: &MessageId,
    content: impl Serialize,
) -> rusqlite::Result<()> {
    let sql = "INSERT INTO jobs (id, persona, thread, conversation, needs_model, unfiled, queued_at, state, lane)
               VALUES (?1, ?, ?, ?, ?, ?, ?, 'behind', (SELECT lane FROM messages WHERE id = ?1))";
    db.run(sql, row)?;
    db.run("INSERT INTO job_contents (id, envelope) VALUES (?, ?)", params![id, Json(content)])?;
    advance_lines(db, id)
}

pub(super) fn remove(db: &Connection, id: &str) -> rusqlite::Result<bool> {
    let line = Line::returned(db, &format!("DELETE FROM jobs WHERE id = ? RETURNING {LINE}"), [id])?;
    line.map_or(Ok(false), |line| line.advance(db).map(|()| true))
}

fn park(db: &Connection, id: &str, state: Parked, detail: &str) -> rusqlite::Result<()> {
    db.run("UPDATE jobs SET state = ?, detail = ?, due_at = NULL WHERE id = ?", params![Name(state), detail, id])?;
    super::desk::set_status_by(db, id, super::Status::Open)?;
    if !matches!(state, Parked::Held) {
        events::run_failed(db, id, detail)?;
    }
    advance_lines(db, id)
}

/// Moves a job to the line that needs no model, after a person has stepped in. A running job notices by itself.
pub(super) fn finish_without_model(db: &Connection, id: &str) -> rusqlite::Result<()> {
    let sql = "UPDATE jobs SET needs_model = 0, state = 'behind', due_at = NULL, detail = NULL
               WHERE id = ? AND state != 'running'";
    db.run(sql, [id])?;
    advance_lines(db, id)
}

/// Advances both lines of the job's conversation, since the job may have just moved from one to the other.
pub(super) fn advance_lines(db: &Connection, id: &str) -> rusqlite::Result<()> {
    let Some(line) = Line::returned(db, &format!("SELECT {LINE} FROM jobs WHERE id = ?"), [id])? else { return Ok(()) };
    line.advance(db)?;
    Line { needs_model: !line.needs_model, ..line }.advance(db)
}

/// Makes the job ready, with fair queueing: it goes behind the ready jobs of its persona and lane, or near the front if
/// there are none. Each lane's step is four times that of the lane above, so it gets a quarter as many turns.
fn make_ready(db: &Connection, id: &str) -> rusqlite::Result<()> {
    let sql = "UPDATE jobs SET state = 'ready', due_at = NULL, turn = (1 << 2 * lane) + coalesce(
                   (SELECT max(turn) FROM jobs own WHERE state = 'ready' AND own.needs_model = jobs.needs_model
                    AND own.persona = jobs.persona AND own.lane = jobs.lane),
                   (SELECT min(turn) - 1 FROM jobs other WHERE state = 'ready' AND other.needs_model = jobs.needs_model),
                   0)
               WHERE id = ?";
    db.run(sql, [id]).map(drop)
}
