//! Accounts: the keys that belong to them, their limits, and whether they may send.

use anyhow::{Result, ensure};
use chrono::serde::ts_milliseconds_option::deserialize as optional_time;
use chrono::{DateTime, Utc};
use postal::address::Address;
use postal::db::now;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::domains::{self, NewDomain};
use super::portable::{Refusal, Sql};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    Active,
    /// The relay has stopped the account from sending, but still accepts mail for the account.
    Paused,
    /// The operator has stopped the account's mail in both directions.
    Suspended,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Account {
    pub name: String,
    made_by: String,
    #[serde(deserialize_with = "optional_time")]
    pub created_at: Option<DateTime<Utc>>,
    pub contact: Option<Address>,
    pub state: State,
    pub reason: Option<String>,
    #[serde(deserialize_with = "optional_time")]
    pub since: Option<DateTime<Utc>>,
    /// These three limits are `None` where the relay's defaults apply.
    pub mail_per_day: Option<u32>,
    pub cold_per_day: Option<u32>,
    pub quota_bytes: Option<u64>,
    pub spool_bytes: i64,
    pub queue_bytes: i64,
}

/// A key of an account, with one of its aliases. A key with several aliases has several rows.
#[derive(Deserialize)]
pub struct KeyAlias {
    pub account: String,
    pub key: String,
    pub alias: Option<String>,
}

impl Account {
    pub(super) fn is_operators(&self) -> bool {
        self.made_by == "operator"
    }

    /// Returns why the account may not send, or `None` if it may. Gateways match on the first words of the message.
    pub fn stoppage(&self) -> Option<String> {
        let who = match self.state {
            State::Active => return None,
            State::Paused => "the relay has paused it",
            State::Suspended => "the relay's operator has suspended it",
        };
        let reason = self.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        Some(format!("the account may not send: {who}{reason}"))
    }
}

pub async fn find(db: &impl Sql, name: &str) -> Result<Option<Account>> {
    db.one("SELECT * FROM accounts WHERE name = $1", json!([name])).await
}

pub async fn get(db: &impl Sql, name: &str) -> Result<Account> {
    Ok(find(db, name).await?.ok_or(Refusal::missing("account", name))?)
}

pub async fn of_key(db: &impl Sql, key: &str) -> Result<Option<Account>> {
    db.one(
        "SELECT * FROM accounts WHERE name = (SELECT account FROM keys WHERE key = $1 AND NOT released)",
        json!([key]),
    )
    .await
}

pub async fn list(db: &impl Sql) -> Result<Vec<Account>> {
    db.all("SELECT * FROM accounts ORDER BY name", json!([])).await
}

/// Returns the keys and aliases of one account, or of all accounts. The most recent logins come first.
pub async fn holdings(db: &impl Sql, name: &Option<String>) -> Result<Vec<KeyAlias>> {
    let sql = "SELECT account, key, alias FROM keys LEFT JOIN aliases USING (key)
               WHERE account = coalesce($1, account) AND NOT released ORDER BY seen_at DESC, key, alias";
    db.all(sql, json!([name])).await
}

pub async fn add(db: &impl Sql, name: &str, contact: &Option<Address>, owned: &[NewDomain]) -> Result<()> {
    ensure!(find(db, name).await?.is_none(), Refusal::new(format!("the account {name} exists already")));
    for domain in owned {
        domains::ensure_free(db, &domain.name, name).await?;
    }
    let sql = "INSERT INTO accounts (name, made_by, created_at, contact) VALUES ($1, 'operator', $2, $3)";
    db.change(sql, json!([name, now(), contact])).await?;
    for domain in owned {
        domains::add(db, name, domain).await?;
    }
    Ok(())
}

