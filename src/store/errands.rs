//! Errands and the runs that they start. Each change is committed together with the mail or the run that it causes.

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Params, Row, params};
use serde::{Deserialize, Serialize};

use super::messages::place_of;
use super::sql::{self, Json, Name, Sql};
use super::threading::Place;
use super::{Hub, Parcel, Result, now, outbox, work};
use crate::envelope::{Contact, Envelope, MailRoute, Message, Route, Speaker, Trust};
use crate::mail::reply_subject;
use crate::ticket::Ticket;

const MAX_CHASES: u32 = 2;
/// Milliseconds until outsiders are reminded, capped at a third of the errand's remaining time.
const CHASE_AFTER: i64 = 2 * 24 * 3600 * 1000;
/// The speaker's `evidence` in a run that the errand itself has started.
const BY_ERRAND: &str = "set going by an errand";
const BEGIN: &str = "(They have not written. Your errand begins: write your first mail to them now.)";
const CHASE: &str = "(They have written nothing new. Remind them kindly, unless you wait for nothing from them.)";
const ANSWERED: &str = "(They have written nothing new. Your principal has answered your question. Go on with that.)";
/// SQL for a question's text. It is left out if there are several outsiders, since it may quote one's private mail.
const QUESTION: &str = "iif(json_array_length(terms, '$.outsiders') = 1,
    'Question: ' || (envelope ->> '$.message.headers[0][1]') || char(10), '')";
const IS_LIVE: &str = "state IN ('proposed', 'open')";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ErrandState {
    /// The errand waits for its principal's confirmation.
    Proposed,
    Open,
    Done,
    Cancelled,
    Expired,
}

/// What the principal has agreed to.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Terms {
    pub principal: Contact,
    pub principal_name: String,
    pub outsiders: Vec<Contact>,
    pub brief: String,
    pub tools: Vec<String>,
    /// The route for mail that is not a reply to an outsider.
    pub route: MailRoute,
}

#[derive(Clone)]
pub(crate) struct Errand {
    pub id: String,
    pub message: String,
    pub persona: String,
    pub thread: Option<String>,
    pub state: ErrandState,
    pub terms: Terms,
    pub ends_at: DateTime<Utc>,
    pub outcome: Option<String>,
    /// The principal's answers to questions. They count as part of the brief.
    pub answers: Vec<String>,
    pub awaits_answer: bool,
}

pub(crate) struct Question {
    pub id: String,
    pub errand: String,
    pub ticket: Ticket,
    pub message: String,
    pub text: String,
    /// The envelope of the run that asks the question.
    pub envelope: Envelope,
}

impl Errand {
    pub fn has_set_going(envelope: &Envelope) -> bool {
        envelope.scheduled && envelope.message.speaker.evidence == BY_ERRAND
    }

    /// Builds the envelope for a run. The first outsider is its speaker, so that the run reads no more than they may.
    fn envelope(&self, route: MailRoute, text: &str) -> Option<Envelope> {
        let (subject, route) = (route.subject.clone(), Route::Mail(route));
        let parties = route.recipients();
        let contact = self.terms.outsiders.iter().find(|it| parties.contains(it))?.clone();
        let speaker = Speaker { contact, name: None, trust: Trust::Proven, evidence: BY_ERRAND.into() };
        let message = Message { parties, ..Message::new(speaker, subject, text.into()) };
        Some(Envelope { scheduled: true, ..Envelope::new(&self.persona, message, Some(route)) })
    }
}

impl Hub {
    /// Adds the errands, idempotently. For proposed errands, `request` is the mail that asks for confirmation.
    pub(crate) async fn add_errands(&self, errands: Vec<Errand>, request: Option<(Ticket, Parcel)>) -> Result<()> {
        let add = move |db: &Connection| {
            let ticket = request.as_ref().map(|(ticket, _)| Name(ticket));
            for errand @ Errand { id, message, persona, thread, state, terms, ends_at, .. } in &errands {
                let sql = "INSERT OR IGNORE INTO errands (id, message, persona, thread, state, terms, ends_at, due_at, ticket)
                           VALUES (?, ?, ?, ?, ?, ?, ?7, ?7, ?)";
                let end = ends_at.timestamp_millis();
                if db.run(sql, params![id, message, persona, thread, Name(state), Json(terms), end, ticket])? == 0 {
                    return Ok(());
                }
                // An errand in the principal's own thread needs no opening run: the reply to their mail opens it.
                match (state, thread) {
                    (ErrandState::Open, None) => open(db, errand)?,
                    (ErrandState::Open, _) => await_outsiders(db, id, 0)?,
                    _ => {}
                }
            }
            let job = errands.first().map(|errand| &*errand.message);
            request.iter().try_for_each(|(_, parcel)| outbox::enqueue_for(db, parcel, job))
        };
        self.change_errands(add).await
    }

