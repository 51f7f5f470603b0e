//! Thread summaries. A summary is shown only to people who were party to every message that it was made from.

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Row, named_params, params};
use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

use super::{Change, Redaction, Wording, people};
use crate::envelope::Contact;
use crate::store::sql::{Json, Sql, json, time};
use crate::store::{Audience, Hub, IdentityId, Member, Result, now};

/// One thread among one set of people.
#[derive(Clone, Debug, Serialize)]
pub struct Conversation {
    pub persona: String,
    pub thread: String,
    /// Sorted.
    pub readers: Vec<Contact>,
}

impl Conversation {
    /// Returns its readers as an audience. The summary is made only from messages that this audience may be shown.
    pub fn audience(&self) -> Audience {
        Audience::among(
            self.readers.iter().map(|reader| Member { identity: None, contacts: vec![reader.clone()] }).collect(),
        )
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub conversation: Conversation,
    pub subject: String,
    pub text: String,
    /// The id of the last message that it covers, and that message's time.
    pub covers: String,
    pub at: DateTime<Utc>,
    /// The senders whose messages it draws on, apart from the persona and the operator.
    pub writers: Vec<Contact>,
    /// Whether any of the writers was unproven.
    pub unproven: bool,
}

/// A summary as the operator sees it, with its id.
#[derive(Serialize)]
pub(crate) struct StoredSummary {
    pub id: i64,
    #[serde(flatten)]
    pub summary: Summary,
    pub edited: bool,
}

/// A summary written by the operator. It replaces all messages up to `through`, which are not summarised again.
pub(crate) struct Edit {
    pub text: String,
    pub through: i64,
}

const SUMMARY: &str = "persona, thread, readers, subject, text, covers, at, unproven,
    (SELECT json_group_array(contact) FROM summary_parties WHERE summary = summaries.id AND wrote)";

/// An SQL condition that holds for a `summaries` row if every member in `:members` is one of its readers.
const ALL_READ: &str = "NOT EXISTS (
    SELECT 1 FROM json_each(:members) member WHERE NOT EXISTS (
        SELECT 1 FROM json_each(member.value) address
        CROSS JOIN summary_parties party ON party.summary = summaries.id AND party.contact = address.value
        WHERE party.reads))";

impl Hub {
    /// The persona's summaries that `audience` may be shown: those of `thread`, then the latest.
    pub async fn summaries(
        &self,
        persona: &str,
        audience: &Audience,
        thread: &str,
        limit: u32,
    ) -> Result<Vec<Summary>> {
        let (persona, thread, members) = (persona.to_owned(), thread.to_owned(), audience.contacts());
        // Start from the first member's summaries, so that the query does not scan everyone else's.
        let near = match audience.members() {
            [] => {
                "SELECT id FROM summaries WHERE thread = :thread UNION ALL
                 SELECT * FROM (SELECT id FROM summaries WHERE persona = :persona AND text != '' ORDER BY at DESC LIMIT :limit)"
            }
            _ => "SELECT summary FROM json_each(:members, '$[0]') CROSS JOIN summary_parties ON contact = value",
        };
        let sql = format!(
            "SELECT {SUMMARY} FROM summaries NOT INDEXED WHERE id IN ({near}) AND persona = :persona
             AND text != '' AND {ALL_READ}
             ORDER BY thread = :thread DESC, at DESC LIMIT :limit"
        );
        let read = move |db: &Connection| {
            let values = named_params! {":persona": persona, ":thread": thread, ":members": members, ":limit": limit};
            db.rows(&sql, values, summary)
        };
        self.db.read(read).await
    }

    /// Lists for the operator the summaries of the conversations that one of `contacts` is in.
    pub async fn summaries_read_by(&self, contacts: Vec<Contact>) -> Result<Vec<Summary>> {
        let stored = self.stored_summaries(Some(contacts), None, u32::MAX).await?;
        Ok(stored.into_iter().rev().map(|stored| stored.summary).collect())
    }

    /// Lists summaries for the operator, newest first, optionally only those of one of `readers` or of one thread.
    pub(crate) async fn stored_summaries(
        &self,
        readers: Option<Vec<Contact>>,
        thread: Option<String>,
        limit: u32,
    ) -> Result<Vec<StoredSummary>> {
        let read_by =
            "id IN (SELECT summary FROM summary_parties WHERE reads AND contact IN (SELECT value FROM json_each(?1)))";
        let sql = format!(
            "SELECT {SUMMARY}, id, edit IS NOT NULL FROM summaries WHERE {} AND {} AND text != '' ORDER BY at DESC LIMIT ?3",
            if readers.is_some() { read_by } else { "?1 IS NULL" },
            if thread.is_some() { "thread = ?2" } else { "?2 IS NULL" },
        );
        let stored = |row: &Row| Ok(StoredSummary { summary: summary(row)?, id: row.get(9)?, edited: row.get(10)? });
        self.db.read(move |db| db.rows(&sql, params![readers.map(Json), thread, limit], stored)).await
    }

    /// Replaces a summary's text, or removes the summary if `text` is empty. Returns false if there is no such summary.
    pub(crate) async fn edit_summary(&self, id: i64, text: String) -> Result<bool> {
        let sql = "UPDATE summaries SET text = ?1, edit = ?1, edited_through = at, subject = iif(?1 = '', '', subject)
                   WHERE id = ?2 AND text != ''";
        let edit = move |db: &Connection| {
            let exists = db.run(sql, params![text, id])? > 0;
            people::void_syntheses(db).map(|()| exists)
        };
        let exists = self.db.write(edit).await?;
        crate::store::scrubbing::scrub(&self.db).await.map(|()| exists)
    }
}

