//! Deletes data that is older than the retention period. Anything unfinished is kept.

use rusqlite::{Connection, params};

use super::sql::{Json, Sql};
use super::{History, Hub, Result, threading, traces};
use crate::envelope::first_id_at;

/// How many rows are deleted in one transaction, so that incoming mail never waits long.
const BATCH: i64 = 200;

const UNFINISHED: &str = "SELECT id FROM jobs UNION SELECT message FROM drafts WHERE state IN ('pending', 'stale')
    UNION SELECT message FROM follow_ups UNION SELECT message FROM hand_offs
    UNION SELECT message FROM errands WHERE state IN ('proposed', 'open')
    UNION SELECT message FROM invitations WHERE ends_at > unixepoch() * 1000";

impl Hub {
    /// Returns the messages that a job, draft, follow-up, hand-off, errand or meeting still depends on.
    pub async fn unfinished_messages(&self) -> Result<Vec<String>> {
        self.db.read(|db| db.rows(UNFINISHED, [], |row| row.get(0))).await
    }

    /// Deletes old messages and sent mail, and the episodes and summaries made from them. Facts about people stay.
    pub async fn expire(&self, before: i64) -> Result<()> {
        let mut expired = 0;
        while let count @ 1.. = self.db.write(move |db| expire_some(db, before)).await? {
            expired += count;
        }
        let forgotten_drafts =
            "DELETE FROM agent_drafts WHERE updated_at < ? AND (send_at IS NULL OR failure NOT NULL)";
        self.db.write(move |db| db.run(forgotten_drafts, [before])).await?;
        if expired > 0 {
            let tidy = |db: &Connection| {
                threading::drop_empty_threads(db, None)?;
                super::memory::withdrawals::drop_needless(db)?;
                traces::drop_unused_layers(db)
            };
            self.db.write(tidy).await?;
        }
        Ok(())
    }
}

fn expire_some(db: &Connection, before: i64) -> rusqlite::Result<usize> {
    let messages = format!(
        "DELETE FROM messages WHERE id IN (
        SELECT id FROM messages WHERE id < ?1 AND id NOT IN ({UNFINISHED}) LIMIT ?2) RETURNING original"
    );
    let parcels = "DELETE FROM outbox WHERE id IN (
        SELECT id FROM outbox WHERE id < ?1 AND state = 'settled' AND queued_at < ?3 LIMIT ?2) RETURNING original";
    let mut originals: Vec<Option<i64>> = db.rows(&messages, params![first_id_at(before), BATCH], |row| row.get(0))?;
    originals
        .extend(db.rows(parcels, params![first_id_at(before), BATCH, before], |row| row.get::<_, Option<i64>>(0))?);
    // Keep an original that is still in use, since one mail may have reached several personas.
    db.run(
        "DELETE FROM originals WHERE id IN (SELECT value FROM json_each(?))
            AND NOT EXISTS (SELECT 1 FROM messages WHERE original = originals.id)",
        [Json(&originals)],
    )?;
    let episodes = "DELETE FROM memories WHERE id IN (
        SELECT id FROM memories WHERE tier = 'episode' AND message IS NOT NULL AND at < ? LIMIT ?)";
    let summaries = "DELETE FROM summaries WHERE id IN (SELECT id FROM summaries WHERE at < ? LIMIT ?)";
    Ok(originals.len() + db.run(episodes, [before, BATCH])? + db.run(summaries, [before, BATCH])?)
}

impl History {
    /// Deletes the messages from before `before`, except the `unfinished` ones. Returns how many were deleted.
    pub async fn expire(&self, before: i64, unfinished: &[String]) -> Result<usize> {
        let sql = "DELETE FROM messages WHERE seq IN (
                SELECT seq FROM messages WHERE id < ?1 AND at < ?2
                    AND coalesce(job, id) NOT IN (SELECT value FROM json_each(?3)) LIMIT ?4)
            RETURNING thread";
        let mut expired = 0;
        loop {
            let values = (first_id_at(before), before, Json(unfinished.to_vec()), BATCH);
            let expire = move |db: &Connection| {
                let threads: Vec<String> = db.rows(sql, values, |row| row.get(0))?;
                let emptied = "DELETE FROM threads WHERE id IN (SELECT value FROM json_each(?))
                    AND NOT EXISTS (SELECT 1 FROM messages WHERE thread = threads.id)";
                db.run(emptied, [Json(&threads)]).map(|_| threads.len())
            };
            match self.db.write(expire).await? {
                0 => return Ok(expired),
                count => expired += count,
            }
        }
    }
}
