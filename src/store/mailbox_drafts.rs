//! Tracks which drafts have a copy in a mailbox's Drafts folder, from where a person may send them.

use rusqlite::{Connection, params};

use super::drafts::select;
use super::sql::Sql;
use super::{Draft, Hub, Result, work};

/// The prefix in `decided_by` for a draft that was sent from a mailbox. The id of the sent mail follows it.
const SENT_AS: &str = "sent as ";

/// What has become of the copy of an approved draft.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DraftCopy {
    /// There was no copy, or it was removed without being sent.
    Gone,
    /// The mailbox has not been read since the approval, so a colleague may have sent the copy.
    Unchecked,
    Sent,
}

impl Hub {
    /// Returns the persona's replies that wait for a decision and have no copy in `mailbox` yet.
    pub(crate) async fn drafts_to_copy(&self, persona: &str, mailbox: &str) -> Result<Vec<Draft>> {
        let filter = "state IN ('pending', 'stale') AND state = 'pending' AND proposal -> '$.reply' IS NOT NULL
            AND envelope ->> '$.persona' = ? AND id NOT IN (SELECT draft FROM mailbox_drafts WHERE mailbox = ? AND is_made)";
        let values = [persona.to_owned(), mailbox.to_owned()];
        self.db.read(move |db| select(db, filter, values)).await
    }

    /// Returns the drafts that a colleague may have sent from `mailbox`. That includes stale drafts, which can still be
    /// open in a mail client after their copy was removed.
    pub(crate) async fn sendable_drafts(&self, persona: &str, mailbox: &str) -> Result<Vec<Draft>> {
        let filter = "id IN (SELECT id FROM drafts WHERE state IN ('pending', 'stale') AND envelope ->> '$.persona' = ?
                             UNION SELECT draft FROM mailbox_drafts WHERE mailbox = ?)
                      AND coalesce(decided_by, '') NOT LIKE ? || '%'";
        let values = [persona, mailbox, SENT_AS].map(String::from);
        self.db.read(move |db| select(db, filter, values)).await
    }

    /// Returns the ids of the drafts that have a copy in `mailbox`.
    pub(crate) async fn copies(&self, mailbox: &str) -> Result<Vec<String>> {
        let (sql, mailbox) = ("SELECT draft FROM mailbox_drafts WHERE mailbox = ?", mailbox.to_owned());
        self.db.read(move |db| db.rows(sql, [mailbox], |row| row.get(0))).await
    }

    /// Returns the state of the mailbox copy of the draft whose approval made this parcel.
    pub(crate) async fn copy_behind(&self, parcel: &str, mailbox: &str) -> Result<DraftCopy> {
        let (parcel, mailbox) = (parcel.to_owned(), mailbox.to_owned());
        let find = move |db: &Connection| {
            let sql = "SELECT drafts.id, reply.persona, reply.id, coalesce(decided_by, '') LIKE ?2 || '%',
                              drafts.id IN (SELECT draft FROM mailbox_drafts WHERE mailbox = ?3)
                       FROM outbox JOIN messages reply ON reply.id = outbox.job JOIN drafts ON drafts.message IN (
                           SELECT reply.answers UNION ALL SELECT id FROM messages WHERE answers = reply.answers)
                       WHERE outbox.id = ?1 AND drafts.state = 'approved'";
            let drafts: Vec<(String, String, String, bool, bool)> =
                db.rows(sql, params![parcel, SENT_AS, mailbox], |row| row.try_into())?;
            for (draft, persona, job, is_sent, has_copy) in drafts {
                if (is_sent || has_copy) && work::queued_for(db, &persona, draft.as_bytes())? == Some(job) {
                    return Ok(if is_sent { DraftCopy::Sent } else { DraftCopy::Unchecked });
                }
            }
            Ok(DraftCopy::Gone)
        };
        self.db.read(find).await
    }

    /// Returns the drafts whose copies must no longer be sent, because they are decided, stale or erased.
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

/// Marks the draft as approved without queueing it, because a person has sent it from their mail client as `sent`.
pub(super) fn settle(db: &Connection, draft: &str, sent: &str) -> rusqlite::Result<()> {
    let sql = "UPDATE drafts SET state = 'approved', decided_by = ? || ? WHERE id = ?";
    db.run(sql, params![SENT_AS, sent, draft]).map(drop)
}
