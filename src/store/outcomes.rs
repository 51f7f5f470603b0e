//! What has become of each conversation, kept up to date by the transactions that change it.

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::sql::{self, Name, Sql};
use super::{Hub, Result, RunReport, Status, desk, now};
use crate::envelope::{Envelope, Handling, Message, Trust};
use crate::ids::ThreadId;
use crate::rating;

const OF_JOB: &str = "thread = (SELECT thread FROM messages WHERE id = ?1)";

/// What a person has done with a drafted reply. The names are those of the columns that count them.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    AsWritten,
    Edited,
    Rejected,
}

pub(crate) struct Conversation {
    pub thread: String,
    pub persona: String,
    pub labels: Vec<String>,
    /// The member who last wrote in the thread or decided about a draft, or else the assignee.
    pub member: Option<String>,
    pub started_at: i64,
    pub received: i64,
    pub first_reply_at: Option<i64>,
    /// For a resolved thread, the time of its last reply or, if it had none, the time when it was resolved.
    pub resolved_at: Option<i64>,
    pub has_person: bool,
    pub is_confirmed: bool,
    pub is_reopened: bool,
    /// How many drafts were approved as written, edited and rejected.
    pub drafts: [i64; 3],
    pub is_rated_good: Option<bool>,
    pub model: Option<String>,
    /// Input and output tokens.
    pub tokens: [i64; 2],
}

impl Hub {
    /// Returns the conversations that began in `since..until`, without spam, oldest first.
    pub(crate) async fn conversations(&self, since: i64, until: i64) -> Result<Vec<Conversation>> {
        let sql = "SELECT thread, persona, labels, coalesce(member, assignee), started_at, received, first_reply_at,
                       iif(status = 'resolved', coalesce(last_reply_at, status_at), NULL), has_person, is_confirmed, reopened > 0,
                       as_written, edited, rejected, is_rated_good, model, input_tokens, output_tokens
                   FROM outcomes CROSS JOIN desk USING (thread)
                   WHERE started_at >= ? AND started_at < ? AND status != 'spam' ORDER BY started_at";
        let read = |row: &Row| {
            Ok(Conversation {
                thread: row.get(0)?,
                persona: row.get(1)?,
                labels: sql::json(row, 2)?,
                member: row.get(3)?,
                started_at: row.get(4)?,
                received: row.get(5)?,
                first_reply_at: row.get(6)?,
                resolved_at: row.get(7)?,
                has_person: row.get(8)?,
                is_confirmed: row.get(9)?,
                is_reopened: row.get(10)?,
                drafts: [row.get(11)?, row.get(12)?, row.get(13)?],
                is_rated_good: row.get(14)?,
                model: row.get(15)?,
                tokens: [row.get(16)?, row.get(17)?],
            })
        };
        self.db.read(move |db| db.rows(sql, [since, until], read)).await
    }

    pub(crate) async fn has_edited_draft(&self, thread: &str) -> Result<bool> {
        Ok(self
            .db
            .look_up(|db| db.value("SELECT edited > 0 FROM outcomes WHERE thread = ?", [thread]))
            .await?
            .unwrap_or(false))
    }

    /// Returns the latest verdicts, newest first, each with its thread's persona and labels.
    pub(crate) async fn verdicts(&self, limit: u32) -> Result<Vec<(String, Vec<String>, Verdict)>> {
        let sql = "SELECT persona, labels, verdict FROM drafts CROSS JOIN desk USING (thread)
                   WHERE verdict IS NOT NULL ORDER BY created_at DESC LIMIT ?";
        self.db
            .read(move |db| db.rows(sql, [limit], |row| Ok((row.get(0)?, sql::json(row, 1)?, sql::name(row, 2)?))))
            .await
    }
}

