//! For the operator: a persona's threads, filtered and a page at a time.

use rusqlite::{Connection, Row, named_params};
use serde::Serialize;

use super::history::{THREAD, thread};
use super::mail_search::all_of;
use super::sql::{self, Json, Sql};
use super::{Direction, History, Result, Thread};
use crate::envelope::Contact;

/// A search looks at this many of the latest messages that match.
const MATCHES: u32 = 2000;

#[derive(Clone, Default)]
pub struct ThreadFilter {
    pub channel: Option<String>,
    /// All of these words in one message, or part of a participant's address.
    pub query: Option<String>,
    pub ids: Option<Vec<String>>,
    /// One of them was party to a message in it.
    pub with: Option<Vec<Contact>>,
    /// The update time and id of the last thread of the page before.
    pub after: Option<(i64, String)>,
}

/// The latest message of a thread, in short.
#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub direction: Direction,
    pub text: String,
    /// The name that the last person to write there gave.
    pub correspondent: Option<String>,
}

impl History {
    /// Newest first.
    pub async fn inbox(&self, filter: ThreadFilter, limit: u32) -> Result<Vec<(Thread, Preview)>> {
        if filter.query.is_some() {
            self.index_all().await?;
        }
        let ThreadFilter { channel, query, ids, with, after } = filter;
        let terms = query.as_deref().and_then(all_of);
        let conditions = [
            (ids.is_some(), "id IN (SELECT value FROM json_each(:ids))", ":ids IS NULL"),
            (
                with.is_some(),
                "id IN (SELECT thread FROM json_each(:with) CROSS JOIN message_parties ON contact = value
                    CROSS JOIN messages ON seq = message)",
                ":with IS NULL",
            ),
        ];
        let conditions =
            conditions.map(|(applies, condition, otherwise)| if applies { condition } else { otherwise }).join(" AND ");
        let sql = format!(
            "SELECT {THREAD}, (
                SELECT json_array(direction, substr(coalesce(content ->> 'new_text', content ->> 'text'), 1, 200))
                FROM messages WHERE thread = threads.id ORDER BY seq DESC LIMIT 1
            ), (
                SELECT content ->> '$.speaker.name' FROM messages WHERE thread = threads.id AND direction = 'inbound'
                ORDER BY seq DESC LIMIT 1
            )
            FROM (
                SELECT * FROM threads
                WHERE {conditions} AND (updated_at, id) < (:at, :id) AND channel = coalesce(:channel, channel)
                    AND (:query IS NULL OR instr(participants, :query) OR :terms IS NOT NULL AND id IN (
                        SELECT thread FROM messages WHERE seq IN (
                            SELECT rowid FROM mail_index WHERE mail_index MATCH :terms ORDER BY rowid DESC LIMIT {MATCHES})))
                ORDER BY updated_at DESC, id DESC LIMIT :limit
            ) threads ORDER BY updated_at DESC, id DESC"
        );
        let read = move |db: &Connection| {
            let (at, id) = after.unwrap_or((i64::MAX, String::new()));
            let values = named_params! {
                ":ids": ids.map(Json), ":with": with.map(Json), ":at": at, ":id": id, ":channel": channel,
                ":query": query.map(|query| query.trim().to_lowercase()), ":terms": terms, ":limit": limit,
            };
            db.rows(&sql, values, |row| Ok((thread(row)?, preview(row)?)))
        };
        self.db.read(read).await
    }
}

fn preview(row: &Row) -> rusqlite::Result<Preview> {
    let (direction, text) = sql::json(row, 7)?;
    Ok(Preview { direction, text, correspondent: row.get(8)? })
}
