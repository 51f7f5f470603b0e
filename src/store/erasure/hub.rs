//! Erases a person from `hub.db`.

use std::collections::HashSet;

use rusqlite::Connection;

use super::Traces;
use crate::envelope::Contact;
use crate::store::sql::{self, Json, Sql};
use crate::store::{Hub, IdentityId, Result, memory, now, threading};

/// A row of these tables is deleted if a listed column contains one of the person's addresses. All other rows are
/// deleted with their message or identity.
const MENTIONS: &[(&str, &[&str])] = &[
    ("agent_drafts", &["content"]),
    ("agent_sends", &["receipt"]),
    ("budget_charges", &["budget"]),
    ("carried_messages", &["carrier", "person"]),
    ("cited_ids", &["contact", "external_id"]),
    ("cursors", &["value"]),
    ("drafts", &["envelope", "proposal", "agent_mail"]),
    ("errand_questions", &["envelope", "answer"]),
    ("errands", &["terms", "outcome"]),
    ("follow_ups", &["note", "envelope"]),
    ("gaps", &["question"]),
    ("hand_offs", &["colleague"]),
    ("handed_messages", &["colleague", "envelope"]),
    ("hook_calls", &["payload", "detail"]),
    ("invitations", &["content"]),
    ("notices", &["topic", "subject"]),
    ("piece_versions", &["text"]),
    ("prompt_layers", &["text"]),
    ("run_traces", &["trace"]),
    ("spam_rulings", &["contact"]),
    ("suppressions", &["contact", "detail"]),
    ("team_notes", &["text"]),
    ("thread_ids", &["external_id"]),
    ("thread_members", &["contact"]),
];

/// The person's mail, as found in the histories.
#[derive(Default)]
pub struct Found {
    /// Ids of messages and parcels.
    pub erased: Vec<String>,
    /// Other people's messages, whose raw originals are deleted.
    pub redacted: Vec<String>,
    pub external_ids: Vec<String>,
}

#[derive(Default)]
pub struct Swept {
    /// The ids of all deleted messages and parcels.
    pub ids: Vec<String>,
    /// How many unsent mails to other people were deleted because they revealed the person.
    pub unsent: usize,
}

impl Hub {
    /// Returns whether the message is stored. It is false once the message has been erased.
    pub async fn has_message(&self, id: &str) -> Result<bool> {
        let id = id.to_owned();
        Ok(self.db.read(move |db| db.value::<bool>("SELECT 1 FROM messages WHERE id = ?", [id])).await?.is_some())
    }

    pub async fn admin_contacts(&self) -> Result<Vec<Contact>> {
        let sql = "SELECT contact FROM identities JOIN identity_channels ON identity = id WHERE role = 'admin'";
        self.db.read(move |db| db.rows(sql, [], |row| sql::name(row, 0))).await
    }

    /// Returns how many live errands and how many upcoming meetings name the person.
    pub(crate) async fn plans_with(&self, traces: &Traces) -> Result<(usize, usize)> {
        let traces = traces.clone();
        let count = move |db: &Connection| {
            traces.teach(db)?;
            let errands = "SELECT 1 FROM errands WHERE state IN ('proposed', 'open') AND mentions(terms)";
            let meetings =
                "SELECT 1 FROM invitations WHERE ends_at > ? AND NOT content ->> 'isCancelled' AND mentions(content)";
            Ok((db.rows(errands, [], |_| Ok(()))?.len(), db.rows(meetings, [now()], |_| Ok(()))?.len()))
        };
        self.db.read(count).await
    }

    /// Erases the person's raw mail, outbox entries and notices, and all rows that depend on their messages.
    pub async fn erase_mail(&self, traces: &Traces, found: Found) -> Result<Swept> {
        // Do the long search in a read, so that it blocks no writer. The transaction searches only newer mail.
        let searched = traces.clone();
        let (mut originals, through) = self.db.read(move |db| originals_showing(db, &searched, 0)).await?;
        let traces = traces.clone();
        let erase = move |db: &Connection| {
            originals.extend(originals_showing(db, &traces, through)?.0);
            erase_mail(db, &traces, &found, &originals)
        };
        self.db.write(erase).await
    }

    /// Deletes the identity with its bindings, links, conflicts, memories and summaries, and the `threads`' summaries.
    pub async fn erase_identity(&self, id: IdentityId, traces: &Traces, threads: Vec<String>) -> Result<()> {
        let traces = traces.clone();
        let erase = move |db: &Connection| {
            traces.teach(db)?;
            memory::erase(db, id, &traces.contacts, &threads)?;
            db.run("DELETE FROM identities WHERE id = ?", [id]).map(drop)
        };
        self.db.write(erase).await
    }

