//! The runs of each responsibility, and the time up to which its schedule has been processed.

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::sql::{self, Json, Name, Sql};
use super::{History, Hub, Result};

/// How many runs are kept for each responsibility.
const RUNS_KEPT: u32 = 1000;
const RUN: &str = "id, responsibility, due_at, status, message, detail, finished_at";

#[derive(Serialize)]
pub struct ResponsibilityRow {
    pub name: String,
    pub file: String,
    pub schedule: String,
    pub timezone: Option<&'static str>,
    pub enabled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Queued,
    Running,
    Succeeded,
    Failed,
    SkippedMissed,
    SkippedOverlap,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledRun {
    pub id: i64,
    pub responsibility: String,
    pub due_at: DateTime<Utc>,
    pub status: RunStatus,
    /// The id of the run's message, which is also its thread's id. A queued run without one has yet to be accepted.
    pub message: Option<String>,
    pub detail: Option<String>,
    pub finished_at: Option<DateTime<Utc>>,
}

/// The state of a run's job in the hub.
#[derive(PartialEq)]
pub struct RunProgress {
    pub status: RunStatus,
    pub detail: Option<String>,
    pub finished_at: Option<DateTime<Utc>>,
}

impl History {
    /// Syncs the table with the files, and returns the time up to which each schedule is covered. A responsibility that
    /// is new, rescheduled or re-enabled starts from `now`. The rows of `bad_files` are left unchanged.
    pub async fn sync_responsibilities(
        &self,
        rows: Vec<ResponsibilityRow>,
        bad_files: Vec<String>,
        now: DateTime<Utc>,
    ) -> Result<Vec<DateTime<Utc>>> {
        let upsert = "INSERT INTO responsibilities VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
                      SET file = ?2, schedule = ?3, timezone = ?4, enabled = ?5,
                          covered_until = iif((schedule, timezone, enabled) IS (?3, ?4, ?5), covered_until, ?6)
                      RETURNING covered_until";
        let sync = move |db: &Connection| {
            db.run(
                "DELETE FROM responsibilities WHERE name NOT IN (SELECT value ->> 'name' FROM json_each(?))
                 AND file NOT IN (SELECT value FROM json_each(?))",
                params![Json(&rows), Json(bad_files)],
            )?;
            let covered = |ResponsibilityRow { name, file, schedule, timezone, enabled }| {
                let values = params![name, file, schedule, timezone, enabled, now.timestamp_millis()];
                db.prepare_cached(upsert)?.query_row(values, |row| sql::time(row, 0))
            };
            rows.into_iter().map(covered).collect()
        };
        self.db.write(sync).await
    }

    /// Records the `missed` due times with their reasons, adds a run for `due`, and advances the schedule to `until`.
    pub async fn cover(
        &self,
        name: &str,
        missed: Vec<(DateTime<Utc>, String)>,
        due: Option<DateTime<Utc>>,
        until: DateTime<Utc>,
    ) -> Result<()> {
        let name = name.to_owned();
        let cover = move |db: &Connection| {
            for (due, detail) in &missed {
                add_run(db, &name, *due, RunStatus::SkippedMissed, Some(detail))?;
            }
            match due {
                Some(due) if is_under_way(db, &name)? => {
                    add_run(db, &name, due, RunStatus::SkippedOverlap, Some("the run before it had not ended"))?
                }
                Some(due) => add_run(db, &name, due, RunStatus::Queued, None)?,
                None => None,
            };
            let sql = "UPDATE responsibilities SET covered_until = ? WHERE name = ?";
            db.run(sql, params![until.timestamp_millis(), name])?;
            db.run(
                "DELETE FROM responsibility_runs WHERE responsibility = ?1 AND status NOT IN ('queued', 'running') AND due_at < (
                     SELECT due_at FROM responsibility_runs WHERE responsibility = ?1 ORDER BY due_at DESC LIMIT 1 OFFSET ?2)",
                params![name, RUNS_KEPT - 1],
            )
        };
        self.db.write(cover).await.map(drop)
    }

