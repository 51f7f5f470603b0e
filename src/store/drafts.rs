//! Replies and tool calls that wait for the owner. Approval queues a job, so it takes effect once.

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Params, Row, params};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};

use super::accept::dedupe_key;
use super::outcomes::{self, Verdict};
use super::overtaking::mark_stale;
use super::sql::{self, Json, Name, Sql};
use super::{Hub, Result, Status, desk, mail_events, members, now, work};
use crate::checks::Fault;
use crate::envelope::{Envelope, HeldCall, Said};
use crate::ids::{MessageId, Output};
use crate::mail::Attachment;
use crate::ticket::Ticket;
use crate::work::{AgentMail, DecidedCall, Outbound, Work};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proposal {
    Reply(Said),
    Call(HeldCall),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DraftState {
    Pending,
    /// Its conversation has newer mail, or somebody has answered there since.
    Stale,
    Approved,
    Rejected,
}

#[derive(Clone)]
pub struct Draft {
    pub id: String,
    /// The message whose run proposed it.
    pub message: String,
    pub thread: String,
    pub ticket: Ticket,
    pub state: DraftState,
    pub envelope: Envelope,
    pub proposal: Proposal,
    pub created_at: DateTime<Utc>,
}

#[derive(Clone)]
pub enum Decision {
    /// `text` replaces the reply's text. A stale draft is sent only with `even_if_stale`.
    Approve {
        text: Option<String>,
        even_if_stale: bool,
    },
    Reject,
}

/// Who decides about a draft, and how.
#[derive(Default)]
pub(crate) struct Approver {
    pub who: Option<String>,
    /// The id of the mail that carries the decision, if it came by mail.
    pub mail: Option<String>,
    /// Files that the approver adds to the reply.
    pub attachments: Vec<Attachment>,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Undecided {
    #[error("there is no such draft")]
    Unknown,
    #[error("it has been approved already")]
    Approved,
    #[error("it has been rejected already")]
    Rejected,
    #[error("it is stale: its conversation has newer mail or has been answered since")]
    Stale,
    #[error("a tool call can be approved or rejected, but not edited")]
    NotText,
}

impl Hub {
    /// Stores a tool call as a draft. This is idempotent for each step of a job.
    pub async fn hold_call(&self, job: &str, step: usize, call: HeldCall) -> Result<()> {
        let (id, job) = (MessageId::from(job).name(Output::HeldCall(step)), job.to_owned());
        self.db.write(move |db| insert(db, &id, &job, &Ticket::generate(), &Proposal::Call(call))).await
    }

    /// Returns the drafts that wait for a decision or, with `all`, every draft. The oldest comes first.
    pub async fn drafts(&self, all: bool) -> Result<Vec<Draft>> {
        let filter = if all { "true" } else { "state IN ('pending', 'stale')" };
        self.db.read(move |db| select(db, filter, [])).await
    }

    pub async fn draft(&self, id: &str) -> Result<Option<Draft>> {
        let id = id.to_owned();
        Ok(self.db.read(move |db| select(db, "id = ?", [id])).await?.pop())
    }

    pub async fn drafts_of(&self, message: &str) -> Result<Vec<Draft>> {
        let message = message.to_owned();
        self.db.read(move |db| select(db, "message = ?", [message])).await
    }

    /// Returns the thread's drafts that wait for a decision.
    pub async fn drafts_in(&self, thread: &str) -> Result<Vec<Draft>> {
        let thread = thread.to_owned();
        self.db.read(move |db| select(db, "thread = ? AND state IN ('pending', 'stale')", [thread])).await
    }

    pub async fn threads_with_drafts(&self) -> Result<HashSet<String>> {
        let sql = "SELECT thread FROM drafts WHERE state IN ('pending', 'stale')";
        Ok(self.db.read(move |db| db.rows(sql, [], |row| row.get(0))).await?.into_iter().collect())
    }

    pub async fn draft_with(&self, ticket: Ticket) -> Result<Option<Draft>> {
        Ok(self.db.read(move |db| select(db, "ticket = ?", [Name(ticket)])).await?.pop())
    }

    /// Returns the id of the job that was queued when the draft was approved.
    pub async fn sequel_of(&self, draft: &Draft) -> Result<Option<String>> {
        let (envelope, id) = (draft.envelope.clone(), draft.id.clone());
        let find = move |db: &Connection| match work::queued_for(db, &envelope.persona, id.as_bytes())? {
            // Release 0.1.0 queued an approval under a message's kind of dedupe key.
            None => db.value("SELECT id FROM messages WHERE dedupe_key = ?", [dedupe_key(id.as_bytes(), &envelope)]),
            found => Ok(found),
        };
        self.db.read(find).await
    }

    /// Returns the reply that was drafted for this message, by its run or by another agent.
    pub(crate) async fn drafted_reply(&self, message: &str) -> Result<Option<Draft>> {
        let filter = "message IN (SELECT ?1 UNION ALL SELECT id FROM messages WHERE answers = ?1)
                      AND proposal -> '$.reply' IS NOT NULL";
        Ok(self.db.look_up(|db| select(db, filter, [message])).await?.pop())
    }

    /// Returns the mail from programs that still waits for approval.
    pub(crate) async fn held_agent_mail(&self) -> Result<Vec<Draft>> {
        self.db.read(|db| select(db, "state IN ('pending', 'stale') AND agent_mail NOT NULL", [])).await
    }

    pub async fn pending_drafts(&self) -> Result<u32> {
        let sql = "SELECT count(*) FROM drafts WHERE state IN ('pending', 'stale') AND state = 'pending'";
        Ok(self.db.read(move |db| db.value(sql, [])).await?.unwrap_or(0))
    }

    /// Approves or rejects a draft. `by` is the mail that carries the decision; repeating it succeeds and does nothing.
    pub async fn decide(
        &self,
        id: &str,
        decision: Decision,
        by: Option<String>,
    ) -> Result<std::result::Result<(), Undecided>> {
        self.settle_draft(id, decision, Approver { mail: by, ..Approver::default() }).await
    }

    /// Returns the faults that the checks found in the draft.
    pub(crate) async fn faults_of(&self, draft: &str) -> Result<Vec<Fault>> {
        let faults = self.db.look_up(|db| db.value("SELECT faults FROM drafts WHERE id = ?", [draft])).await?;
        Ok(faults.map(|Json(faults)| faults).unwrap_or_default())
    }

    /// Returns who decided about each of these drafts, keyed by draft id.
    pub(crate) async fn settlers(&self, drafts: Vec<String>) -> Result<HashMap<String, String>> {
        let sql =
            "SELECT id, settled_by FROM drafts WHERE id IN (SELECT value FROM json_each(?)) AND settled_by NOT NULL";
        Ok(self
            .db
            .read(move |db| db.rows(sql, [Json(drafts)], |row| <(String, String)>::try_from(row)))
            .await?
            .into_iter()
            .collect())
    }

    pub(crate) async fn settle_draft(
        &self,
        id: &str,
        decision: Decision,
        settler: Approver,
    ) -> Result<std::result::Result<(), Undecided>> {
        let id = id.to_owned();
        let decided = self.db.write(move |db| decide(db, &id, decision, settler)).await?;
        self.new_work.notify_one();
        Ok(decided)
    }
}

pub(super) fn select(db: &Connection, filter: &str, values: impl Params) -> rusqlite::Result<Vec<Draft>> {
    let draft = |row: &Row| {
        Ok(Draft {
            id: row.get(0)?,
            message: row.get(1)?,
            thread: row.get(2)?,
            ticket: sql::name(row, 3)?,
            state: sql::name(row, 4)?,
            envelope: sql::json(row, 5)?,
            proposal: sql::json(row, 6)?,
            created_at: sql::time(row, 7)?,
        })
    };
    let columns = "id, message, thread, ticket, state, envelope, proposal, created_at";
    db.rows(&format!("SELECT {columns} FROM drafts WHERE {filter} ORDER BY created_at"), values, draft)
}

pub(super) fn insert(
    db: &Connection,
    id: &str,
    job: &str,
    ticket: &Ticket,
    proposal: &Proposal,
) -> rusqlite::Result<()> {
    let thread: Option<String> = db.value(
        "INSERT OR IGNORE INTO drafts SELECT ?, id, thread, ?, 'pending',
             coalesce(envelope -> '$.outbound.review', envelope), ?, ?, NULL, NULL, NULL, NULL,
             envelope -> '$.outbound.agent_mail'
         FROM jobs JOIN job_contents USING (id) WHERE id = ? RETURNING thread",
        params![id, Name(ticket), Json(proposal), now(), job],
    )?;
    let Some(thread) = thread else { return Ok(()) };
    mark_stale(db, &thread)?;
    desk::set_status(db, &thread, Status::Open)
}

fn decide(
    db: &Connection,
    id: &str,
    decision: Decision,
    Approver { who, mail: by, attachments }: Approver,
) -> rusqlite::Result<std::result::Result<(), Undecided>> {
    if db.value::<bool>("SELECT 1 FROM drafts WHERE id = ? AND decided_by = ?", params![id, by])?.is_some() {
        return Ok(Ok(()));
    }
    let Some(draft) = select(db, "id = ?", [id])?.pop() else { return Ok(Err(Undecided::Unknown)) };
    // Another agent's draft belongs to a send job, whose `answers` column names the original message.
    let sql = "SELECT coalesce(answers, id) FROM messages WHERE id = ?";
    let (message, envelope) = (db.value(sql, [&draft.message])?, draft.envelope);
    let (is_call, mut is_edited) = (matches!(draft.proposal, Proposal::Call(_)), false);
    let is_rejected = matches!(decision, Decision::Reject);
    let agent_mail: Option<Json<Box<AgentMail>>> = db.value("SELECT agent_mail FROM drafts WHERE id = ?", [id])?;
    let work = match (draft.state, decision, draft.proposal) {
        (DraftState::Approved, ..) => return Ok(Err(Undecided::Approved)),
        (DraftState::Rejected, ..) => return Ok(Err(Undecided::Rejected)),
        (_, Decision::Reject, Proposal::Reply(_)) => {
            if let Some(Json(asked)) = agent_mail {
                mail_events::rejected(db, (&envelope.persona, &draft.thread), &draft.message, asked.message_id)?;
            }
            None
        }
        (DraftState::Stale, Decision::Approve { even_if_stale: false, .. }, _) => return Ok(Err(Undecided::Stale)),
        (_, Decision::Approve { text: Some(_), .. }, Proposal::Call(_)) => return Ok(Err(Undecided::NotText)),
        (_, _, Proposal::Call(call)) => Some(Work::Call(DecidedCall { message, envelope, call, is_rejected })),
        (_, Decision::Approve { text, .. }, Proposal::Reply(said)) => {
            is_edited = text.as_ref().is_some_and(|text| !text.split_whitespace().eq(said.text.split_whitespace()));
            let said =
                Said { text: text.unwrap_or(said.text), attachments: [said.attachments, attachments].concat(), ..said };
            let mut outbound = Outbound::answering(message, &envelope, said);
            if let Some(Json(mut asked)) = agent_mail {
                // Drop the HTML version, which would still contain what the approver has edited out.
                if is_edited {
                    (asked.form.html, asked.form.content_ids) = (None, Vec::new());
                }
                (outbound.bcc, outbound.agent_mail) = (envelope.may_write_to, Some(asked));
            }
            Some(Work::Outbound(outbound))
        }
    };
    let state = if is_rejected { DraftState::Rejected } else { DraftState::Approved };
    db.run(
        "UPDATE drafts SET state = ?, decided_by = ?, settled_by = ? WHERE id = ?",
        params![Name(state), by, who, id],
    )?;
    let (action, verdict) = match () {
        () if is_call => ("a tool call", None),
        // Rejecting a stale draft says nothing about its quality, so it is not counted.
        () if is_rejected => ("a draft", (draft.state == DraftState::Pending).then_some(Verdict::Rejected)),
        () if is_edited => ("a draft, with changes", Some(Verdict::Edited)),
        () => ("a draft", Some(Verdict::AsWritten)),
    };
    verdict.iter().try_for_each(|verdict| outcomes::count_draft(db, (id, &draft.thread), *verdict, who.as_deref()))?;
    if let Some(who) = &who {
        members::record(db, who, &format!("{state:?} {action}").to_lowercase(), Some(&draft.thread))?;
    }
    if let Some(work) = work {
        work::queue(db, work, Some(draft.thread.as_str().into()), id.as_bytes())?;
    }
    Ok(Ok(()))
}
