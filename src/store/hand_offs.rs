//! Threads that a colleague has taken over from the persona.

use rusqlite::{Connection, Row, params};
use std::collections::HashSet;

use super::accept::continue_thread;
use super::overtaking::take_over;
use super::sql::{self, Name, Sql};
use super::{Hub, Result, events, now};
use crate::envelope::{Contact, Envelope, Handling, Said};
use crate::ticket::Ticket;

/// One message, passed on to a colleague.
#[derive(Clone)]
pub struct Handing {
    pub colleague: Contact,
    pub ticket: Ticket,
    /// It begins the hand-off, and is not just one more message during it.
    pub begins: bool,
}

pub struct Handed {
    pub colleague: Contact,
    pub thread: String,
    pub envelope: Envelope,
}

impl Hub {
    /// The colleague who has the thread, if one has.
    pub async fn handed_to(&self, thread: &str) -> Result<Option<Contact>> {
        let (sql, thread) = ("SELECT colleague FROM hand_offs WHERE thread = ?", thread.to_owned());
        Ok(self.db.look_up(move |db| db.rows(sql, [thread], |row| sql::name(row, 0))).await?.pop())
    }

    pub async fn handed_threads(&self) -> Result<HashSet<String>> {
        let threads = self.db.read(|db| db.rows("SELECT thread FROM hand_offs", [], |row| row.get(0)));
        Ok(threads.await?.into_iter().collect())
    }

    pub async fn handed_with(&self, ticket: Ticket) -> Result<Option<Handed>> {
        let sql = "SELECT colleague, thread, envelope FROM handed_messages JOIN messages ON id = message
                   WHERE ticket = ?";
        let handed =
            |row: &Row| Ok(Handed { colleague: sql::name(row, 0)?, thread: row.get(1)?, envelope: sql::json(row, 2)? });
        Ok(self.db.read(move |db| db.rows(sql, [Name(ticket)], handed)).await?.pop())
    }

    /// Queues the colleague's answer, once for each mail `by` which they give one.
    pub async fn pass_back(&self, Handed { thread, envelope, .. }: Handed, said: Said, by: &str) -> Result<()> {
        let (envelope, by) = (Envelope { handling: Handling::Say(said), ..envelope }, by.to_owned());
        self.db.write(move |db| continue_thread(db, &thread, envelope, &by)).await?;
        self.new_work.notify_one();
        Ok(())
    }

    /// Silences the persona in the thread of `message`.
    pub async fn take_over(&self, message: &str, colleague: Contact) -> Result<()> {
        let message = message.to_owned();
        self.db.write(move |db| take_over(db, &message, &colleague)).await
    }

    /// Gives the thread back to the persona. False if it had it.
    pub async fn resume_thread(&self, thread: &str) -> Result<bool> {
        let thread = thread.to_owned();
        Ok(self.db.write(move |db| db.run("DELETE FROM hand_offs WHERE thread = ?", [thread])).await? > 0)
    }
}

pub(super) fn record(db: &Connection, job: &str, handing: &Handing) -> rusqlite::Result<()> {
    let Handing { colleague, ticket, begins } = handing;
    if *begins {
        let sql = "INSERT OR REPLACE INTO hand_offs SELECT thread, id, ?, ? FROM jobs WHERE id = ?";
        db.run(sql, params![colleague, now(), job])?;
        events::handed_off(db, job, colleague)?;
    }
    let sql = "INSERT INTO handed_messages SELECT id, ?, ?, envelope FROM job_contents WHERE id = ?";
    db.run(sql, params![Name(ticket), colleague, job]).map(drop)
}
