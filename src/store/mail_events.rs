//! What happens to an inbox's mail, for webhooks and for programs that are listening. Each event is recorded in the
//! transaction that causes it.

use std::sync::LazyLock;

use rusqlite::{Connection, Result, params};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use super::mail_list::{is_listed, verdict};
use super::sql::{Json, Sql};
use super::{Hub, hook_calls, now};
use crate::envelope::{Contact, Envelope, Handling, Trust, new_id};

/// A listener that falls more than this many events behind is told that it has lagged.
const BACKLOG: usize = 4096;

/// This is a static, not a field of `Hub`, because events are raised in transactions that have only a connection.
static LISTENERS: LazyLock<broadcast::Sender<MailEvent>> = LazyLock::new(|| broadcast::Sender::new(BACKLOG));

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MailEvent {
    pub id: String,
    pub at: i64,
    pub persona: String,
    pub thread: String,
    pub what: MailEventKind,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MailEventKind {
    /// Holds only the record's id, so that the webhook queue stores no copy of the mail.
    Received {
        record: String,
        verdict: Option<String>,
    },
    Sent {
        message_id: String,
        recipients: Vec<Contact>,
    },
    Bounced {
        message_id: String,
        recipient: Contact,
        is_permanent: bool,
        detail: String,
    },
    /// The person who was asked to approve the mail has rejected it.
    Rejected {
        message_id: String,
    },
}

impl MailEventKind {
    pub fn name(&self) -> String {
        match self {
            Self::Received { verdict: Some(verdict), .. } => format!("message.received.{verdict}"),
            Self::Received { .. } => "message.received".into(),
            Self::Sent { .. } => "message.sent".into(),
            Self::Bounced { .. } => "message.bounced".into(),
            Self::Rejected { .. } => "message.rejected".into(),
        }
    }
}

impl Hub {
    /// Subscribes to this process's events. Each is sent before its commit, which [`Self::await_commit`] waits for.
    pub(crate) fn mail_events(&self) -> broadcast::Receiver<MailEvent> {
        LISTENERS.subscribe()
    }

    /// Announces a mail that was cleared of being spam, since a program that ignores spam has not heard of it yet.
    pub(crate) async fn announce_cleared(&self, persona: String, thread: String, record: String) -> super::Result<()> {
        let announce = move |db: &Connection| {
            let is_stored = db.value::<bool>("SELECT 1 FROM messages WHERE id = ?", [&record])?.is_some();
            let what = MailEventKind::Received { record: record.clone(), verdict: None };
            if is_stored { raise(db, (&persona, &thread), (Some(&record), None), what) } else { Ok(()) }
        };
        self.db.write(announce).await
    }
}

/// Queues the event for webhooks and sends it to listeners. The queued calls are erased with the `message` or `parcel`.
fn raise(
    db: &Connection,
    (persona, thread): (&str, &str),
    (message, parcel): (Option<&str>, Option<&str>),
    what: MailEventKind,
) -> Result<()> {
    let event = MailEvent { id: new_id(), at: now(), persona: persona.into(), thread: thread.into(), what };
    let sql = "INSERT INTO hook_calls (id, hook, persona, message, parcel, queued_at, due_at, payload)
               SELECT ?1 || '-' || id, id, ?2, ?3, ?4, ?5, ?5, ?6 FROM webhook_personas CROSS JOIN webhooks ON id = webhook
               WHERE persona IN ('', ?2) AND content ->> 'enabled'
                   AND ?7 IN (SELECT value FROM json_each(content, '$.event_types'))";
    if db.run(sql, params![event.id, persona, message, parcel, event.at, Json(&event), event.what.name()])? > 0 {
        hook_calls::announce();
    }
    // Sending fails only if nobody is listening, which is fine.
    let _ = LISTENERS.send(event);
    Ok(())
}

pub(super) fn received(db: &Connection, id: &str, thread: &str, envelope: &Envelope) -> Result<()> {
    if envelope.scheduled || envelope.message.speaker.trust == Trust::Operator || !is_listed(&envelope.message) {
        return Ok(());
    }
    let set_aside = match &envelope.handling {
        Handling::Keep(reason) => Some(reason.as_str()),
        Handling::Hold(_) | Handling::OverBudget(_) => Some("held"),
        _ => None,
    };
    let what =
        MailEventKind::Received { record: id.into(), verdict: verdict(set_aside, &envelope.message).map(Into::into) };
    raise(db, (&envelope.persona, thread), (Some(id), None), what)
}

/// Raises the event that the next server has accepted the parcel for these recipients.
pub(super) fn sent(db: &Connection, parcel: &str, recipients: Vec<Contact>) -> Result<()> {
    if recipients.is_empty() {
        return Ok(());
    }
    about_parcel(db, parcel, |message_id| MailEventKind::Sent { message_id, recipients })
}

pub(super) fn bounced(db: &Connection, parcel: &str, recipient: &Contact, detail: &str) -> Result<()> {
    let sql = "SELECT refused FROM deliveries WHERE parcel = ? AND recipient = ?";
    let is_permanent = db.value(sql, params![parcel, recipient])?.unwrap_or_default();
    let (recipient, detail) = (recipient.clone(), detail.into());
    about_parcel(db, parcel, |message_id| MailEventKind::Bounced { message_id, recipient, is_permanent, detail })
}

pub(super) fn rejected(db: &Connection, place: (&str, &str), send: &str, message_id: String) -> Result<()> {
    raise(db, place, (Some(send), None), MailEventKind::Rejected { message_id })
}

/// Raises an event about a mail in a thread. The gateway's own mail to the owner and to colleagues raises none.
fn about_parcel(db: &Connection, parcel: &str, what: impl FnOnce(String) -> MailEventKind) -> Result<()> {
    let sql = "SELECT persona, thread, external_id FROM outbox JOIN thread_ids USING (persona, external_id)
               WHERE id = ? AND channel = 'email' AND purpose != 'notice'";
    match db.rows(sql, [parcel], |row| <(String, String, String)>::try_from(row))?.pop() {
        Some((persona, thread, message_id)) if crate::ticket::Ticket::within(&message_id).is_none() => {
            raise(db, (&persona, &thread), (None, Some(parcel)), what(message_id))
        }
        _ => Ok(()),
    }
}
