//! Full-text search of a persona's history. The index is filled lazily, so that filing a message stays cheap.

use rusqlite::{Connection, named_params, params};

use super::audience::WAS_PARTY;
use super::history::{RECORD, record};
use super::memory::words;
use super::sql::{self, Sql};
use super::{Audience, History, Record, Result};
use crate::envelope::Message;

/// How many messages are indexed in one transaction, so that filing never waits long.
const BATCH: usize = 200;
const QUERY_WORDS: usize = 64;

#[derive(Default)]
pub struct MailSearch {
    /// A message matches if it has any of these words. With an empty query, the newest messages come first.
    pub query: String,
    pub id: Option<String>,
    /// Part of the sender's address or name.
    pub from: Option<String>,
    pub since: Option<i64>,
    pub before: Option<i64>,
    /// The id of the message whose run is searching. It is left out because it would always match best.
    pub except: String,
    pub limit: u32,
}

fn quoted_words(query: &str) -> Vec<String> {
    words(query).iter().take(QUERY_WORDS).map(|word| format!("\"{word}\"")).collect()
}

/// Returns the `mail_index` query that requires all the words of `query`, or `None` if there are no words.
pub(super) fn all_of(query: &str) -> Option<String> {
    Some(quoted_words(query).join(" AND ")).filter(|terms| !terms.is_empty())
}

impl History {
    pub async fn index_all(&self) -> Result<()> {
        while self.db.write(index_more).await? == BATCH {}
        Ok(())
    }

    pub async fn search(&self, search: MailSearch, audience: &Audience) -> Result<Vec<Record>> {
        let terms = quoted_words(&search.query);
        let (source, order) = if terms.is_empty() {
            ("messages WHERE :terms = ''", "seq DESC")
        } else {
            self.index_all().await?;
            ("mail_index CROSS JOIN messages ON seq = mail_index.rowid WHERE mail_index MATCH :terms", "rank, seq DESC")
        };
        let sql = format!(
            "SELECT {RECORD} FROM {source} AND set_aside IS NULL AND NOT pending AND {WAS_PARTY}
             AND id != :except AND id = coalesce(:id, id) AND at >= coalesce(:since, at) AND (at < :before) IS NOT FALSE
             AND (:from IS NULL OR instr(
                 lower(concat_ws(' ', content ->> '$.speaker.contact', content ->> '$.speaker.name')), lower(:from)))
             ORDER BY {order} LIMIT :limit"
        );
        let members = audience.contacts();
        let read = move |db: &Connection| {
            let MailSearch { id, from, since, before, except, limit, .. } = search;
            let values = named_params! {
                ":terms": terms.join(" OR "), ":members": members, ":id": id, ":from": from,
                ":since": since, ":before": before, ":except": except, ":limit": limit,
            };
            db.rows(&sql, values, record)
        };
        self.db.read(read).await
    }
}

fn index_more(db: &Connection) -> rusqlite::Result<usize> {
    let sql = "SELECT seq, content FROM messages
               WHERE seq > coalesce((SELECT rowid FROM mail_index ORDER BY rowid DESC LIMIT 1), 0) ORDER BY seq LIMIT ?";
    let messages = db.rows(sql, [BATCH as i64], |row| Ok((row.get::<_, i64>(0)?, sql::json::<Message>(row, 1)?)))?;
    for (seq, message) in &messages {
        db.run("INSERT INTO mail_index (rowid, terms) VALUES (?, ?)", params![seq, terms(message)])?;
    }
    Ok(messages.len())
}

/// Returns the text that `mail_index` stores for a message.
pub(super) fn terms(message: &Message) -> String {
    let files = message.attachments.iter().flat_map(|file| [&file.name, file.text.as_deref().unwrap_or_default()]);
    [&message.subject, message.own_words()].into_iter().chain(files).flat_map(words).collect::<Vec<_>>().join(" ")
}
