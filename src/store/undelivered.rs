//! Mail that reached nobody. The operator still sees it in its thread, but it is kept out of prompts and summaries.

use std::collections::HashSet;

use rusqlite::Connection;

use super::memory::summaries;
use super::sql::{Json, Sql};
use super::{Direction, Hub, Record, Result};

const REACHED_NOBODY: &str = "SELECT parcel FROM deliveries WHERE parcel IN (SELECT value FROM json_each(?))
    GROUP BY parcel HAVING min(state IN ('failed', 'dropped'))";

impl Hub {
    /// Removes from `records` the mail that was dropped or has failed for all of its recipients.
    pub(crate) async fn without_undelivered(&self, mut records: Vec<Record>) -> Result<Vec<Record>> {
        let sent = records.iter().filter(|record| record.direction == Direction::Outbound);
        let sent: Vec<_> = sent.map(|record| &record.id).collect();
        if !sent.is_empty() {
            let lost = self.db.look_up(|db| db.rows(REACHED_NOBODY, [Json(sent)], |row| row.get(0))).await?;
            let lost: HashSet<String> = lost.into_iter().collect();
            records.retain(|record| !lost.contains(&record.id));
        }
        Ok(records)
    }
}

/// Takes the parcel out of its thread's summaries if it reached nobody. Call it after a copy is dropped or has failed.
pub(super) fn leave_out_of_summaries(db: &Connection, parcel: &str) -> rusqlite::Result<()> {
    let sql = format!(
        "SELECT thread, received_at FROM outbox JOIN messages ON messages.id = job
         WHERE purpose != 'notice' AND outbox.id IN ({REACHED_NOBODY})"
    );
    let found = db.rows(&sql, [Json([parcel])], |row| <(String, i64)>::try_from(row))?;
    found.into_iter().try_for_each(|(thread, since)| summaries::take_back(db, &thread, since))
}
