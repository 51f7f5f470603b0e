//! Messages that are accepted, and that their jobs have yet to write to history.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::{Connection, params};

use super::sql::{Json, Sql};
use super::{Histories, Hub, Record, Result, jobs};
use crate::envelope::Handling;
use crate::ids::{MessageId, ThreadId};

/// Messages that are held in memory at once.
const BATCH: u32 = 200;
/// Filing takes milliseconds, so a job that takes longer has crashed, and the run goes on without its reply.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

impl Hub {
    /// Writes them to history now, those of one thread or all. Whoever is about to show threads calls this, so a
    /// message is visible from its `250` without a second fsync before that.
    pub(crate) async fn file_accepted(&self, histories: &Histories, thread: Option<&str>) -> Result<()> {
        loop {
            let thread = thread.map(String::from);
            let found = self.db.read(move |db| unfiled(db, thread)).await?;
            let ids: Vec<_> = found.values().flatten().map(|record| record.id.clone()).collect();
            if ids.is_empty() {
                return Ok(());
            }
            for (persona, records) in found {
                histories.of(&persona).await?.file_pending(records).await?;
            }
            let is_last = ids.len() < BATCH as usize;
            let sql = "UPDATE jobs SET unfiled = 0 WHERE id IN (SELECT value FROM json_each(?))";
            self.db.write(move |db| db.run(sql, [Json(ids)])).await?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Waits until history has the replies that other jobs in these threads have committed. Someone in another
    /// conversation can answer such a reply before its job has filed it.
    pub(crate) async fn await_filing(&self, threads: &[ThreadId], asking: &MessageId) -> Result<()> {
        let sql = "SELECT 1 FROM json_each(?) CROSS JOIN jobs INDEXED BY jobs_by_thread ON thread = value
                   JOIN job_contents ON job_contents.id = jobs.id
                   WHERE state = 'running' AND jobs.id != ? AND outcome IS NOT NULL";
        let mut changes = self.changes();
        let wait = async {
            while self.db.look_up(|db| db.value::<bool>(sql, params![Json(threads), asking])).await?.is_some() {
                let _ = changes.changed().await;
            }
            Ok(())
        };
        tokio::time::timeout(LONGEST_WAIT, wait).await.unwrap_or(Ok(()))
    }
}

/// By persona, oldest first.
fn unfiled(db: &Connection, thread: Option<String>) -> rusqlite::Result<BTreeMap<String, Vec<Record>>> {
    let sql = match thread {
        Some(_) => "SELECT id FROM jobs INDEXED BY jobs_by_thread WHERE thread = ?1 AND unfiled ORDER BY seq LIMIT ?2",
        None => "SELECT id FROM jobs WHERE unfiled AND ?1 IS NULL ORDER BY seq LIMIT ?2",
    };
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for id in db.rows(sql, params![thread, BATCH], |row| row.get::<_, String>(0))? {
        let Some(job) = jobs::load(db, &id)?.map(super::Task::into_job) else { continue };
        let set_aside = match &job.envelope.handling {
            Handling::Keep(reason) => Some(reason.clone()),
            Handling::Hold(_) | Handling::OverBudget(_) => Some("held".into()),
            _ => None,
        };
        found.entry(job.envelope.persona.clone()).or_default().push(job.record(set_aside));
    }
    Ok(found)
}
