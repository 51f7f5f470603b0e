//! Which drafts have a copy in a mailbox's Drafts folder, from where a person may send them.

use rusqlite::{Connection, params};

use super::drafts::select;
use super::sql::Sql;
use super::{Draft, Hub, Result};

impl Hub {
    /// The persona's replies that wait for a decision and have no copy in `mailbox` yet.
    pub(crate) async fn drafts_to_copy(&self, persona: &str, mailbox: &str) -> Result<Vec<Draft>> {
        let filter = "state IN ('pending', 'stale') AND state = 'pending' AND proposal -> '$.reply' IS NOT NULL
            AND envelope ->> '$.persona' = ? AND id NOT IN (SELECT draft FROM mailbox_drafts WHERE mailbox = ? AND is_made)";
        let values = [persona.to_owned(), mailbox.to_owned()];
        self.db.read(move |db| select(db, filter, values)).await
    }

    /// Those that have a copy there, and have not been decided.
    pub(crate) async fn copied_drafts(&self, mailbox: &str) -> Result<Vec<Draft>> {
        let filter = "state IN ('pending', 'stale') AND id IN (SELECT draft FROM mailbox_drafts WHERE mailbox = ?)";
        let mailbox = mailbox.to_owned();
        self.db.read(move |db| select(db, filter, [mailbox])).await
    }

    /// The drafts whose copies must no longer be sent: they are decided, stale or erased.
    pub(crate) async fn outdated_copies(&self, mailbox: &str) -> Result<Vec<String>> {
        let sql = "SELECT draft FROM mailbox_drafts LEFT JOIN drafts ON id = draft
                   WHERE mailbox = ? AND state IS NOT 'pending'";
        let mailbox = mailbox.to_owned();
        self.db.read(move |db| db.rows(sql, [mailbox], |row| row.get(0))).await
    }

    pub(crate) async fn note_copy(&self, mailbox: &str, draft: &str, is_made: bool) -> Result<()> {
        let values = (mailbox.to_owned(), draft.to_owned(), is_made);
        self.db
            .write(move |db| db.run("INSERT OR REPLACE INTO mailbox_drafts VALUES (?, ?, ?)", values).map(drop))
            .await
    }

    pub(crate) async fn forget_copy(&self, mailbox: &str, draft: &str) -> Result<()> {
        let (sql, values) =
            ("DELETE FROM mailbox_drafts WHERE mailbox = ? AND draft = ?", [mailbox, draft].map(String::from));
        self.db.write(move |db| db.run(sql, values).map(drop)).await
    }
}

/// A person has sent the draft from their mail client, as the message `sent`. Nothing more leaves for it.
pub(super) fn settle(db: &Connection, draft: &str, sent: &str) -> rusqlite::Result<()> {
    let sql = "UPDATE drafts SET state = 'approved', decided_by = ? WHERE id = ? AND state IN ('pending', 'stale')";
    db.run(sql, params![sent, draft]).map(drop)
}