/// Counts an inbound message. Call it before the message changes the thread's status, or a reopening is missed.
pub(super) fn count_message(
    db: &Connection,
    thread: &str,
    envelope: &Envelope,
    is_first: bool,
) -> rusqlite::Result<()> {
    let is_for_persona = matches!(envelope.handling, Handling::Run | Handling::Hold(_) | Handling::OverBudget(_));
    if matches!(envelope.handling, Handling::TakeOver(_)) {
        return count_person(db, thread, None);
    } else if !is_for_persona || envelope.scheduled || envelope.message.speaker.trust == Trust::Operator {
        return Ok(());
    } else if is_first {
        return db
            .run("INSERT OR IGNORE INTO outcomes (thread, started_at) VALUES (?, ?)", params![thread, now()])
            .map(drop);
    }
    let sql = "UPDATE outcomes SET received = received + 1, is_confirmed = ?2 AND first_reply_at NOT NULL,
                   reopened = reopened + (NOT ?2 AND (SELECT status = 'resolved' FROM desk WHERE thread = ?1)) WHERE thread = ?1";
    db.run(sql, params![thread, rating::is_thanks(envelope.message.own_words())]).map(drop)
}

pub(super) fn count_run(db: &Connection, job: &str, report: &RunReport) -> rusqlite::Result<()> {
    let sql = format!(
        "UPDATE outcomes SET model = ?2, input_tokens = input_tokens + ?3, output_tokens = output_tokens + ?4 WHERE {OF_JOB}"
    );
    db.run(&sql, params![job, report.model, report.input_tokens, report.output_tokens]).map(drop)
}

/// Records the time of a reply. A reply to the customer's thanks is ignored, so that it does not delay the resolution.
pub(super) fn count_reply(db: &Connection, job: &str) -> rusqlite::Result<()> {
    let sql = format!(
        "UPDATE outcomes SET first_reply_at = coalesce(first_reply_at, ?2), last_reply_at = ?2 WHERE {OF_JOB} AND NOT is_confirmed"
    );
    db.run(&sql, params![job, now()]).map(drop)
}

pub(super) fn count_person(db: &Connection, thread: &str, member: Option<&str>) -> rusqlite::Result<()> {
    db.run("UPDATE outcomes SET has_person = 1, member = coalesce(?, member) WHERE thread = ?", params![member, thread])
        .map(drop)
}

pub(super) fn count_draft(
    db: &Connection,
    (id, thread): (&str, &str),
    verdict: Verdict,
    member: Option<&str>,
) -> rusqlite::Result<()> {
    db.run("UPDATE drafts SET verdict = ? WHERE id = ?", params![Name(verdict), id])?;
    let sql = "UPDATE outcomes SET as_written = as_written + (?1 = 'as_written'), edited = edited + (?1 = 'edited'),
                   rejected = rejected + (?1 = 'rejected'), has_person = has_person OR ?1 != 'as_written', member = coalesce(?2, member)
               WHERE thread = ?3";
    db.run(sql, params![Name(verdict), member, thread]).map(drop)
}

/// Returns the thread that the message rates, and whether the rating is good. Only a member of the thread can rate it.
/// A good rating with further text has no verdict, and is treated as an ordinary message in that thread.
pub(super) fn rating_in(
    db: &Connection,
    persona: &str,
    message: &Message,
) -> rusqlite::Result<Option<(ThreadId, Option<bool>)>> {
    let Some((thread, is_good)) = rating::read(&message.subject) else { return Ok(None) };
    let sql = "SELECT 1 FROM thread_members JOIN desk USING (thread) LEFT JOIN outcomes USING (thread)
               WHERE thread = ? AND contact = ? AND persona = ? AND (started_at IS NULL OR first_reply_at NOT NULL)";
    let verdict = (!is_good || !rating::says_more(message.own_words())).then_some(is_good);
    Ok(db.value::<bool>(sql, params![thread, message.speaker.contact, persona])?.map(|_| (thread.into(), verdict)))
}

/// Records a rating. A good one resolves a waiting thread, and a bad one reopens the thread for a person.
pub(super) fn count_rating(db: &Connection, thread: &str, is_good: bool) -> rusqlite::Result<()> {
    let status = db.value::<String>("SELECT status FROM desk WHERE thread = ?", [thread])?.unwrap_or_default();
    let sql = "UPDATE outcomes SET is_rated_good = ?, is_confirmed = ?, reopened = reopened + ? WHERE thread = ?";
    db.run(sql, params![is_good, is_good, !is_good && status == "resolved", thread])?;
    match &*status {
        "waiting" if is_good => desk::set_status(db, thread, Status::Resolved),
        "waiting" | "resolved" if !is_good => desk::set_status(db, thread, Status::Open),
        _ => Ok(()),
    }
}
