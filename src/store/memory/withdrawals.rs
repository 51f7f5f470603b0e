//! Statements that the operator has withdrawn from a thread. The stored mail still contains them, so prompts and later
//! summaries have to allow for that.

use std::collections::HashMap;

use rusqlite::{Connection, Row, params};

use super::{MemoryId, Redaction, RunSource};
use crate::store::sql::{Json, Sql, json};
use crate::store::{Hub, IdentityId, Result, now};

pub(crate) struct Withdrawal {
    pub redaction: Redaction,
    pub correction: Option<MemoryId>,
    /// The messages in which somebody stated it, by id.
    pub stated_in: HashMap<String, Stated>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stated {
    InItsWords,
    /// The memory rewords the message, so the statement cannot be located in it and the whole text is dropped.
    InOtherWords,
}

impl Hub {
    /// Returns the withdrawals that apply to the thread's mail, newest first.
    pub(crate) async fn withdrawals_from(&self, thread: &str) -> Result<Vec<Withdrawal>> {
        let sql = "SELECT redaction, correction, (
                       SELECT json_group_object(substr(source, instr(source, ':') + 1), json(iif(source LIKE 'whole:%', 'true', 'false')))
                       FROM withdrawn_sources WHERE withdrawal = id AND (source LIKE 'message:%' OR source LIKE 'whole:%'))
                   FROM withdrawn_sources CROSS JOIN withdrawals ON id = withdrawal WHERE source = ? ORDER BY id DESC";
        let read = |row: &Row| {
            let how = |(id, is_whole)| (id, if is_whole { Stated::InOtherWords } else { Stated::InItsWords });
            let stated_in = json::<HashMap<String, bool>>(row, 2)?.into_iter().map(how).collect();
            Ok(Withdrawal { redaction: json(row, 0)?, correction: row.get(1)?, stated_in })
        };
        self.db.look_up(|db| db.rows(sql, [RunSource::Mail(thread.into())], read)).await
    }
}

/// Whether an earlier withdrawal has taken words out of the message's episodes.
pub(super) fn has_touched(db: &Connection, message: &Option<String>) -> rusqlite::Result<bool> {
    Ok(db.value::<bool>("SELECT 1 FROM withdrawn_sources WHERE source = 'message:' || ?", [message])?.is_some())
}

pub(super) fn record(
    db: &Connection,
    owner: Option<IdentityId>,
    Withdrawal { redaction, correction, stated_in }: &Withdrawal,
    sources: Vec<RunSource>,
) -> rusqlite::Result<()> {
    db.run("INSERT INTO withdrawals VALUES (NULL, ?, ?, ?, ?)", params![owner, correction, Json(redaction), now()])?;
    let stated = stated_in.iter().map(|(id, how)| match how {
        Stated::InItsWords => format!("message:{id}"),
        Stated::InOtherWords => format!("whole:{id}"),
    });
    let sources: Vec<_> = sources.iter().map(ToString::to_string).chain(stated).collect();
    let sql = "INSERT OR IGNORE INTO withdrawn_sources SELECT value, ? FROM json_each(?)";
    db.run(sql, params![db.last_insert_rowid(), Json(sources)]).map(drop)
}

/// Deletes the withdrawals whose threads have no mail left. Does nothing while a job runs, as it may have read one.
pub(in crate::store) fn drop_needless(db: &Connection) -> rusqlite::Result<()> {
    let sql = "DELETE FROM withdrawals WHERE id NOT IN (
                   SELECT withdrawal FROM withdrawn_sources WHERE source LIKE 'mail:%'
                   AND substr(source, 6) IN (SELECT thread FROM messages))
               AND NOT EXISTS (SELECT 1 FROM jobs WHERE state = 'running')";
    db.run(sql, []).map(drop)
}
