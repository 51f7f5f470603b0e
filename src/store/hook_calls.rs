//! The queue of events that have yet to be delivered to hooks.

use std::sync::LazyLock;
use std::time::Duration;

use rusqlite::{Connection, Row, params};
use tokio::sync::watch;

use super::sql::{Json, Name, Sql, after, elapsed, remaining};
use super::{Hub, Result, now};
use crate::config::Event;

/// This is a static, not a field of `Hub`, because events are raised in transactions that have only a connection.
static NEW_CALLS: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

pub struct HookCall {
    /// The id stays the same across retries.
    pub id: String,
    pub persona: String,
    pub payload: String,
    /// The number of attempts, including this one.
    pub attempts: u32,
    pub age: Duration,
}

pub enum HookClaim {
    Due(HookCall),
    /// No call is due. Holds the time until the next retry, if there is one.
    Idle(Option<Duration>),
}

impl Hub {
    /// Replaces all hook subscriptions. Waiting calls to a hook that is gone are marked as failed, for the operator.
    pub async fn subscribe_hooks(&self, subscriptions: Vec<(String, Event)>) -> Result<()> {
        self.subscribe_hooks_by_name(
            subscriptions.into_iter().map(|(hook, event)| (hook, serde_json::json!(event))).collect(),
        )
        .await
    }

    pub(crate) async fn subscribe_hooks_by_name(&self, subscriptions: Vec<(String, serde_json::Value)>) -> Result<()> {
        let replace = move |db: &Connection| {
            db.run("DELETE FROM hook_subscriptions", [])?;
            for (hook, event) in &subscriptions {
                db.run("INSERT OR IGNORE INTO hook_subscriptions VALUES (?, ?)", params![Name(event), hook])?;
            }
            db.run(
                "UPDATE hook_calls SET state = 'failed', due_at = NULL, detail = 'it is no longer in protege.toml'
                 WHERE state = 'waiting' AND hook NOT IN (SELECT value ->> 0 FROM json_each(?))
                     AND hook NOT IN (SELECT id FROM webhooks)",
                [Json(&subscriptions)],
            )
        };
        self.db.write(replace).await.map(drop)
    }

    /// Returns a receiver that is notified whenever this process raises an event.
    pub fn new_hook_calls(&self) -> watch::Receiver<()> {
        NEW_CALLS.subscribe()
    }

    /// Returns the hook's next due call, which stays due until it is finished or postponed. This runs as a write, so
    /// that it waits for the transaction that announced the call.
    pub async fn claim_hook_call(&self, hook: &str) -> Result<HookClaim> {
        let hook = hook.to_owned();
        let claim = move |db: &Connection| {
            let sql = "SELECT id, persona, payload, attempts + 1, queued_at, due_at FROM hook_calls
                       WHERE hook = ? AND state = 'waiting' ORDER BY due_at, seq LIMIT 1";
            Ok(db.rows(sql, [hook], claim)?.pop().unwrap_or(HookClaim::Idle(None)))
        };
        self.db.write(claim).await
    }

    pub async fn finish_hook_call(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.db.write(move |db| remove(db, &id).map(drop)).await
    }

    /// Schedules a retry after `delay`. Without a delay, the call is marked as failed and waits for the operator.
    pub async fn postpone_hook_call(&self, id: &str, delay: Option<Duration>, detail: &str) -> Result<()> {
        let values = (delay.map(after), detail.to_owned(), id.to_owned());
        let sql = "UPDATE hook_calls SET state = iif(?1 IS NULL, 'failed', 'waiting'), due_at = ?1, detail = ?2,
                   attempts = attempts + 1 WHERE id = ?3";
        self.db.write(move |db| db.run(sql, values).map(drop)).await
    }
}

fn claim(row: &Row) -> rusqlite::Result<HookClaim> {
    let (id, persona, payload, attempts, queued_at, due_at) = row.try_into()?;
    Ok(match remaining(due_at) {
        Duration::ZERO => HookClaim::Due(HookCall { id, persona, payload, attempts, age: elapsed(queued_at) }),
        wait => HookClaim::Idle(Some(wait)),
    })
}

pub(super) fn announce() {
    NEW_CALLS.send_replace(());
}

pub(super) fn retry(db: &Connection, id: &str) -> rusqlite::Result<bool> {
    let sql = "UPDATE hook_calls SET state = 'waiting', queued_at = ?1, due_at = ?1, attempts = 0 WHERE id = ?2";
    announce();
    Ok(db.run(sql, params![now(), id])? > 0)
}

pub(super) fn remove(db: &Connection, id: &str) -> rusqlite::Result<bool> {
    Ok(db.run("DELETE FROM hook_calls WHERE id = ?", [id])? > 0)
}