    /// Rewrites the database file, so that no deleted data is left in it or in its WAL.
    pub async fn rebuild(&self) -> Result<()> {
        crate::store::scrubbing::rebuild(&self.db).await
    }
}

/// Returns the ids above `after` of the originals that mention the person, and the last id searched.
fn originals_showing(db: &Connection, traces: &Traces, after: i64) -> rusqlite::Result<(Vec<i64>, i64)> {
    let (mut showing, mut last) = (Vec::new(), after);
    let mut statement = db.prepare("SELECT id, raw FROM originals WHERE id > ? ORDER BY id")?;
    let mut rows = statement.query([after])?;
    while let Some(row) = rows.next()? {
        last = row.get(0)?;
        if traces.are_in_mail(row.get_ref(1)?.as_bytes()?) {
            showing.push(last);
        }
    }
    Ok((showing, last))
}

fn erase_mail(db: &Connection, traces: &Traces, found: &Found, originals: &[i64]) -> rusqlite::Result<Swept> {
    traces.teach(db)?;
    let texts = |sql: &str, list: &dyn rusqlite::ToSql| db.rows(sql, [list], |row| row.get::<_, String>(0));
    // Skip messages that still have a job: they arrived after the erasure began.
    let theirs = "SELECT id FROM messages WHERE (mentions(speaker) OR id IN (SELECT value FROM json_each(?1))
                      OR answers IN (SELECT value FROM json_each(?1)))
                  AND id NOT IN (SELECT id FROM jobs)";
    let messages = texts(theirs, &Json(&found.erased))?;
    let mut parcels: HashSet<_> = found.erased.iter().cloned().collect();
    parcels.extend(db.rows("SELECT parcel FROM deliveries WHERE mentions(recipient)", [], |row| row.get(0))?);
    parcels
        .extend(texts("SELECT id FROM outbox WHERE original IN (SELECT value FROM json_each(?))", &Json(originals))?);
    // Mail that was sent about a message quotes that message, so it is deleted too.
    let about = "SELECT outbox.id FROM json_each(?) JOIN outbox ON job = value";
    parcels.extend(texts(about, &Json(&messages))?);
    parcels.extend(texts(&format!("{about} WHERE purpose != 'reply'"), &Json(&found.redacted))?);

    let unsent = "SELECT DISTINCT parcel FROM deliveries WHERE state = 'pending' AND NOT mentions(recipient)
                  AND parcel IN (SELECT value FROM json_each(?))";
    let unsent = texts(unsent, &Json(&parcels))?.len();
    let mut originals = originals.to_vec();
    for (sql, ids) in [
        (
            "DELETE FROM outbox WHERE id IN (SELECT value FROM json_each(?)) RETURNING original",
            Vec::from_iter(&parcels),
        ),
        (
            "DELETE FROM messages WHERE id IN (SELECT value FROM json_each(?)) RETURNING original",
            Vec::from_iter(&messages),
        ),
        ("SELECT original FROM messages WHERE id IN (SELECT value FROM json_each(?))", Vec::from_iter(&found.redacted)),
    ] {
        originals.extend(db.rows(sql, [Json(ids)], |row| row.get::<_, Option<i64>>(0))?.into_iter().flatten());
    }
    db.run(
        "UPDATE messages SET original = NULL WHERE original IN (SELECT value FROM json_each(?))",
        [Json(&originals)],
    )?;
    db.run("DELETE FROM originals WHERE id IN (SELECT value FROM json_each(?))", [Json(&originals)])?;
    for table in ["thread_ids", "cited_ids"] {
        let sql = format!("DELETE FROM {table} WHERE external_id IN (SELECT value FROM json_each(?))");
        db.run(&sql, [Json(&found.external_ids)])?;
    }
    threading::drop_empty_threads(db, Some(&messages))?;
    db.run("UPDATE desk SET labels = '[]' WHERE mentions(labels)", [])?;
    db.run("UPDATE outcomes SET member = NULL WHERE mentions(member)", [])?;
    db.run("UPDATE messages SET forwarder = NULL WHERE mentions(forwarder)", [])?;
    db.run("UPDATE messages SET source = NULL WHERE mentions(source)", [])?;
    db.run("UPDATE messages SET route = NULL WHERE mentions(route)", [])?;
    db.run("UPDATE deliveries SET detail = NULL WHERE mentions(detail)", [])?;
    for (table, columns) in MENTIONS {
        db.run(&format!("DELETE FROM {table} WHERE mentions({})", columns.join(") OR mentions(")), [])?;
    }
    Ok(Swept { ids: messages.into_iter().chain(parcels).collect(), unsent })
}