    /// Returns the open errands of this thread or its parent. An errand that `job` itself completed counts as open.
    pub(crate) async fn errand_in(&self, thread: &str, job: &str) -> Result<Vec<Errand>> {
        let filter = "thread IN (?1, (SELECT parent FROM thread_branches WHERE thread = ?1))
                      AND (state = 'open' AND ends_at > ?2 OR ended_by = ?3 AND state = 'done')";
        self.db.look_up(|db| select(db, filter, params![thread, now(), job])).await
    }

    /// Returns the errands that have not ended or, with `all`, every errand. The newest comes first.
    pub(crate) async fn errands(&self, all: bool) -> Result<Vec<Errand>> {
        self.db.read(move |db| select(db, if all { "true" } else { IS_LIVE }, [])).await
    }

    /// Returns the errands that the ticket refers to, and whether the ticket belongs to a question.
    pub(crate) async fn errands_with(&self, ticket: &Ticket) -> Result<(Vec<Errand>, bool)> {
        let read = |db: &Connection| {
            let asking = select(db, "id = (SELECT errand FROM errand_questions WHERE ticket = ?)", [Name(ticket)])?;
            Ok(if asking.is_empty() { (select(db, "ticket = ?", [Name(ticket)])?, false) } else { (asking, true) })
        };
        self.db.look_up(read).await
    }

    pub(crate) async fn confirm_errands(&self, ticket: Ticket) -> Result<()> {
        let confirm = move |db: &Connection| {
            select(db, "ticket = ? AND state = 'proposed'", [Name(ticket)])?.iter().try_for_each(|it| open(db, it))
        };
        self.change_errands(confirm).await
    }

    /// Restarts the reminder timer, because an outsider has written.
    pub(crate) async fn hear_outsider(&self, id: String) -> Result<()> {
        self.change_errands(move |db| await_outsiders(db, &id, 0)).await
    }

    /// Ends the errand and queues `report` for its principal. Returns false if something other than `job` has ended it.
    pub(crate) async fn end_errand(
        &self,
        id: String,
        (state, outcome): (ErrandState, Option<String>),
        job: Option<String>,
        report: Option<Parcel>,
    ) -> Result<bool> {
        let end = move |db: &Connection| {
            let sql = format!(
                "UPDATE errands SET state = ?, outcome = ?, ended_by = ? WHERE id = ? AND {IS_LIVE} RETURNING message"
            );
            let Some(message) = db.value::<String>(&sql, params![Name(state), outcome, job, id])? else {
                return Ok(db
                    .value::<bool>("SELECT 1 FROM errands WHERE id = ? AND ended_by = ?", params![id, job])?
                    .is_some());
            };
            report
                .iter()
                .try_for_each(|it| outbox::enqueue_for(db, it, job.as_deref().or(Some(&message))))
                .map(|()| true)
        };
        self.change_errands(end).await
    }

    /// Queues a question to the principal, idempotently. Returns false if the errand has had `limit` questions.
    pub(crate) async fn ask_principal(
        &self,
        errand: &Errand,
        question: Question,
        mail: Parcel,
        limit: u32,
    ) -> Result<bool> {
        let route = if let Some(Route::Mail(route)) = &question.envelope.route { route } else { &errand.terms.route };
        let Some(mut envelope) = errand.envelope(route.clone(), ANSWERED) else { return Ok(false) };
        envelope.message.headers.push(("Your question".into(), question.text.clone()));
        let ask = move |db: &Connection| {
            let Question { id, errand, ticket, message, .. } = question;
            if outbox::has(db, &mail.id)? {
                return Ok(true);
            }
            let sql = "INSERT INTO errand_questions SELECT ?1, ?2, ?3, ?4, ?5, NULL, NULL
                       WHERE (SELECT count(*) FROM errand_questions WHERE errand = ?2) < ?6";
            match db.run(sql, params![id, errand, Name(ticket), message, Json(envelope), limit])? {
                0 => Ok(false),
                _ => outbox::enqueue_for(db, &mail, Some(&message)).map(|()| true),
            }
        };
        self.change_errands(ask).await
    }

