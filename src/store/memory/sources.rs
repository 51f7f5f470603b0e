//! Records what each run has read, so that a statement can be traced to the threads that it may have spread to.

use std::collections::BTreeSet;

use rusqlite::types::ToSqlOutput;
use rusqlite::{Connection, ToSql, params};
use serde::{Serialize, Serializer};

use super::MemoryId;
use crate::store::sql::{Json, Sql};
use crate::store::{Hub, Result, Trace};

/// Something that a run can read besides its own thread.
#[derive(Clone)]
pub(crate) enum RunSource {
    Memory(MemoryId),
    /// The summary of the thread with this id.
    Summary(String),
    /// Messages of the thread with this id.
    Mail(String),
}

impl std::fmt::Display for RunSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Memory(id) => write!(f, "memory:{id}"),
            Self::Summary(thread) => write!(f, "summary:{thread}"),
            Self::Mail(thread) => write!(f, "mail:{thread}"),
        }
    }
}

impl Serialize for RunSource {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl ToSql for RunSource {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.to_string().into())
    }
}

impl Hub {
    /// Records what a tool has shown to this job's run. Nothing is recorded for a rehearsal, which has no job.
    pub(crate) async fn record_sources(&self, job: &str, sources: Vec<RunSource>) -> Result<()> {
        let job = job.to_owned();
        if sources.is_empty() {
            return Ok(());
        }
        self.db.write(move |db| record(db, &job, &sources)).await
    }

    /// The memories that the message's run was shown, by its prompt or by a tool.
    pub(crate) async fn memories_read_by(&self, message: &str) -> Result<Vec<MemoryId>> {
        let sql =
            "SELECT CAST(substr(source, 8) AS INTEGER) FROM run_sources WHERE message = ? AND source LIKE 'memory:%'";
        self.db.look_up(|db| db.rows(sql, [message], |row| row.get(0))).await
    }
}

/// Records the prompt's sources, in the transaction that commits the job's reply. They include the mail of the threads
/// that this one branched from, which the run is shown too.
pub(in crate::store) fn record_prompt(db: &Connection, job: &str, trace: &Trace) -> rusqlite::Result<()> {
    let sql = "WITH RECURSIVE earlier (thread) AS (
                   SELECT parent FROM jobs JOIN thread_branches USING (thread) WHERE id = ?
                   UNION SELECT parent FROM earlier JOIN thread_branches USING (thread))
               SELECT thread FROM earlier";
    let mut sources = db.rows(sql, [job], |row| row.get(0).map(RunSource::Mail))?;
    sources.extend(trace.memories.iter().copied().map(RunSource::Memory));
    sources.extend(trace.summaries.iter().cloned().map(RunSource::Summary));
    if sources.is_empty() { Ok(()) } else { record(db, job, &sources) }
}

fn record(db: &Connection, job: &str, sources: &[RunSource]) -> rusqlite::Result<()> {
    let values = params![job, Json(sources)];
    db.run(
        "INSERT OR IGNORE INTO run_sources SELECT value, jobs.id FROM jobs, json_each(?2) WHERE jobs.id = ?1",
        values,
    )?;
    // Pass the sources' withdrawals on to this thread. Mail still contains withdrawn statements, so it always counts. A
    // memory or a summary counts only if the run may have read it before the withdrawal.
    let sql = "INSERT OR IGNORE INTO withdrawn_sources
               SELECT kind.value || thread, withdrawal
               FROM json_each(?2) read CROSS JOIN withdrawn_sources known ON known.source = read.value
               CROSS JOIN withdrawals ON withdrawals.id = withdrawal CROSS JOIN messages ON messages.id = ?1
               CROSS JOIN json_each('[\"summary:\", \"mail:\"]') kind
               WHERE read.value LIKE 'mail:%' OR at >= received_at";
    db.run(sql, values).map(drop)
}

/// Returns `threads`, the threads whose runs have read one of `memories`, and all that have read those, transitively.
pub(in crate::store) fn threads_reached(
    db: &Connection,
    memories: &[MemoryId],
    threads: impl IntoIterator<Item = String>,
) -> rusqlite::Result<BTreeSet<String>> {
    let sql = "WITH RECURSIVE reached (thread) AS (
                   SELECT value FROM json_each(?2)
                   UNION SELECT thread FROM json_each(?1) CROSS JOIN run_sources ON run_sources.source = 'memory:' || value
                         CROSS JOIN messages ON messages.id = message
                   UNION SELECT messages.thread FROM reached
                         CROSS JOIN run_sources ON run_sources.source IN ('summary:' || reached.thread, 'mail:' || reached.thread)
                         CROSS JOIN messages ON messages.id = message)
               SELECT thread FROM reached";
    Ok(db.rows(sql, (Json(memories), Json(Vec::from_iter(threads))), |row| row.get(0))?.into_iter().collect())
}
