//! For the operator: a persona's threads, filtered and a page at a time.

use std::collections::{HashMap, HashSet};

use rusqlite::{Connection, Row, named_params};
use serde::{Deserialize, Serialize};

use super::history::{THREAD, thread};
use super::mail_search::all_of;
use super::people_search::PeopleSearch;
use super::sql::{self, Json, Sql};
use super::{Direction, History, Record, Result, Thread, is_spam};
use crate::envelope::Contact;
use crate::mail::Kind;

/// A search considers at most this many of the latest matching messages.
const MATCHES: u32 = 2000;

#[derive(Clone, Default)]
pub struct ThreadFilter {
    pub channel: Option<String>,
    /// Each word must be part of a participant's name or address. Words that are not must all occur in one message.
    pub query: Option<String>,
    pub ids: Option<Vec<String>>,
    /// Selects threads in which one of these contacts was party to a message.
    pub with: Option<Vec<Contact>>,
    /// The pagination cursor: the update time and id of the previous page's last thread.
    pub after: Option<(i64, String)>,
}

/// Where the inbox shows a thread: on the first of these that one of its messages belongs on.
#[derive(Clone, Copy, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Shelf {
    Conversations = 0,
    Machines = 1,
    Spam = 2,
}

impl Shelf {
    pub(super) fn of(Record { set_aside, message, .. }: &Record) -> Self {
        match set_aside.as_deref() {
            reason if is_spam(reason) => Self::Spam,
            Some(_) if message.kind != Kind::Person => Self::Machines,
            _ => Self::Conversations,
        }
    }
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
    /// Returns the matching threads with their previews, newest first.
    pub async fn inbox(&self, filter: ThreadFilter, limit: u32) -> Result<Vec<(Thread, Preview)>> {
        self.shelved(filter, None, limit).await
    }

    /// Returns whether a search for these words is truncated, because too many messages match.
    pub(crate) async fn is_search_cut(&self, query: &str) -> Result<bool> {
        let Some(terms) = all_of(query) else { return Ok(false) };
        let sql = "SELECT 1 FROM mail_index WHERE mail_index MATCH ? LIMIT 1 OFFSET ?";
        Ok(self.db.read(move |db| db.value::<bool>(sql, (terms, MATCHES))).await?.is_some())
    }

    /// Works like [`Self::inbox`], limited to one shelf if `shelf` is given.
    pub(crate) async fn shelved(
        &self,
        filter: ThreadFilter,
        shelf: Option<Shelf>,
        limit: u32,
    ) -> Result<Vec<(Thread, Preview)>> {
        if filter.query.is_some() {
            self.index_all().await?;
        }
        let ThreadFilter { channel, query, ids, with, after } = filter;
        let conditions = [
            (shelf.is_some(), "shelf = :shelf", ":shelf IS NULL"),
            (ids.is_some() || query.is_some(), "id IN (SELECT value FROM json_each(:ids))", ":ids IS NULL"),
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
                ORDER BY updated_at DESC, id DESC LIMIT :limit
            ) threads ORDER BY updated_at DESC, id DESC"
        );
        let read = move |db: &Connection| {
            let (at, id) = after.unwrap_or((i64::MAX, String::new()));
            let ids = match query {
                Some(query) => Some(search(db, &query, ids.map(HashSet::from_iter))?),
                None => ids,
            };
            let values = named_params! {
                ":ids": ids.map(Json), ":with": with.map(Json), ":at": at, ":id": id, ":channel": channel,
                ":limit": limit,
                ":shelf": shelf.map(|shelf| shelf as u8),
            };
            db.rows(&sql, values, |row| Ok((thread(row)?, preview(row)?)))
        };
        self.db.read(read).await
    }
}

/// Returns the threads that match `query`. Words that match no name or address must all occur in one message.
fn search(db: &Connection, query: &str, among: Option<HashSet<String>>) -> rusqlite::Result<Vec<String>> {
    let (search, mut with_words) = (PeopleSearch::parse(query), HashMap::<String, HashSet<String>>::new());
    let holding = |words: &str| {
        let sql = "SELECT thread FROM messages WHERE seq IN (
                       SELECT rowid FROM mail_index WHERE mail_index MATCH ? ORDER BY rowid DESC LIMIT ?)";
        let threads = all_of(words).map(|terms| db.rows(sql, (terms, MATCHES), |row| row.get::<_, String>(0)));
        threads.transpose().map(|threads| threads.into_iter().flatten().collect())
    };
    let found = db.rows("SELECT id, writers, participants FROM threads", [], |row| {
        let (id, contacts) = (row.get::<_, String>(0)?, row.get_ref(2)?.as_str()?);
        let words = search.unmatched(row.get_ref(1)?.as_str()?, contacts.split('"').skip(1).step_by(2)).join(" ");
        if !words.is_empty() && !with_words.contains_key(&words) {
            with_words.insert(words.clone(), holding(&words)?);
        }
        let is_found = with_words.get(&words).is_none_or(|threads| threads.contains(&id));
        Ok((is_found && among.as_ref().is_none_or(|among| among.contains(&id))).then_some(id))
    })?;
    Ok(found.into_iter().flatten().collect())
}

fn preview(row: &Row) -> rusqlite::Result<Preview> {
    let (direction, text) = sql::json(row, 7)?;
    Ok(Preview { direction, text, correspondent: row.get(8)? })
}