    /// Records the answer in the principal's message `by`, and queues a run. A later answer is added as a correction.
    pub(crate) async fn answer_question(&self, ticket: Ticket, answer: String, by: String) -> Result<()> {
        let record = move |db: &Connection| {
            let sql = "UPDATE errand_questions SET answer = coalesce(answer || char(10) || 'Corrected later: ', '') || ?1,
                       answered_by = ?2 WHERE ticket = ?3 AND answered_by IS NOT ?2 RETURNING errand, message, envelope";
            let read = |row: &Row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?, sql::json(row, 2)?));
            let Some((errand, message, envelope)) = db.rows(sql, params![answer, by, Name(&ticket)], read)?.pop()
            else {
                return Ok(());
            };
            work::queue_run(db, &envelope, place_of(db, &message)?, (&message, None), &format!("answer {by}"))?;
            await_outsiders(db, &errand, 0)
        };
        self.change_errands(record).await
    }

    /// Returns the errand that is next due for a reminder or for expiry, and its due time.
    pub(crate) async fn next_errand_due(&self) -> Result<Option<(Errand, DateTime<Utc>)>> {
        let read = |db: &Connection| {
            let sql = format!("SELECT id, due_at FROM errands WHERE {IS_LIVE} ORDER BY due_at LIMIT 1");
            let next = db.rows(&sql, [], |row| Ok((row.get::<_, String>(0)?, sql::time(row, 1)?)))?.pop();
            next.map_or(Ok(None), |(id, due)| Ok(select(db, "id = ?", [id])?.pop().map(|errand| (errand, due))))
        };
        self.db.read(read).await
    }

    /// Queues a run that reminds the outsiders. It is skipped while the principal owes an answer, or the thread has a
    /// pending draft, a hand-off or a job.
    pub(crate) async fn chase(&self, errand: Errand) -> Result<()> {
        let chase = move |db: &Connection| {
            let chases = db.value::<u32>("SELECT chases + 1 FROM errands WHERE id = ?", [&errand.id])?.unwrap_or(0);
            let sql = "SELECT 1 FROM drafts WHERE thread = ?1 AND state IN ('pending', 'stale') AND state = 'pending'
                       UNION ALL SELECT 1 FROM hand_offs WHERE thread = ?1 UNION ALL SELECT 1 FROM jobs WHERE thread = ?1";
            if !errand.awaits_answer && db.value::<bool>(sql, [&errand.thread])?.is_none() {
                queue_errand_run(db, &errand, CHASE, &format!("chase {} {}", errand.id, now()))?;
            }
            await_outsiders(db, &errand.id, chases)
        };
        self.change_errands(chase).await
    }

    async fn change_errands<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let result = self.db.write(change).await?;
        [&self.new_work, &self.new_parcels].into_iter().for_each(|waiter| waiter.notify_one());
        self.new_follow_ups.notify_one();
        Ok(result)
    }
}

fn select(db: &Connection, filter: &str, values: impl Params) -> rusqlite::Result<Vec<Errand>> {
    let sql = format!(
        "SELECT id, message, persona, thread, state, terms, ends_at, outcome,
             (SELECT json_group_array({QUESTION} || 'Answer: ' || answer) FROM errand_questions
              WHERE errand = errands.id AND answer NOT NULL),
             EXISTS (SELECT 1 FROM errand_questions WHERE errand = errands.id AND answer IS NULL)
         FROM errands WHERE {filter} ORDER BY id DESC"
    );
    db.rows(&sql, values, |row| {
        Ok(Errand {
            id: row.get(0)?,
            message: row.get(1)?,
            persona: row.get(2)?,
            thread: row.get(3)?,
            state: sql::name(row, 4)?,
            terms: sql::json(row, 5)?,
            ends_at: sql::time(row, 6)?,
            outcome: row.get(7)?,
            answers: sql::json(row, 8)?,
            awaits_answer: row.get(9)?,
        })
    })
}

fn open(db: &Connection, errand: &Errand) -> rusqlite::Result<()> {
    let thread = queue_errand_run(db, errand, BEGIN, &format!("begin {}", errand.id))?;
    db.run("UPDATE errands SET state = 'open', thread = ? WHERE id = ?", params![thread, errand.id])?;
    await_outsiders(db, &errand.id, 0)
}

/// Queues a run in the errand's thread, and returns that thread.
fn queue_errand_run(db: &Connection, errand: &Errand, text: &str, cause: &str) -> rusqlite::Result<Option<String>> {
    let mut route = errand.terms.route.clone();
    // Cite the first mail, so that the outsider's mail client shows both in one thread.
    let sql = "SELECT external_id FROM outbox WHERE job = ? AND purpose = 'reply'";
    if let (None, Some(first)) = (&route.in_reply_to, db.value(sql, [&errand.thread])?) {
        (route.in_reply_to, route.subject) = (Some(first), reply_subject(&route.subject));
    }
    let Some(envelope) = errand.envelope(route, text) else { return Ok(None) };
    let place = errand.thread.as_deref().map(|thread| Place::main(thread.into()));
    Ok(Some(work::queue_run(db, &envelope, place, (&errand.message, None), cause)?.to_string()))
}

/// Makes the errand in the job's thread expire now, if the unreachable `outsider` is its only one.
pub(super) fn give_up_on(db: &Connection, job: &str, outsider: &Contact) -> rusqlite::Result<()> {
    let sql = "UPDATE errands SET ends_at = ?1, due_at = ?1, outcome = 'Mail to them could not be delivered.'
               WHERE thread = (SELECT thread FROM messages WHERE id = ?2) AND state = 'open'
               AND terms -> 'outsiders' = json_array(lower(?3))";
    db.run(sql, params![now(), job, outsider]).map(drop)
}

fn await_outsiders(db: &Connection, id: &str, chases: u32) -> rusqlite::Result<()> {
    let sql = "UPDATE errands SET chases = ?1, due_at = iif(?1 < ?2, ?3 + min(?4, (ends_at - ?3) / 3), ends_at) WHERE id = ?5";
    db.run(sql, params![chases, MAX_CHASES, now(), CHASE_AFTER, id]).map(drop)
}
