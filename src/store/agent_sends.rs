//! The transaction that queues a program's mail, once for each idempotency key and within the API key's budget.

use std::time::Duration;

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::sql::{self, Json, Sql, after};
use super::{Hub, Result, budgets, members, now, work};
use crate::ids::{MessageId, ThreadId};
use crate::work::{Outbound, Work};

const DAY: Duration = Duration::from_hours(24);
const KEYS_KEPT_MILLIS: i64 = 7 * 24 * 3_600_000;

pub(crate) struct AgentSend {
    pub outbound: Outbound,
    /// The thread to send in. `None` begins a new thread.
    pub thread: Option<ThreadId>,
    pub message_id: String,
    pub skipped: Vec<String>,
    /// The sender's name in the audit log, which also names the budget to charge.
    pub sender: String,
    pub recipients_per_day: Option<u32>,
    pub idempotency: Option<Idempotency>,
    /// The id and update time of the draft that this send consumes.
    pub draft: Option<(String, i64)>,
}

/// The digests of an idempotency key and of the request that carried it.
#[derive(Clone, Copy)]
pub(crate) struct Idempotency {
    pub key: [u8; 32],
    pub request: [u8; 32],
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub job: MessageId,
    pub thread: String,
    pub message_id: String,
    /// Recipients who were left out because earlier mail to them bounced permanently.
    pub skipped: Vec<String>,
}

pub(crate) enum NotQueued {
    KeyReused,
    /// Holds the number of recipients that the budget still allows.
    OverBudget(u32),
    DraftChanged,
}

type Verdict = std::result::Result<Receipt, NotQueued>;

impl Hub {
    /// Returns the result of the first request with this idempotency key, if there was one.
    pub(crate) async fn earlier_send(&self, idempotency: Option<Idempotency>) -> Result<Option<Verdict>> {
        self.db.look_up(|db| earlier(db, idempotency)).await
    }

    pub(crate) async fn send_for_agent(&self, send: AgentSend) -> Result<Verdict> {
        let size = send.outbound.said.attachments.iter().map(|file| file.bytes.len()).sum();
        let verdict = self.db.write_sized(size, move |db| queue(db, send)).await?;
        self.new_work.notify_one();
        Ok(verdict)
    }

    /// Returns `None` while the send's job is unfinished. After that, the inner value is the id of the draft, if the
    /// mail is waiting for approval.
    pub(crate) async fn fate_of_send(&self, job: &str) -> Result<Option<Option<String>>> {
        let sql = "SELECT (SELECT id FROM drafts WHERE message = ?1 AND state IN ('pending', 'stale'))
                   WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE id = ?1)";
        Ok(self.db.look_up(|db| db.rows(sql, [job], |row| row.get(0))).await?.pop())
    }
}

fn earlier(db: &Connection, idempotency: Option<Idempotency>) -> rusqlite::Result<Option<Verdict>> {
    let Some(Idempotency { key, request }) = idempotency else { return Ok(None) };
    let verdict =
        |row: &rusqlite::Row| Ok(if row.get(0)? { Ok(sql::json(row, 1)?) } else { Err(NotQueued::KeyReused) });
    Ok(db.rows("SELECT request = ?, receipt FROM agent_sends WHERE idempotency = ?", [request, key], verdict)?.pop())
}

fn queue(db: &Connection, send: AgentSend) -> rusqlite::Result<Verdict> {
    let AgentSend { outbound, thread, message_id, skipped, sender, recipients_per_day, idempotency, draft } = send;
    if let Some(verdict) = earlier(db, idempotency)? {
        return Ok(verdict);
    }
    let (budget, amount) = (format!("sent by {sender}"), (outbound.recipients().len() + outbound.bcc.len()) as u32);
    if let Some(limit) = recipients_per_day {
        db.run("DELETE FROM budget_charges WHERE expires_at <= ?", [now()])?;
        let used: Option<u32> = db.value("SELECT sum(amount) FROM budget_charges WHERE budget = ?", [&budget])?;
        let left = limit.saturating_sub(used.unwrap_or(0));
        if amount > left {
            return Ok(Err(NotQueued::OverBudget(left)));
        }
    }
    if let Some(draft) = draft
        && db.run("DELETE FROM agent_drafts WHERE id = ? AND updated_at = ?", draft)? == 0
    {
        return Ok(Err(NotQueued::DraftChanged));
    }
    if recipients_per_day.is_some() {
        budgets::add(db, &budget, after(DAY), amount)?;
    }
    let job = work::queue(db, Work::Outbound(outbound), thread.clone(), message_id.as_bytes())?.id;
    let thread = thread.map_or(job.clone(), |thread| thread.to_string());
    members::record(db, &sender, "wrote a mail", Some(&thread))?;
    let receipt = Receipt { job: job.as_str().into(), thread, message_id, skipped };
    if let Some(Idempotency { key, request }) = idempotency {
        db.run("DELETE FROM agent_sends WHERE at < ?", [now() - KEYS_KEPT_MILLIS])?;
        db.run("INSERT INTO agent_sends VALUES (?, ?, ?, ?)", params![key, request, now(), Json(&receipt)])?;
    }
    Ok(Ok(receipt))
}
