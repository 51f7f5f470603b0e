//! The help desk's view of each thread: its status, assignee, priority, labels and notes.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Row, named_params, params};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::sql::{self, Json, Name, Sql};
use super::{Hub, Parcel, Result, events, members, now, outbox};
use crate::envelope::{Envelope, Handling};

const BATCH: u32 = 500;
/// An SQL condition: a draft in the thread needs a decision. A stale call still does, but a stale reply is obsolete.
const HAS_DRAFT: &str = "thread IN (SELECT thread FROM drafts WHERE state IN ('pending', 'stale')
    AND (state = 'pending' OR proposal -> '$.call' NOT NULL))";
const COLUMNS: &str = "thread, persona, updated_at, status, status_at, assignee, priority, labels, reminded";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ThreadStatus)]
pub(crate) enum Status {
    /// It needs a person
    Open,
    /// For the customer
    #[default]
    Waiting,
    Snoozed,
    Resolved,
    Spam,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Priority {
    Low,
    #[default]
    Normal,
    High,
    Urgent,
}

#[derive(Clone, Default, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeskState {
    pub status: Status,
    pub snoozed_until: Option<DateTime<Utc>>,
    /// A member's address.
    pub assignee: Option<String>,
    pub priority: Priority,
    pub labels: Vec<String>,
}

pub(crate) struct DeskRow {
    pub thread: String,
    pub persona: String,
    pub updated_at: i64,
    pub status_at: i64,
    pub reminded: u8,
    /// True if the thread is only somebody's answer to a ticket.
    pub is_internal: bool,
    pub state: DeskState,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct TeamNote {
    pub at: DateTime<Utc>,
    pub author: String,
    pub text: String,
}

#[derive(Clone, Default)]
pub(crate) struct DeskFilter {
    /// Empty means any status.
    pub statuses: Vec<Status>,
    /// An empty string selects unassigned threads.
    pub assignee: Option<String>,
    pub label: Option<String>,
    pub has_draft: bool,
    /// Empty means all personas.
    pub personas: Vec<String>,
}

impl DeskFilter {
    pub fn is_empty(&self) -> bool {
        self.statuses.is_empty() && self.assignee.is_none() && self.label.is_none() && !self.has_draft
    }

    /// Runs a query with this filter. Unused conditions are swapped out so that SQLite can use the indexes of the rest.
    /// Their stand-ins still name the parameters, because every bound parameter must occur in the statement.
    fn select<T>(
        &self,
        db: &Connection,
        head: &str,
        tail: &str,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        let conditions = [
            (
                !self.statuses.is_empty(),
                "status IN (SELECT value FROM json_each(:statuses))",
                ":statuses NOT NULL AND status != 'internal'",
            ),
            (self.assignee.is_some(), "assignee IS nullif(:assignee, '')", ":assignee IS NULL"),
            (self.label.is_some(), ":label IN (SELECT value FROM json_each(labels))", ":label IS NULL"),
            (self.has_draft, HAS_DRAFT, "true"),
            (!self.personas.is_empty(), "persona IN (SELECT value FROM json_each(:personas))", ":personas NOT NULL"),
        ];
        let conditions = conditions.map(|(applies, condition, otherwise)| if applies { condition } else { otherwise });
        let values = named_params! {
            ":statuses": Json(&self.statuses), ":assignee": self.assignee, ":label": self.label, ":personas": Json(&self.personas),
        };
        db.rows(&format!("SELECT {head} FROM desk WHERE {} {tail}", conditions.join(" AND ")), values, read)
    }
}

fn desk_row(row: &Row) -> rusqlite::Result<DeskRow> {
    let is_internal = row.get::<_, String>(3)? == "internal";
    let status = if is_internal { Status::Resolved } else { sql::name(row, 3)? };
    let snoozed_until = (status == Status::Snoozed).then(|| sql::time(row, 4)).transpose()?;
    let state = DeskState {
        status,
        snoozed_until,
        assignee: row.get(5)?,
        priority: sql::name(row, 6)?,
        labels: sql::json(row, 7)?,
    };
    let (thread, persona, updated_at, status_at, reminded) =
        (row.get(0)?, row.get(1)?, row.get(2)?, row.get(4)?, row.get(8)?);
    Ok(DeskRow { thread, persona, updated_at, status_at, reminded, is_internal, state })
}

fn state_of(db: &Connection, thread: &str) -> rusqlite::Result<DeskState> {
    let found = db.rows(&format!("SELECT {COLUMNS} FROM desk WHERE thread = ?"), [thread], desk_row)?.pop();
    Ok(found.map(|row| row.state).unwrap_or_default())
}

impl Hub {
    pub(crate) async fn desk_state(&self, thread: &str) -> Result<DeskState> {
        self.db.look_up(|db| state_of(db, thread)).await
    }

