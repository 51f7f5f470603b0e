//! What puts a reply that waits for approval out of date.

use rusqlite::{Connection, params};

use super::now;
use super::sql::Sql;
use crate::contact::Contact;

/// Only a party's mail overtakes a reply: anyone can join a thread by citing it.
pub(super) fn mark_stale(db: &Connection, thread: &str) -> rusqlite::Result<()> {
    let sql = "UPDATE drafts SET state = 'stale'
        WHERE thread = ?1 AND state IN ('pending', 'stale') AND proposal -> '$.reply' IS NOT NULL AND EXISTS (
            SELECT 1 FROM jobs JOIN job_contents later USING (id) JOIN messages USING (id)
            WHERE jobs.thread = ?1 AND id > drafts.message AND later.envelope ->> '$.handling' = 'run'
            AND NOT later.envelope ->> '$.scheduled'
            AND speaker IN (SELECT value FROM json_each(drafts.envelope, '$.message.parties')))";
    db.run(sql, [thread]).map(drop)
}

/// A person answers here now, so a reply that waits for approval is out of date.
pub(super) fn take_over(db: &Connection, message: &str, colleague: &Contact) -> rusqlite::Result<()> {
    let sql = "INSERT OR REPLACE INTO hand_offs SELECT thread, id, ?, ? FROM messages WHERE id = ? RETURNING thread";
    let thread: Option<String> = db.value(sql, params![colleague, now(), message])?;
    let sql = "UPDATE drafts SET state = 'stale'
        WHERE thread = ? AND state IN ('pending', 'stale') AND proposal -> '$.reply' IS NOT NULL";
    db.run(sql, [thread]).map(drop)
}
