//! Sets spam aside, stores the operator's rulings on its senders, and expires it.

use rusqlite::{Connection, params};

use super::sql::{Json, Sql};
use super::{History, Hub, Result, Shelf, lanes, now, queue, threading};
use crate::contact::{Contact, EMAIL};
use crate::envelope::{Envelope, Handling, Speaker, Trust};

/// The prefix of the `set_aside` reason of every spam message.
const PREFIX: &str = "spam: ";
const MARKED: &str = "spam: you have marked its sender";
const BATCH: u32 = 200;

pub(crate) fn is_spam(set_aside: Option<&str>) -> bool {
    set_aside.is_some_and(|reason| reason.starts_with(PREFIX))
}

/// Sets the message aside if the operator has marked its writer, or if the filter's `score` applies to this writer.
/// Returns whether it was set aside.
pub(super) fn set_aside(
    db: &Connection,
    envelope: &mut Envelope,
    visitor: Option<&Contact>,
    score: Option<&str>,
) -> rusqlite::Result<bool> {
    let speaker = &envelope.message.speaker;
    if speaker.contact.channel() != EMAIL || speaker.trust == Trust::Operator || envelope.scheduled {
        return Ok(false);
    }
    let (writer, proven) = (visitor.unwrap_or(&speaker.contact), visitor.is_none() && speaker.trust == Trust::Proven);
    let ruling =
        db.value("SELECT is_spam FROM spam_rulings WHERE contact = ? AND proven = ?", params![writer, proven])?;
    let reason = match (ruling, score) {
        (Some(false), _) | (None, None) => return Ok(false),
        _ if proven && lanes::is_vouched_for(db, speaker)? => return Ok(false),
        (Some(true), _) => MARKED.into(),
        (None, Some(_)) if proven && has_been_answered(db, &envelope.persona, speaker)? => return Ok(false),
        (None, Some(score)) => format!("{PREFIX}{score}"),
    };
    envelope.handling = Handling::Keep(reason);
    Ok(true)
}

fn has_been_answered(db: &Connection, persona: &str, speaker: &Speaker) -> rusqlite::Result<bool> {
    let sql = "SELECT 1 FROM messages asked WHERE speaker = ? AND persona = ? AND lane < 2 AND EXISTS (
                   SELECT 1 FROM outbox WHERE purpose = 'reply'
                   AND job IN (SELECT asked.id UNION ALL SELECT id FROM messages WHERE answers = asked.id))";
    Ok(db.value::<bool>(sql, params![speaker.contact, persona])?.is_some())
}

pub(super) fn note(db: &Connection, message: &str) -> rusqlite::Result<()> {
    db.run("INSERT OR IGNORE INTO spam SELECT id, ? FROM messages WHERE id = ?", params![now(), message]).map(drop)
}

impl Hub {
    /// Marks the writer and their `messages` as spam or as not spam. Returns the affected messages: one whose run is
    /// under way cannot be marked as spam.
    pub(crate) async fn rule_on_spam(
        &self,
        (writer, proven): (Contact, bool),
        mut messages: Vec<String>,
        is_spam: bool,
    ) -> Result<Vec<String>> {
        let rule = move |db: &Connection| {
            let these = "IN (SELECT value FROM json_each(?))";
            let running = format!("SELECT id FROM jobs WHERE state = 'running' AND id {these}");
            let running: Vec<String> = db.rows(&running, [Json(&messages)], |row| row.get(0))?;
            messages.retain(|id| !is_spam || !running.contains(id));
            // Marking a forgery must not silence the real person, and clearing that person must not admit forgeries.
            for kind in [proven].into_iter().chain((proven == is_spam).then_some(!proven)) {
                db.run("INSERT OR REPLACE INTO spam_rulings VALUES (?, ?, ?)", params![writer, kind, is_spam])?;
            }
            // Change the status only of the threads that these messages began.
            let is_theirs = "SELECT id FROM messages WHERE id = thread AND id IN (SELECT value FROM json_each(?))";
            for thread in db.rows(is_theirs, [Json(&messages)], |row| row.get::<_, String>(0))? {
                super::desk::set_status(
                    db,
                    &thread,
                    if is_spam { super::Status::Spam } else { super::Status::Waiting },
                )?;
            }
            if !is_spam {
                return db.run(&format!("DELETE FROM spam WHERE message {these}"), [Json(&messages)]).map(|_| messages);
            }
            for id in &messages {
                note(db, id)?;
                queue::requeue_job(db, id, &Handling::Keep(MARKED.into()))?;
            }
            let drafts = "UPDATE drafts SET state = 'rejected' WHERE state IN ('pending', 'stale') AND message";
            db.run(&format!("{drafts} {these}"), [Json(&messages)])?;
            db.run(&format!("DELETE FROM follow_ups WHERE message {these}"), [Json(&messages)]).map(|_| messages)
        };
        let ruled = self.db.write(rule).await?;
        self.new_work.notify_one();
        Ok(ruled)
    }

