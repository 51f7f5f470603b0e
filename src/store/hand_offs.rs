//! Conversations that a colleague has taken over from the persona.

use std::collections::HashSet;

use rusqlite::{Connection, Row, params};

use super::messages::place_of;
use super::overtaking::take_over;
use super::sql::{self, Name, Sql};
use super::threading::{self, Place};
use super::{Hub, Result, events, jobs, now};
use crate::envelope::{Contact, Envelope, Said};
use crate::ids::MessageId;
use crate::ticket::Ticket;
use crate::work::Outbound;

/// One message, passed on to a colleague.
#[derive(Clone)]
pub struct Handing {
    pub colleague: Contact,
    pub ticket: Ticket,
    /// True if this message begins the hand-off, and false if the hand-off was already in effect.
    pub begins: bool,
}

pub struct Handed {
    pub colleague: Contact,
    pub thread: String,
    pub envelope: Envelope,
}

/// Who has taken over in a thread, and from whom.
#[derive(serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = HandOff)]
pub(crate) struct HandOffRow {
    pub to: Contact,
    /// It covers only this member of a group, or only unproven mail from this address. Otherwise the whole thread.
    pub only_from: Option<Contact>,
}

impl Hub {
    /// Returns the colleague who has taken over the thread or one of its conversations, if any.
    pub async fn handed_to(&self, thread: &str) -> Result<Option<Contact>> {
        Ok(self.hand_offs_in(thread).await?.into_iter().next().map(|hand_off| hand_off.to))
    }

    /// Returns the thread's hand-offs. A hand-off of the whole thread comes first.
    pub(crate) async fn hand_offs_in(&self, thread: &str) -> Result<Vec<HandOffRow>> {
        let sql = "SELECT colleague, hand_offs.conversation = ?1 AS whole, speaker FROM hand_offs JOIN messages ON id = message
                   WHERE hand_offs.thread = ?1 ORDER BY whole DESC, at";
        let read = |row: &Row| {
            let only_from = if row.get(1)? { None } else { Some(sql::name(row, 2)?) };
            Ok(HandOffRow { to: sql::name(row, 0)?, only_from })
        };
        self.db.look_up(|db| db.rows(sql, [thread], read)).await
    }

    /// Returns the colleague who has taken over this message's conversation, if any.
    pub(crate) async fn colleague_for(&self, message: &str) -> Result<Option<Contact>> {
        self.db.look_up(|db| colleague_for(db, message)).await
    }

    pub async fn handed_threads(&self) -> Result<HashSet<String>> {
        let threads = self.db.read(|db| db.rows("SELECT thread FROM hand_offs", [], |row| row.get(0)));
        Ok(threads.await?.into_iter().collect())
    }

    pub async fn handed_with(&self, ticket: Ticket) -> Result<Option<Handed>> {
        Ok(self.handed_message(ticket).await?.map(|(_, handed)| handed))
    }

    /// Returns the message that was passed on under this ticket.
    pub(crate) async fn handed_message(&self, ticket: Ticket) -> Result<Option<(MessageId, Handed)>> {
        let sql = "SELECT id, colleague, thread, envelope FROM handed_messages JOIN messages ON id = message
                   WHERE ticket = ?";
        let read = |row: &Row| {
            let handed = Handed { colleague: sql::name(row, 1)?, thread: row.get(2)?, envelope: sql::json(row, 3)? };
            Ok((row.get(0)?, handed))
        };
        Ok(self.db.read(move |db| db.rows(sql, [Name(ticket)], read)).await?.pop())
    }

    /// Queues the colleague's answer, once for each mail `by` that carries an answer.
    #[deprecated = "it does not record which message is answered; use `operations::replies::reply_to`"]
    pub async fn pass_back(&self, Handed { thread, envelope, .. }: Handed, said: Said, by: &str) -> Result<()> {
        self.send(Outbound::answering(None, &envelope, said), Some(thread.as_str().into()), by.into()).await.map(drop)
    }

    /// Silences the persona in the thread of `message`.
    pub async fn take_over(&self, message: &str, colleague: Contact) -> Result<()> {
        let message = message.to_owned();
        self.db.write(move |db| take_over(db, &message, &colleague)).await?;
        self.new_work.notify_one();
        Ok(())
    }

    /// Gives the thread back to the persona. Returns false if it was not handed off.
    pub async fn resume_thread(&self, thread: &str) -> Result<bool> {
        let thread = thread.to_owned();
        Ok(self.db.write(move |db| db.run("DELETE FROM hand_offs WHERE thread = ?", [thread])).await? > 0)
    }

    /// Gives this message's conversation back to the persona. Hand-offs of other side conversations stay.
    pub(crate) async fn resume_conversation(&self, message: MessageId) -> Result<()> {
        let sql = "DELETE FROM hand_offs WHERE conversation IN (
            SELECT conversation FROM messages WHERE id = ?1 UNION SELECT thread FROM messages WHERE id = ?1)";
        self.db.write(move |db| db.run(sql, [message]).map(drop)).await
    }
}

pub(super) fn colleague_for(db: &Connection, message: &str) -> rusqlite::Result<Option<Contact>> {
    place_of(db, message)?.map_or(Ok(None), |place| colleague_in(db, &place))
}

pub(super) fn colleague_in(db: &Connection, place: &Place) -> rusqlite::Result<Option<Contact>> {
    let sql = "SELECT colleague FROM hand_offs WHERE conversation = ?1
               UNION ALL SELECT colleague FROM hand_offs WHERE conversation = ?2 LIMIT 1";
    Ok(db.rows(sql, params![place.thread, place.conversation], |row| sql::name(row, 0))?.pop())
}

/// Begins a hand-off. The conversation's jobs that wait for a model or for tokens go on without a model.
pub(super) fn begin(db: &Connection, place: &Place, message: &str, colleague: &Contact) -> rusqlite::Result<()> {
    let sql = "INSERT OR REPLACE INTO hand_offs (conversation, thread, message, colleague, at) VALUES (?, ?, ?, ?, ?)";
    db.run(sql, params![place.conversation, place.thread, message, colleague, now()])?;
    super::outcomes::count_person(db, &place.thread, None)?;
    db.run("DELETE FROM counted_runs WHERE conversation = ?", [&place.conversation])?;
    let sql = "SELECT id FROM jobs WHERE thread = ?1 AND ?2 IN (thread, conversation) AND needs_model
               AND state IN ('behind', 'ready', 'waiting') ORDER BY seq";
    let waiting = db.rows(sql, params![place.thread, place.conversation], |row| row.get::<_, String>(0))?;
    waiting.iter().try_for_each(|id| jobs::finish_without_model(db, id))
}

pub(super) fn record(db: &Connection, job: &str, handing: &Handing) -> rusqlite::Result<()> {
    let Handing { colleague, ticket, begins } = handing;
    if let (true, Some(mut place)) = (*begins, place_of(db, job)?) {
        // Hand off the whole thread, so that it covers a form's visitor who later writes from their own address.
        if threading::lacks_proven_writer(db, &place.thread)? {
            place.conversation = place.thread.main_conversation();
        }
        begin(db, &place, job, colleague)?;
        events::handed_off(db, job, colleague)?;
    }
    super::desk::set_status_by(db, job, super::Status::Open)?;
    let sql = "INSERT OR REPLACE INTO handed_messages SELECT id, ?, ?, envelope FROM job_contents WHERE id = ?";
    db.run(sql, params![Name(ticket), colleague, job]).map(drop)
}