    /// Queues a run outside the schedule. Returns its id, or `None` if another run is under way.
    pub async fn queue_run(&self, name: &str, at: DateTime<Utc>) -> Result<Option<i64>> {
        let name = name.to_owned();
        let queue = move |db: &Connection| match is_under_way(db, &name)? {
            true => Ok(None),
            false => add_run(db, &name, at, RunStatus::Queued, None),
        };
        self.db.write(queue).await
    }

    /// Returns the runs whose status may still change. That includes failed runs, which the operator can retry.
    pub async fn unsettled_runs(&self) -> Result<Vec<ScheduledRun>> {
        let sql = format!("SELECT {RUN} FROM responsibility_runs WHERE status IN ('queued', 'running', 'failed')");
        self.db.read(move |db| db.rows(&sql, [], run)).await
    }

    /// Updates the run's status. Success is final, so that a slower observer cannot overwrite it.
    pub async fn update_run(&self, id: i64, message: Option<String>, progress: RunProgress) -> Result<()> {
        let finished_at = progress.finished_at.map(|at| at.timestamp_millis());
        let values = (message, Name(progress.status), progress.detail, finished_at, id);
        let sql =
            "UPDATE responsibility_runs SET message = coalesce(?, message), status = ?, detail = ?, finished_at = ?
                   WHERE id = ? AND status != 'succeeded'";
        self.db.write(move |db| db.run(sql, values).map(drop)).await
    }

    /// Returns the runs of one responsibility or of all, latest first.
    pub async fn scheduled_runs(&self, name: Option<String>, limit: u32) -> Result<Vec<ScheduledRun>> {
        let sql = format!(
            "SELECT {RUN} FROM responsibility_runs WHERE responsibility = coalesce(?, responsibility) COLLATE NOCASE
             ORDER BY due_at DESC LIMIT ?"
        );
        self.db.read(move |db| db.rows(&sql, params![name, limit], run)).await
    }
}

impl Hub {
    /// Returns the progress of each message's run. A message that left the queue without a run counts as failed.
    pub async fn run_progress(&self, messages: Vec<String>) -> Result<Vec<RunProgress>> {
        let sql = "SELECT CASE WHEN finished_at IS NOT NULL THEN 'succeeded'
                               WHEN state = 'running' THEN 'running'
                               WHEN state IS NULL OR state IN ('failed', 'quarantined') THEN 'failed'
                               ELSE 'queued' END,
                          iif(finished_at IS NULL, detail, NULL), finished_at
                   FROM json_each(?) wanted LEFT JOIN jobs ON jobs.id = value LEFT JOIN runs ON message = value
                   ORDER BY wanted.key";
        let progress = |row: &Row| {
            Ok(RunProgress { status: sql::name(row, 0)?, detail: row.get(1)?, finished_at: optional_time(row, 2)? })
        };
        self.db.read(move |db| db.rows(sql, [Json(messages)], progress)).await
    }
}

fn is_under_way(db: &Connection, name: &str) -> rusqlite::Result<bool> {
    let sql = "SELECT 1 FROM responsibility_runs WHERE responsibility = ? AND status IN ('queued', 'running')";
    Ok(db.value::<bool>(sql, [name])?.is_some())
}

/// Inserts a run and returns its id, or `None` if this due time already has a run.
fn add_run(
    db: &Connection,
    name: &str,
    due: DateTime<Utc>,
    status: RunStatus,
    detail: Option<&str>,
) -> rusqlite::Result<Option<i64>> {
    db.value(
        "INSERT OR IGNORE INTO responsibility_runs (responsibility, due_at, status, detail) VALUES (?, ?, ?, ?) RETURNING id",
        params![name, due.timestamp_millis(), Name(status), detail],
    )
}

fn optional_time(row: &Row, column: usize) -> rusqlite::Result<Option<DateTime<Utc>>> {
    Ok(row.get::<_, Option<i64>>(column)?.and_then(DateTime::from_timestamp_millis))
}

fn run(row: &Row) -> rusqlite::Result<ScheduledRun> {
    Ok(ScheduledRun {
        id: row.get(0)?,
        responsibility: row.get(1)?,
        due_at: sql::time(row, 2)?,
        status: sql::name(row, 3)?,
        message: row.get(4)?,
        detail: row.get(5)?,
        finished_at: optional_time(row, 6)?,
    })
}
