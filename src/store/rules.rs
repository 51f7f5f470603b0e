//! The state that rules keep between messages, and the budget for notes to the owner.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::sql::{Sql, after};
use super::{Hub, Parcel, Result, budgets, now, outbox};

/// Runs older than this many milliseconds are not counted, since their matter is taken to be settled.
const COUNTED_FOR: i64 = 7 * 24 * 3600 * 1000;

impl Hub {
    pub(crate) async fn hold_by_rule(&self, message: &str) -> Result<()> {
        let (sql, id) = (
            "INSERT OR REPLACE INTO rule_holds SELECT conversation, id FROM messages WHERE id = ?",
            message.to_owned(),
        );
        self.db.write(move |db| db.run(sql, [id]).map(drop)).await
    }

    pub(crate) async fn is_held_by_rule(&self, message: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM messages JOIN rule_holds USING (conversation) WHERE id = ?";
        Ok(self.db.look_up(|db| db.value::<bool>(sql, [message])).await?.is_some())
    }

    /// Counts this message's run, and returns how many earlier runs are counted for its conversation.
    pub(crate) async fn count_run(&self, message: &str) -> Result<u32> {
        let message = message.to_owned();
        let count = move |db: &Connection| {
            db.run(
                "INSERT OR IGNORE INTO counted_runs SELECT id, conversation, ? FROM messages WHERE id = ?",
                params![now(), message],
            )?;
            let sql = "SELECT count(*) FROM counted_runs this JOIN counted_runs other USING (conversation)
                       JOIN runs ON runs.message = other.message WHERE this.message = ? AND other.at > ?";
            db.value(sql, params![message, now() - COUNTED_FOR])
        };
        Ok(self.db.write(count).await?.unwrap_or(0))
    }

    /// Queues the parcel, idempotently. Returns false, and queues nothing, if one of the daily `budgets` is spent.
    pub(crate) async fn send_within(&self, job: &str, parcel: Parcel, budgets: Vec<(String, u32)>) -> Result<bool> {
        let (job, size) = (job.to_owned(), parcel.body.len());
        let send = move |db: &Connection| {
            if outbox::has(db, &parcel.id)? {
                return Ok(true);
            }
            for (budget, limit) in &budgets {
                let sql = "SELECT sum(amount) FROM budget_charges WHERE budget = ? AND expires_at > ?";
                if db.value(sql, params![budget, now()])?.unwrap_or(0) >= *limit {
                    return Ok(false);
                }
            }
            budgets.iter().try_for_each(|(budget, _)| budgets::add(db, budget, after(Duration::from_hours(24)), 1))?;
            outbox::enqueue_for(db, &parcel, Some(&job)).map(|()| true)
        };
        let is_sent = self.db.write_sized(size, send).await?;
        self.new_parcels.notify_one();
        Ok(is_sent)
    }
}