/// Redacts the thread's summaries at once, and queues those that changed to be rebuilt. With `is_lost`, they are
/// cleared until then, except for what the operator wrote.
pub(super) fn redact(
    db: &Connection,
    thread: &str,
    redaction: &Redaction,
    is_lost: bool,
) -> rusqlite::Result<Vec<Change>> {
    let (sql, mut changes) = ("SELECT id, subject, text, edit FROM summaries WHERE thread = ?", Vec::new());
    for (id, subject, before, edit) in
        db.rows(sql, [thread], |row| <(i64, String, String, Option<String>)>::try_from(row))?
    {
        let (new_subject, edit) = (redaction.apply(&subject), edit.map(|edit| redaction.apply(&edit)));
        let after = if is_lost { edit.clone().unwrap_or_default() } else { redaction.apply(&before) };
        if (new_subject.as_str(), after.as_str()) != (subject.trim(), before.trim()) {
            let sql = "UPDATE summaries SET subject = ?, text = ?, edit = ? WHERE id = ?";
            db.run(sql, params![new_subject, after, edit, id])?;
            make_again(db, id)?;
            changes.push(Change { before, after });
        }
    }
    Ok(changes)
}

/// Clears and rebuilds the thread's summaries from `since` on, after a reply turns out to have reached nobody.
pub(in crate::store) fn take_back(db: &Connection, thread: &str, since: i64) -> rusqlite::Result<()> {
    let due = "SELECT 1 FROM syntheses WHERE thread = ? AND due_at <= ?";
    let is_being_made = db.value::<bool>(due, params![thread, now()])?.is_some();
    let sql = "UPDATE summaries SET text = coalesce(edit, '') WHERE thread = ? AND at >= ? RETURNING id";
    db.rows(sql, params![thread, since], |row| row.get(0))?.into_iter().try_for_each(|id| make_again(db, id))?;
    if is_being_made { people::void_syntheses(db) } else { Ok(()) }
}

/// Queues the summary to be rebuilt. Clearing `covers` makes the synthesis read the whole conversation.
fn make_again(db: &Connection, id: i64) -> rusqlite::Result<()> {
    db.run("UPDATE summaries SET covers = '' WHERE id = ?", [id])?;
    let sql = "INSERT OR IGNORE INTO syntheses (persona, thread, readers, queued_at, due_at, budgets)
               SELECT persona, thread, readers, ?2, ?2, '[]' FROM summaries WHERE id = ?1";
    db.run(sql, [id, now()]).map(drop)
}

/// Returns the threads that have a summary which `reader` may be shown and which repeats `wording`.
pub(super) fn threads_repeating(
    db: &Connection,
    reader: Option<IdentityId>,
    wording: &Wording,
) -> rusqlite::Result<Vec<String>> {
    let sql = "SELECT thread, text FROM identity_channels JOIN summary_parties USING (contact)
               JOIN summaries ON id = summary WHERE identity = ? AND reads";
    let summaries = db.rows(sql, [reader], |row| <(String, String)>::try_from(row))?.into_iter();
    let repeats = |text: &str| text.unicode_sentences().any(|sentence| wording.is_repeated_by(sentence));
    Ok(summaries.filter(|(_, text)| repeats(text)).map(|(thread, _)| thread).collect())
}

pub(super) fn edit_of(db: &Connection, conversation: &Conversation) -> rusqlite::Result<Option<Edit>> {
    let sql = "SELECT edit, edited_through FROM summaries WHERE thread = ? AND readers = ? AND edit IS NOT NULL";
    let edit = |row: &Row| Ok(Edit { text: row.get(0)?, through: row.get(1)? });
    Ok(db.rows(sql, params![conversation.thread, Json(&conversation.readers)], edit)?.pop())
}

pub fn save(db: &Connection, summary: Summary, parties: &[Contact]) -> rusqlite::Result<()> {
    let Summary { conversation, subject, text, covers, at, writers, unproven } = summary;
    let Conversation { persona, thread, readers } = conversation;
    let id: Option<i64> = db.value(
        "INSERT INTO summaries VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, NULL, NULL) ON CONFLICT DO UPDATE
         SET covers = ?4, at = ?5, unproven = unproven OR ?6, subject = ?7, text = ?8 RETURNING id",
        params![persona, thread, Json(&readers), covers, at.timestamp_millis(), unproven, subject, text],
    )?;
    for party in parties.iter().chain(&readers).chain(&writers) {
        db.run(
            "INSERT INTO summary_parties VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET wrote = wrote OR ?4",
            params![id, party, readers.contains(party), writers.contains(party)],
        )?;
    }
    Ok(())
}

pub fn summary_of(db: &Connection, conversation: &Conversation) -> rusqlite::Result<Option<Summary>> {
    let sql = format!("SELECT {SUMMARY} FROM summaries WHERE thread = ? AND readers = ?");
    Ok(db.rows(&sql, params![conversation.thread, Json(&conversation.readers)], summary)?.pop())
}

pub fn conversation(row: &Row) -> rusqlite::Result<Conversation> {
    Ok(Conversation { persona: row.get(0)?, thread: row.get(1)?, readers: json(row, 2)? })
}

fn summary(row: &Row) -> rusqlite::Result<Summary> {
    Ok(Summary {
        conversation: conversation(row)?,
        subject: row.get(3)?,
        text: row.get(4)?,
        covers: row.get(5)?,
        at: time(row, 6)?,
        unproven: row.get(7)?,
        writers: json(row, 8)?,
    })
}