    pub(crate) async fn desk_rows(&self, threads: Vec<String>) -> Result<HashMap<String, DeskRow>> {
        let sql = format!("SELECT {COLUMNS} FROM desk WHERE thread IN (SELECT value FROM json_each(?))");
        let rows = self.db.read(move |db| db.rows(&sql, [Json(threads)], desk_row)).await?;
        Ok(rows.into_iter().map(|row| (row.thread.clone(), row)).collect())
    }

    /// Returns the matching threads that were last updated at or before `until`, newest first.
    pub(crate) async fn desk_list(&self, filter: DeskFilter, until: i64, limit: u32) -> Result<Vec<DeskRow>> {
        let tail = format!("AND updated_at <= {until} ORDER BY updated_at DESC, thread DESC LIMIT {limit}");
        self.db.read(move |db| filter.select(db, COLUMNS, &tail, desk_row)).await
    }

    pub(crate) async fn threads_with_pending_drafts(&self) -> Result<HashSet<String>> {
        let sql = format!("SELECT thread FROM desk WHERE {HAS_DRAFT}");
        Ok(self.db.read(move |db| db.rows(&sql, [], |row| row.get(0))).await?.into_iter().collect())
    }

    pub(crate) async fn desk_count(&self, filter: DeskFilter) -> Result<u32> {
        Ok(self.db.read(move |db| filter.select(db, "count(*)", "", |row| row.get(0))).await?.pop().unwrap_or(0))
    }

    /// Returns, for each persona, an upper bound on the time of the latest entry in its history.
    pub(crate) async fn latest_activity(&self) -> Result<HashMap<String, i64>> {
        let rows =
            self.db.read(|db| db.rows("SELECT * FROM persona_activity", [], |row| <(String, i64)>::try_from(row)));
        Ok(rows.await?.into_iter().collect())
    }

    /// Applies `change` to the thread's state, and writes the descriptions that it returns to the audit log. If the
    /// assignee changes, queues `requests`, each paired with the id of the message that it quotes.
    pub(crate) async fn change_desk(
        &self,
        (persona, thread): (String, String),
        actor: String,
        change: impl FnOnce(&mut DeskState) -> Vec<String> + Send + 'static,
        requests: Vec<(String, Parcel)>,
    ) -> Result<DeskState> {
        let write = move |db: &Connection| {
            // A thread that the persona began has no row until somebody answers.
            let sql = "INSERT OR IGNORE INTO desk (thread, persona, last_message, updated_at, status_at) VALUES (?1, ?2, ?1, ?3, ?3)";
            db.run(sql, params![thread, persona, now()])?;
            let (before, mut state) = (state_of(db, &thread)?, state_of(db, &thread)?);
            change(&mut state).iter().try_for_each(|action| members::record(db, &actor, action, Some(&thread)))?;
            let DeskState { status, snoozed_until, assignee, priority, labels } = &state;
            let sql = "UPDATE desk SET assignee = ?, priority = ?, labels = ? WHERE thread = ?";
            db.run(sql, params![assignee, Name(priority), Json(labels), thread])?;
            if (before.status, before.snoozed_until) != (*status, *snoozed_until) {
                let at = snoozed_until.map_or(now(), |until| until.timestamp_millis());
                db.run(
                    "UPDATE desk SET status = ?, status_at = ?, reminded = 0 WHERE thread = ?",
                    params![Name(status), at, thread],
                )?;
            }
            if before.assignee != *assignee {
                requests.iter().try_for_each(|(message, parcel)| outbox::enqueue_for(db, parcel, Some(message)))?;
            }
            if before != state {
                events::thread_updated(db, &thread, Some(&actor), || Ok(state.clone()))?;
            }
            Ok(state)
        };
        let state = self.db.write(write).await?;
        self.new_parcels.notify_one();
        Ok(state)
    }

    /// Adds a note and queues `notices`. The same note by the same author within a minute is ignored as a double click.
    pub(crate) async fn add_note(
        &self,
        thread: String,
        author: String,
        text: String,
        notices: Vec<Parcel>,
    ) -> Result<()> {
        let write = move |db: &Connection| {
            let sql = "INSERT INTO team_notes (thread, author, text, at) SELECT ?1, ?2, ?3, ?4 WHERE NOT EXISTS (
                           SELECT 1 FROM team_notes WHERE thread = ?1 AND author = ?2 AND text = ?3 AND at > ?4 - 60000)";
            if db.run(sql, params![thread, author, text, now()])? > 0 {
                members::record(db, &author, "added a note", Some(&thread))?;
                notices.iter().try_for_each(|parcel| outbox::enqueue(db, parcel))?;
            }
            Ok(())
        };
        self.db.write(write).await.map(|()| self.new_parcels.notify_one())
    }

    pub(crate) async fn notes_in(&self, thread: &str) -> Result<Vec<TeamNote>> {
        let read = |row: &Row| Ok(TeamNote { at: sql::time(row, 0)?, author: row.get(1)?, text: row.get(2)? });
        let sql = "SELECT at, author, text FROM team_notes WHERE thread = ? ORDER BY id";
        self.db.look_up(|db| db.rows(sql, [thread], read)).await
    }