/// Saves the account's contact address and limits.
pub async fn save(db: &impl Sql, account: &Account) -> Result<()> {
    let Account { name, contact, mail_per_day, cold_per_day, quota_bytes, .. } = account;
    let sql =
        "UPDATE accounts SET contact = $2, mail_per_day = $3, cold_per_day = $4, quota_bytes = $5 WHERE name = $1";
    db.change(sql, json!([name, contact, mail_per_day, cold_per_day, quota_bytes])).await.map(drop)
}

/// Changes an account's state. Its queued mail becomes due, and is then held or sent according to the new state.
pub async fn set_state(db: &impl Sql, name: &str, state: &State, reason: &Option<String>) -> Result<()> {
    get(db, name).await?;
    db.change("UPDATE deliveries SET due_at = 0 WHERE account = $1 AND due_at > 0", json!([name])).await?;
    let sql = "UPDATE accounts SET state = $2, reason = $3, since = $4 WHERE name = $1";
    db.change(sql, json!([name, state, reason, now()])).await.map(drop)
}

/// Pauses an account, or returns false if it was not active. `notices` are queued in the same transaction, so that each
/// pause is announced exactly once.
pub async fn pause(db: &impl Sql, name: &str, reason: &str, notices: &[(Address, String)]) -> Result<bool> {
    let sql = "UPDATE accounts SET state = 'paused', reason = $2, since = $3 WHERE name = $1 AND state = 'active'";
    if !db.change(sql, json!([name, reason, now()])).await? {
        return Ok(false);
    }
    for (to, raw) in notices {
        let sql = "INSERT INTO outbound (queued_at, raw) VALUES ($1, unhex($2)) RETURNING id";
        let mail = db.column::<i64>(sql, json!([now(), data_encoding::HEXLOWER.encode(raw.as_bytes())])).await?.pop();
        let sql = "INSERT INTO deliveries (mail, domain, recipients, due_at) VALUES ($1, $2, $3, 0)";
        db.change(sql, json!([mail, to.domain(), json!([to]).to_string()])).await?;
    }
    Ok(true)
}

/// Removes an account. Its keys are released but not deleted, because waiting mail still refers to their rows.
pub async fn remove(db: &impl Sql, name: &str, with_mail: &bool) -> Result<()> {
    let account = get(db, name).await?;
    let waits =
        Refusal::new(format!("mail of {name} still waits at the relay; force the removal to give that mail up"));
    ensure!(*with_mail || account.spool_bytes + account.queue_bytes == 0, waits);
    for sql in [
        "UPDATE deliveries SET dropped = true, due_at = CASE WHEN due_at IS NOT NULL THEN 0 END WHERE account = $1",
        "UPDATE spool SET expires_at = 0 WHERE key IN (SELECT key FROM keys WHERE account = $1)",
        "DELETE FROM aliases WHERE key IN (SELECT key FROM keys WHERE account = $1)",
        "UPDATE keys SET released = true, account = '' WHERE account = $1",
        "DELETE FROM reports WHERE domain IN (SELECT name FROM domains WHERE account = $1 AND proven_at IS NOT NULL)",
        "DELETE FROM dkim_keys WHERE account = $1",
        "DELETE FROM domains WHERE account = $1",
        "DELETE FROM invites WHERE account = $1",
        "DELETE FROM usage WHERE account = $1",
        // Late complaints must not count against a new account of the same name.
        "UPDATE trail SET account = account || ' (removed)' WHERE account = $1",
        "DELETE FROM accounts WHERE name = $1",
    ] {
        db.change(sql, json!([name])).await?;
    }
    Ok(())
}

/// Deletes accounts that were created by enrolment and are empty, because their gateway has moved to another account.
pub async fn sweep(db: &impl Sql) -> Result<()> {
    let sql = "DELETE FROM accounts WHERE made_by = 'enrolment' AND NOT EXISTS (SELECT 1 FROM keys WHERE account = accounts.name)
               AND NOT EXISTS (SELECT 1 FROM domains WHERE account = accounts.name)
               AND NOT EXISTS (SELECT 1 FROM invites WHERE account = accounts.name)";
    db.change(sql, json!([])).await.map(drop)
}
