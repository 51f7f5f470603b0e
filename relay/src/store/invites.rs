//! Invites. Only a digest of each code is stored, and the start of that digest is its id.

use anyhow::{Result, ensure};
use chrono::serde::ts_milliseconds_option::deserialize as optional_time;
use chrono::{DateTime, Utc};
use postal::db::now;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::accounts;
use super::portable::{Refusal, Sql};
use super::rules::hex_digest;

const SELECT: &str = "SELECT lower(hex(digest)) AS digest, substr(lower(hex(digest)), 1, 12) AS id,
                             account, keys_left AS uses_left, created_at, expires_at FROM invites";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Invite {
    #[serde(skip_serializing)]
    digest: String,
    pub id: String,
    pub account: Option<String>,
    pub uses_left: u32,
    #[serde(deserialize_with = "optional_time")]
    pub created_at: Option<DateTime<Utc>>,
    #[serde(deserialize_with = "optional_time")]
    pub expires_at: Option<DateTime<Utc>>,
}

pub async fn add(
    db: &impl Sql,
    code: &str,
    account: &Option<String>,
    uses: &u32,
    expires_at: &Option<i64>,
) -> Result<()> {
    if let Some(name) = account {
        accounts::get(db, name).await?;
    }
    let sql = "INSERT INTO invites VALUES (unhex($1), $2, $3, $4, $5)";
    db.change(sql, json!([hex_digest(&["code", code]), uses, account, now(), expires_at])).await.map(drop)
}

/// Returns the invites that can still be used.
pub async fn list(db: &impl Sql) -> Result<Vec<Invite>> {
    let sql = format!(
        "{SELECT} WHERE keys_left > 0 AND (expires_at IS NULL OR expires_at > $1) ORDER BY coalesce(created_at, 0)"
    );
    db.all(&sql, json!([now()])).await
}

/// Deletes an invite, given its id or its code.
pub async fn revoke(db: &impl Sql, named: &str) -> Result<()> {
    let sql = "DELETE FROM invites WHERE substr(lower(hex(digest)), 1, 12) = $1 OR digest = unhex($2)";
    ensure!(db.change(sql, json!([named, hex_digest(&["code", named])])).await?, Refusal::missing("invite", named));
    Ok(())
}

/// Returns a usable invite that was issued for `key`, or else the usable invite that has `code`.
pub async fn usable(db: &impl Sql, key: &str, code: Option<&str>) -> Result<Option<Invite>> {
    let sql = format!(
        "{SELECT} WHERE digest IN (unhex($1), unhex($2)) AND keys_left > 0 AND (expires_at IS NULL OR expires_at > $3)
         ORDER BY invites.digest = unhex($1)"
    );
    db.one(&sql, json!([hex_digest(&["key", key]), code.map(|code| hex_digest(&["code", code])), now()])).await
}

/// Returns the operator-created account that the key would join with this invite, if any.
pub async fn account_of(db: &impl Sql, key: &str, code: &Option<String>) -> Result<Option<String>> {
    let name = usable(db, key, code.as_deref()).await?.and_then(|invite| invite.account).unwrap_or_default();
    Ok(accounts::find(db, &name).await?.filter(accounts::Account::is_operators).map(|account| account.name))
}

/// Consumes one use of the invite. Returns false if another node has just taken the last use.
pub async fn take(db: &impl Sql, invite: &Invite) -> Result<bool> {
    db.change(
        "UPDATE invites SET keys_left = keys_left - 1 WHERE digest = unhex($1) AND keys_left > 0",
        json!([invite.digest]),
    )
    .await
}

/// Binds an unassigned invite to the first account that uses it, so that stopping the account stops the invite.
pub async fn bind(db: &impl Sql, invite: &Invite, account: &str) -> Result<()> {
    let sql = "UPDATE invites SET account = $2 WHERE digest = unhex($1) AND account IS NULL";
    db.change(sql, json!([invite.digest, account])).await.map(drop)
}