    /// Reopens threads whose snooze has ended, and resolves threads that have been waiting since before `quiet_since`.
    pub(crate) async fn apply_status_timers(&self, quiet_since: i64) -> Result<()> {
        for (from, before, to) in
            [(Status::Snoozed, now(), Status::Open), (Status::Waiting, quiet_since, Status::Resolved)]
        {
            let due = move |db: &Connection| {
                let sql = "SELECT thread FROM desk WHERE status = ? AND status_at <= ? LIMIT ?";
                db.rows(sql, params![Name(from), before, BATCH], |row| row.get::<_, String>(0))
            };
            while !self.db.read(due).await?.is_empty() {
                self.db.write(move |db| due(db)?.iter().try_for_each(|thread| set_status(db, thread, to))).await?;
            }
        }
        Ok(())
    }

    /// Returns the threads that have been open since `before` or longer, and have had fewer than two reminders.
    pub(crate) async fn open_since(&self, before: i64) -> Result<Vec<DeskRow>> {
        let sql = format!("SELECT {COLUMNS} FROM desk WHERE status = 'open' AND status_at <= ? AND reminded < 2");
        self.db.read(move |db| db.rows(&sql, [before], desk_row)).await
    }

    pub(crate) async fn remind(&self, threads: Vec<String>, reminders: Vec<Parcel>) -> Result<()> {
        let write = move |db: &Connection| {
            db.run(
                "UPDATE desk SET reminded = reminded + 1 WHERE thread IN (SELECT value FROM json_each(?))",
                [Json(threads)],
            )?;
            reminders.iter().try_for_each(|parcel| outbox::enqueue(db, parcel))
        };
        self.db.write(write).await.map(|()| self.new_parcels.notify_one())
    }
}

/// Sets the thread's status. A thread that stays open keeps its timestamp, but `Waiting` restarts the quiet period.
pub(super) fn set_status(db: &Connection, thread: &str, status: Status) -> rusqlite::Result<()> {
    let before: Option<String> = db.value("SELECT status FROM desk WHERE thread = ?", [thread])?;
    let sql = "UPDATE desk SET status = ?1, status_at = ?2, reminded = 0
               WHERE thread = ?3 AND status != 'internal' AND NOT (status = 'open' AND ?1 = 'open')";
    let is_same = before.is_some_and(|before| before.eq_ignore_ascii_case(&format!("{status:?}")));
    if db.run(sql, params![Name(status), now(), thread])? > 0 && !is_same {
        events::thread_updated(db, thread, None, || state_of(db, thread))?;
    }
    Ok(())
}

pub(super) fn set_status_by(db: &Connection, message: &str, status: Status) -> rusqlite::Result<()> {
    let thread: Option<String> = db.value("SELECT thread FROM messages WHERE id = ?", [message])?;
    thread.map_or(Ok(()), |thread| set_status(db, &thread, status))
}

/// Sets the thread to waiting after a reply, or to open if a draft needs a decision. A snoozed thread is left alone.
pub(super) fn answered(db: &Connection, thread: &str) -> rusqlite::Result<()> {
    if db.value::<bool>("SELECT 1 FROM desk WHERE thread = ? AND status = 'snoozed'", [thread])?.is_some() {
        return Ok(());
    }
    let sql = "SELECT 1 FROM drafts WHERE thread = ? AND state IN ('pending', 'stale')
               AND (state = 'pending' OR proposal -> '$.call' NOT NULL)";
    set_status(db, thread, if db.value::<bool>(sql, [thread])?.is_some() { Status::Open } else { Status::Waiting })
}

/// The facts about a newly accepted message that decide its thread's status.
pub(super) struct Arrived {
    pub is_first: bool,
    pub is_spam: bool,
    pub answers_ticket: bool,
    pub is_handed_off: bool,
}

pub(super) fn arrived(db: &Connection, thread: &str, envelope: &Envelope, arrived: Arrived) -> rusqlite::Result<()> {
    let for_first = |status: &str| match arrived.is_first {
        true => db.run("UPDATE desk SET status = ? WHERE thread = ?", [status, thread]).map(drop),
        false => Ok(()),
    };
    match &envelope.handling {
        _ if arrived.is_spam => for_first("spam"),
        _ if arrived.answers_ticket => for_first("internal"),
        Handling::TakeOver(_) => answered(db, thread),
        // An out-of-office reply or a bounce must not reopen a thread.
        Handling::Keep(_) | Handling::Witness => for_first("resolved"),
        _ if arrived.is_first || envelope.scheduled => Ok(()),
        _ => match state_of(db, thread)?.status {
            Status::Open | Status::Snoozed => set_status(db, thread, Status::Open),
            _ if arrived.is_handed_off => set_status(db, thread, Status::Open),
            _ => set_status(db, thread, Status::Waiting),
        },
    }
}
