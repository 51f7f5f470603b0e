//! Thread summaries. One is shown only to those who were party to everything that it was made from.

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Row, named_params, params};
use serde::Serialize;

use crate::envelope::Contact;
use crate::store::sql::{Json, Sql, json, time};
use crate::store::{Audience, Hub, Member, Result};

/// One thread among one set of people.
#[derive(Clone, Debug, Serialize)]
pub struct Conversation {
    pub persona: String,
    pub thread: String,
    /// Sorted.
    pub readers: Vec<Contact>,
}

impl Conversation {
    /// Its summary is made from what this audience may be shown, and from nothing else.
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
    /// Whose words it draws on, apart from the persona's and the operator's.
    pub writers: Vec<Contact>,
    /// One of them was not proven.
    pub unproven: bool,
}

const SUMMARY: &str = "persona, thread, readers, subject, text, covers, at, unproven,
    (SELECT json_group_array(contact) FROM summary_parties WHERE summary = summaries.id AND wrote)";

/// True of a `summaries` row if each member in `:members` is one of its readers.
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
        // Starting from one member's own keeps everyone else's out of the scan.
        let near = match audience.members() {
            [] => {
                "SELECT id FROM summaries WHERE thread = :thread UNION ALL
                 SELECT * FROM (SELECT id FROM summaries WHERE persona = :persona ORDER BY at DESC LIMIT :limit)"
            }
            _ => "SELECT summary FROM json_each(:members, '$[0]') CROSS JOIN summary_parties ON contact = value",
        };
        let sql = format!(
            "SELECT {SUMMARY} FROM summaries NOT INDEXED WHERE id IN ({near}) AND persona = :persona AND {ALL_READ}
             ORDER BY thread = :thread DESC, at DESC LIMIT :limit"
        );
        let read = move |db: &Connection| {
            let values = named_params! {":persona": persona, ":thread": thread, ":members": members, ":limit": limit};
            db.rows(&sql, values, summary)
        };
        self.db.read(read).await
    }

    /// For the operator: the summaries of the conversations that one of `contacts` is in.
    pub async fn summaries_read_by(&self, contacts: Vec<Contact>) -> Result<Vec<Summary>> {
        let sql = format!(
            "SELECT {SUMMARY} FROM summaries WHERE id IN (
                 SELECT summary FROM summary_parties WHERE reads AND contact IN (SELECT value FROM json_each(?)))
             ORDER BY at"
        );
        self.db.read(move |db| db.rows(&sql, [Json(contacts)], summary)).await
    }
}

pub fn save(db: &Connection, summary: Summary, parties: &[Contact]) -> rusqlite::Result<()> {
    let Summary { conversation, subject, text, covers, at, writers, unproven } = summary;
    let Conversation { persona, thread, readers } = conversation;
    let id: Option<i64> = db.value(
        "INSERT INTO summaries VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE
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
