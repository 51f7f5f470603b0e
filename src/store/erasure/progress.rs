//! Records an erasure's progress, so that it can be finished after an interruption at any point.

use std::collections::BTreeSet;

use rusqlite::{Connection, params};

use crate::store::sql::{Json, Sql};
use crate::store::{Hub, IdentityId, Result};

impl Hub {
    /// Records the erasure before anything is deleted. Returns `changed` plus the threads that earlier attempts
    /// changed. Also deletes what the `runs` stored with the `remember` tool, since they had read the person's words.
    pub(crate) async fn begin_erasure(
        &self,
        id: IdentityId,
        reached: BTreeSet<String>,
        mut changed: BTreeSet<String>,
        runs: Vec<String>,
    ) -> Result<Vec<String>> {
        let begin = move |db: &Connection| {
            let earlier = db.value::<Json<Vec<String>>>("SELECT changed FROM erasures WHERE identity = ?", [id])?;
            changed.extend(earlier.into_iter().flat_map(|Json(threads)| threads));
            db.run("INSERT OR REPLACE INTO erasures VALUES (?, ?, ?)", params![id, Json(reached), Json(&changed)])?;
            let sql = "DELETE FROM memories WHERE tool = 'remember' AND message IN (SELECT value FROM json_each(?))";
            db.run(sql, [Json(runs)]).map(|_| Vec::from_iter(changed))
        };
        self.db.write(begin).await
    }

    /// Returns the identity id of each unfinished erasure, and whether that identity still exists.
    pub(crate) async fn unfinished_erasures(&self) -> Result<Vec<(IdentityId, bool)>> {
        let sql = "SELECT identity, identity IN (SELECT id FROM identities) FROM erasures";
        self.db.read(move |db| db.rows(sql, [], |row| row.try_into())).await
    }

    /// Marks these erasures as finished. Call it after the database file has been rebuilt.
    pub(crate) async fn end_erasures(&self, ids: Vec<IdentityId>) -> Result<()> {
        let sql = "DELETE FROM erasures WHERE identity IN (SELECT value FROM json_each(?))";
        self.db.write(move |db| db.run(sql, [Json(ids)]).map(drop)).await
    }
}
