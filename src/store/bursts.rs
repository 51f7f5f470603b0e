//! Bursts: several mails from one person that are queued in one conversation. The last mail's run answers them all.

use std::collections::HashMap;

use rusqlite::Connection;

use super::sql::{self, Sql};
use super::{Hub, Result, Ruling};
use crate::envelope::Envelope;
use crate::ids::MessageId;

impl Hub {
    /// Returns the message queued next after `id` in its conversation, or `None` if the run for `id` has begun to act.
    /// If the operator insisted on a run for `id`, the next run must be insisted on too, so that nothing can hold it
    /// back.
    pub(crate) async fn next_in_line(&self, id: &str) -> Result<Option<(MessageId, Envelope)>> {
        let sql = "SELECT next.id, envelope FROM jobs this
                   JOIN jobs next INDEXED BY jobs_by_thread USING (thread, conversation, needs_model)
                   JOIN job_contents ON job_contents.id = next.id
                   WHERE this.id = ?1 AND needs_model AND next.state = 'behind' AND next.seq > this.seq
                   AND NOT EXISTS (SELECT 1 FROM journal WHERE job = ?1)
                   AND (this.ruling IS NOT ?2 OR NOT EXISTS (
                       SELECT 1 FROM jobs WHERE thread = this.thread AND conversation = this.conversation
                       AND state = 'behind' AND seq <= next.seq AND ruling IS NOT ?2))
                   ORDER BY next.seq LIMIT 1";
        let values = (id, sql::Name(Ruling::ForceRunResult));
        Ok(self.db.look_up(|db| db.rows(sql, values, |row| Ok((row.get(0)?, sql::json(row, 1)?)))).await?.pop())
    }

    /// Records that the run for `later` answers this message, and any messages that were deferred to this one.
    pub(crate) async fn answer_with(&self, id: &str, later: MessageId) -> Result<()> {
        let (sql, id) = ("UPDATE messages SET answered_with = ?1 WHERE id = ?2 OR answered_with = ?2", id.to_owned());
        self.db.write(move |db| db.run(sql, (later, id)).map(drop)).await
    }

    /// Returns how many earlier messages were deferred to this message's run.
    pub(crate) async fn left_to(&self, id: &str) -> Result<u32> {
        let sql = "SELECT count(*) FROM messages WHERE answered_with = ?";
        Ok(self.db.look_up(|db| db.value(sql, [id])).await?.unwrap_or(0))
    }

    /// Maps each of `messages` that was deferred to a later message to the id of that later message.
    pub(crate) async fn answered_with(&self, messages: Vec<String>) -> Result<HashMap<String, String>> {
        let sql = "SELECT messages.id, answered_with FROM json_each(?) CROSS JOIN messages ON messages.id = value
                   WHERE answered_with IS NOT NULL";
        let read = move |db: &Connection| db.rows(sql, [sql::Json(messages)], |row| row.try_into());
        Ok(self.db.read(read).await?.into_iter().collect())
    }
}
