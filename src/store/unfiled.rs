//! Messages that are accepted, and that their jobs have yet to write to history.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::{Connection, params};

use super::sql::{Json, Sql};
use super::{Filed, Histories, Hub, Relation, Result, jobs};
use crate::envelope::Handling;
use crate::ids::{MessageId, ThreadId};
use crate::work::Work;

/// How many messages are loaded into memory at once.
const BATCH: u32 = 200;
/// Filing takes milliseconds, so a job that takes longer has crashed. The waiting run then goes on without its reply.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

impl Hub {
    /// Files the accepted messages of one thread, or of all threads, now. Call this before showing threads. It makes a
    /// message visible as soon as it is accepted, without a second fsync before the `250`.
    pub(crate) async fn file_accepted(&self, histories: &Histories, thread: Option<&str>) -> Result<()> {
        loop {
            let thread = thread.map(String::from);
            let (ids, found) = self.db.read(move |db| unfiled(db, thread)).await?;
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

type ByPersona = BTreeMap<String, Vec<Filed>>;

/// Returns the ids of the unfiled messages and the records to file, oldest first. The records include committed replies
/// in the same threads, because a reply can be delivered and answered before its job has filed it.
fn unfiled(db: &Connection, thread: Option<String>) -> rusqlite::Result<(Vec<String>, ByPersona)> {
    let sql = match thread {
        Some(_) => "SELECT id FROM jobs INDEXED BY jobs_by_thread WHERE thread = ?1 AND unfiled ORDER BY seq LIMIT ?2",
        None => "SELECT id FROM jobs WHERE unfiled AND ?1 IS NULL ORDER BY seq LIMIT ?2",
    };
    let ids: Vec<String> = db.rows(sql, params![thread, BATCH], |row| row.get(0))?;
    let with_replies = "WITH waiting AS (SELECT id, thread FROM jobs WHERE id IN (SELECT value FROM json_each(?)))
        SELECT id FROM jobs JOIN job_contents USING (id)
        WHERE thread IN (SELECT thread FROM waiting) AND (outcome IS NOT NULL OR id IN (SELECT id FROM waiting))
        ORDER BY seq";
    let mut found = ByPersona::new();
    for id in db.rows(with_replies, [Json(&ids)], |row| row.get::<_, String>(0))? {
        let Some(task) = jobs::load(db, &id)? else { continue };
        let answers = if matches!(task.work, Work::Inbound(_)) { Some(&task.id) } else { task.work.answers() };
        let relation = Relation { job: Some(task.id.clone()), answers: answers.cloned() };
        let job = task.into_job();
        let set_aside = match &job.envelope.handling {
            Handling::Keep(reason) => Some(reason.clone()),
            Handling::Hold(_) | Handling::OverBudget(_) => Some("held".into()),
            _ => None,
        };
        let filed = found.entry(job.envelope.persona.clone()).or_default();
        filed.extend(ids.contains(&id).then(|| Filed { record: job.record(set_aside), relation: Relation::default() }));
        let replies = job.outcome.into_iter().flat_map(|outcome| outcome.records);
        filed.extend(replies.map(|record| Filed { record, relation: relation.clone() }));
    }
    Ok((ids, found))
}
