//! What makes the persona's answer out of date: newer mail, or a person who has answered or taken over.

use rusqlite::{Connection, Result, params};

use super::messages::place_of;
use super::sql::{Json, Name, Sql};
use super::threading::Place;
use super::{Ruling, hand_offs, jobs};
use crate::contact::Contact;
use crate::work::Outbound;

const OPEN_REPLIES: &str = "thread = ?1 AND state IN ('pending', 'stale') AND proposal -> '$.reply' IS NOT NULL";

/// Marks drafts as stale if newer mail is queued in their conversation, or in the thread's main conversation. Held tool
/// calls become stale too, since the mail may withdraw the request.
pub(super) fn mark_stale(db: &Connection, thread: &str) -> Result<()> {
    let sql = "UPDATE drafts SET state = 'stale' WHERE thread = ?1 AND state IN ('pending', 'stale') AND EXISTS (
             SELECT 1 FROM jobs JOIN job_contents later USING (id)
             WHERE jobs.thread = ?1 AND id > drafts.message AND later.envelope ->> '$.handling' = 'run'
             AND NOT later.envelope ->> '$.scheduled'
             AND conversation IN (?1, (SELECT conversation FROM messages WHERE id = drafts.message)))";
    db.run(sql, [thread]).map(drop)
}

/// Supersedes the persona's drafts and runs for the messages that `reply` answers, so that no second reply follows.
pub(super) fn answered(db: &Connection, place: &Place, reply: &Outbound) -> Result<()> {
    let concerned = "(messages.conversation = ?2 OR speaker IN (SELECT value FROM json_each(?3)))";
    let (recipients, by_person) = (Json(reply.recipients()), reply.said.author.is_some());
    // A person has seen the whole thread, but an approved draft answers only the messages before it.
    let sql = format!(
        "UPDATE drafts SET state = 'stale' WHERE {OPEN_REPLIES} AND EXISTS (
             SELECT 1 FROM messages WHERE id = drafts.message AND {concerned} AND (?4 OR coalesce(answers, id) <= ?5))"
    );
    db.run(&sql, params![place.thread, place.conversation, recipients, by_person, reply.answers])?;
    if !by_person {
        return Ok(());
    }
    // Other held mail stays held, since the person has not vouched for it.
    let sql = format!(
        "SELECT id FROM jobs JOIN job_contents USING (id) JOIN messages USING (id)
         WHERE jobs.thread = ?1 AND {concerned} AND outcome IS NULL AND NOT envelope ->> '$.scheduled'
         AND (id = ?4 OR needs_model AND state != 'held' AND received_at <= (SELECT received_at FROM messages WHERE id = ?4))"
    );
    let values = params![place.thread, place.conversation, recipients, reply.answers];
    for id in db.rows(&sql, values, |row| row.get::<_, String>(0))? {
        db.run("UPDATE jobs SET ruling = ? WHERE id = ?", params![Name(Ruling::Answered), id])?;
        jobs::finish_without_model(db, &id)?;
    }
    Ok(())
}

/// Marks the drafts for `recipients` as stale, because a colleague seems to have answered them directly. That mail is
/// unproven, so it has no other effect.
pub(super) fn answered_in_group(db: &Connection, thread: &str, recipients: &[Contact]) -> Result<()> {
    let sql = format!(
        "UPDATE drafts SET state = 'stale' WHERE {OPEN_REPLIES}
         AND (SELECT speaker FROM messages WHERE id = drafts.message) IN (SELECT value FROM json_each(?2))"
    );
    db.run(&sql, params![thread, Json(recipients)]).map(drop)
}

/// Hands the whole thread of `message` to the colleague, and marks its reply drafts as stale.
pub(super) fn take_over(db: &Connection, message: &str, colleague: &Contact) -> Result<()> {
    let Some(Place { thread, .. }) = place_of(db, message)? else { return Ok(()) };
    db.run("DELETE FROM hand_offs WHERE thread = ?", [&thread])?;
    hand_offs::begin(
        db,
        &Place { conversation: thread.main_conversation(), thread: thread.clone() },
        message,
        colleague,
    )?;
    db.run(&format!("UPDATE drafts SET state = 'stale' WHERE {OPEN_REPLIES}"), [thread]).map(drop)
}
