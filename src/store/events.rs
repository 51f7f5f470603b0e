//! Events for hooks. Each is recorded in the transaction that causes it, and only if a hook wants it.

use chrono::{SecondsFormat, Utc};
use rusqlite::{Connection, Result, params};
use serde_json::{Value, json};

use super::sql::{Name, Sql};
use super::{DeskState, Outcome, RunReport, activity, hook_calls, now, undelivered};
use crate::config::{Event, THREAD_UPDATED};
use crate::envelope::{Contact, Envelope, new_id};

/// Standard Webhooks asks for small payloads.
const TEXT_BYTES: usize = 16 << 10;

/// The row that an event is about. The event is erased with that row.
#[derive(Clone, Copy)]
enum About<'a> {
    Message(&'a str),
    Parcel(&'a str),
    /// A thread is represented by its latest message.
    Thread(&'a str),
}

/// Queues the event for each subscribed hook. Its data is the row's id, persona and thread, plus `details`.
fn raise(
    db: &Connection,
    event: impl serde::Serialize + Copy,
    about: About,
    details: impl FnOnce() -> Result<Value>,
) -> Result<()> {
    let sql = "SELECT hook FROM hook_subscriptions WHERE event = ?";
    let hooks = db.rows(sql, [Name(event)], |row| row.get::<_, String>(0))?;
    if hooks.is_empty() {
        return Ok(());
    }
    let latest: Option<String>;
    let (message, parcel, sql) = match about {
        About::Thread(thread) => {
            latest = db.value("SELECT last_message FROM desk WHERE thread = ?", [thread])?;
            (latest.as_deref(), None, "SELECT persona, thread FROM messages WHERE id = ?")
        }
        About::Message(id) => (Some(id), None, "SELECT persona, thread FROM messages WHERE id = ?"),
        About::Parcel(id) => (
            None,
            Some(id),
            "SELECT persona, thread FROM outbox LEFT JOIN thread_ids USING (persona, external_id) WHERE id = ?",
        ),
    };
    let id = message.or(parcel);
    let Some((persona, thread)) = db.rows(sql, [id], |row| <(String, Option<String>)>::try_from(row))?.pop() else {
        return Ok(());
    };
    let mut data = json!({"id": id, "persona": persona, "thread": thread});
    if let (Value::Object(data), Value::Object(details)) = (&mut data, details()?) {
        data.extend(details);
    }
    let timestamp = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
    let payload = json!({"type": event, "timestamp": timestamp, "data": data}).to_string();
    for hook in hooks {
        db.run(
            "INSERT INTO hook_calls (id, hook, persona, message, parcel, queued_at, due_at, payload)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?7)",
            params![new_id(), hook, persona, message, parcel, now(), payload],
        )?;
    }
    hook_calls::announce();
    Ok(())
}

pub(super) fn message_received(db: &Connection, id: &str, envelope: &Envelope) -> Result<()> {
    let message = &envelope.message;
    raise(db, Event::MessageReceived, About::Message(id), || {
        Ok(json!({
            "from": message.speaker.contact,
            "name": message.speaker.name,
            "trust": message.speaker.trust,
            "kind": message.kind,
            "scheduled": envelope.scheduled,
            "subject": message.subject,
            "text": shortened(message.own_words()),
            "attachments": message.attachments.iter().map(|file| &file.name).collect::<Vec<_>>(),
        }))
    })
}

pub(super) fn run_finished(db: &Connection, id: &str, outcome: &Outcome, report: &RunReport) -> Result<()> {
    raise(db, Event::RunFinished, About::Message(id), || {
        let replies = outcome.records.iter().map(
            |record| json!({"id": record.id, "subject": record.message.subject, "text": shortened(&record.message.text)}),
        );
        Ok(json!({"run": report, "replies": replies.collect::<Vec<_>>()}))
    })
}

pub(super) fn run_failed(db: &Connection, id: &str, detail: &str) -> Result<()> {
    activity::count_failure(db)?;
    raise(db, Event::RunFailed, About::Message(id), || Ok(json!({"error": detail})))
}

pub(super) fn handed_off(db: &Connection, id: &str, colleague: &Contact) -> Result<()> {
    raise(db, Event::HandOff, About::Message(id), || Ok(json!({"to": colleague})))
}

/// Raises the event for a changed thread. `by` is `None` if a mail, a run or a timer made the change.
pub(super) fn thread_updated(
    db: &Connection,
    thread: &str,
    by: Option<&str>,
    state: impl FnOnce() -> Result<DeskState>,
) -> Result<()> {
    raise(db, THREAD_UPDATED, About::Thread(thread), || {
        let mut details = json!(state()?);
        details["by"] = by.into();
        Ok(details)
    })
}

/// Raises the event for one recipient's copy, which was handed over or, given a `failure`, has failed permanently.
pub(super) fn delivery_ended(db: &Connection, parcel: &str, recipient: &Contact, failure: Option<&str>) -> Result<()> {
    if failure.is_some() {
        activity::count_failure(db)?;
        undelivered::leave_out_of_summaries(db, parcel)?;
    }
    // Notices raise no events. Otherwise a notice about a failing hook would call that hook again.
    if db.value::<bool>("SELECT purpose = 'notice' FROM outbox WHERE id = ?", [parcel])? == Some(true) {
        return Ok(());
    }
    let event = if failure.is_some() { Event::ReplyFailed } else { Event::ReplySent };
    raise(db, event, About::Parcel(parcel), || Ok(json!({"to": recipient, "error": failure})))
}

fn shortened(text: &str) -> &str {
    text.split_at(text.floor_char_boundary(TEXT_BYTES)).0
}