    /// Returns a batch of the messages that have been spam since before `before`, each with its persona.
    pub(crate) async fn old_spam(&self, before: i64) -> Result<Vec<(String, String)>> {
        let sql = "SELECT id, persona FROM spam CROSS JOIN messages ON id = message
                   WHERE since < ? AND id NOT IN (SELECT id FROM jobs) LIMIT ?";
        self.db.read(move |db| db.rows(sql, params![before, BATCH], |row| row.try_into())).await
    }

    /// Deletes the messages that are `gone` from history, and unmarks the messages that history has `kept`.
    pub(crate) async fn expire_spam(&self, gone: Vec<String>, kept: Vec<String>) -> Result<()> {
        let expire = move |db: &Connection| {
            let (these, ids) = ("IN (SELECT value FROM json_each(?1))", Json(&gone));
            db.run(&format!("DELETE FROM spam WHERE message {these}"), [Json(&kept)])?;
            let threads: Vec<String> =
                db.rows(&format!("SELECT thread FROM messages WHERE id {these}"), [&ids], |row| row.get(0))?;
            let mut originals: Vec<Option<i64>> = Vec::new();
            for (table, condition) in [("outbox", "state = 'settled' AND job"), ("messages", "id")] {
                let sql = format!("DELETE FROM {table} WHERE {condition} {these} RETURNING original");
                originals.extend(db.rows(&sql, [&ids], |row| row.get::<_, Option<i64>>(0))?);
            }
            let unused = "NOT EXISTS (SELECT 1 FROM messages WHERE original = originals.id)";
            db.run(&format!("DELETE FROM originals WHERE id {these} AND {unused}"), [Json(&originals)])?;
            db.run(&format!("DELETE FROM memories WHERE message {these}"), [&ids])?;
            db.run(
                &format!("DELETE FROM summaries WHERE thread {these} AND thread NOT IN (SELECT thread FROM messages)"),
                [Json(&threads)],
            )?;
            threading::drop_empty_threads(db, Some(&threads))
        };
        self.db.write(expire).await
    }
}

impl History {
    /// Keeps the messages out of prompts, and moves their thread to spam unless it has other inbound messages.
    pub(crate) async fn mark_spam(&self, thread: &str, messages: Vec<String>) -> Result<()> {
        let thread = thread.to_owned();
        let mark = move |db: &Connection| {
            let sql = "UPDATE messages SET set_aside = ? WHERE id IN (SELECT value FROM json_each(?))";
            db.run(sql, params![MARKED, Json(messages)])?;
            let sql = "UPDATE threads SET shelf = ?1 WHERE id = ?2 AND NOT EXISTS (SELECT 1 FROM messages
                       WHERE thread = ?2 AND direction = 'inbound' AND coalesce(set_aside, '') NOT LIKE ?3 || '%')";
            db.run(sql, params![Shelf::Spam as u8, thread, PREFIX]).map(drop)
        };
        self.db.write(mark).await
    }

    /// Deletes the message and its replies. Returns false, and keeps them, if the message is no longer marked as spam.
    pub(crate) async fn expire_spam(&self, message: &str) -> Result<bool> {
        let message = message.to_owned();
        let expire = move |db: &Connection| {
            let is_kept = "SELECT 1 FROM messages WHERE id = ? AND coalesce(set_aside, '') NOT LIKE ? || '%'";
            if db.value::<bool>(is_kept, [&message, PREFIX])?.is_some() {
                return Ok(false);
            }
            let sql = "DELETE FROM messages WHERE id = ?1 OR answers = ?1 RETURNING thread";
            let emptied = "DELETE FROM threads WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM messages WHERE thread = ?1)";
            let thread = db.rows(sql, [&message], |row| row.get::<_, String>(0))?.pop();
            db.run(emptied, [thread]).map(|_| true)
        };
        self.db.write(expire).await
    }
}
