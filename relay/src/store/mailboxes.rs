//! Finding the key that owns an address, at the shared domain or at an account's own domain.

use anyhow::Result;
use postal::address::Address;
use postal::frame::Version;
use postal::key::PublicKey;
use serde::Deserialize;
use serde_json::json;

use super::accounts::State;
use super::domains::Domain;
use super::portable::Sql;
use crate::names;

#[derive(Deserialize)]
pub struct Holder {
    pub key: PublicKey,
    pub version: Version,
    pub blocks: u32,
    pub account: String,
    pub state: State,
    pub quota_bytes: Option<u64>,
    /// The bytes of waiting mail for the key, for its account, and in the whole relay.
    pub key_bytes: u64,
    pub account_bytes: u64,
    pub total_bytes: u64,
}

/// Returns the key that receives mail for `address`. `own` is the address's domain, or `None` for the shared domain.
pub async fn holder(db: &impl Sql, address: &Address, own: &Option<Domain>) -> Result<Option<Holder>> {
    let alias = names::alias_of(address, if own.is_some() { "" } else { address.domain() });
    let catch_all = own.as_ref().and_then(|domain| Some(format!("{}@{}", domain.catch_all.as_ref()?, domain.name)));
    let sql =
        "SELECT key, version, (SELECT count(*) FROM blocks WHERE target = key) AS blocks, account, state, quota_bytes,
                      keys.spool_bytes AS key_bytes, accounts.spool_bytes AS account_bytes,
                      CAST((SELECT sum(bytes) FROM totals) AS BIGINT) AS total_bytes
               FROM keys JOIN accounts ON name = account
               WHERE NOT released AND account = coalesce($4, account) AND key = coalesce(
                   (SELECT key FROM aliases WHERE alias = $1),
                   (SELECT key FROM keys WHERE key = $2 AND account = coalesce($4, account) AND NOT released),
                   (SELECT key FROM aliases WHERE alias = $3))";
    db.one(sql, json!([alias, address.name(), catch_all, own.as_ref().map(|domain| &domain.account)])).await
}

/// Returns whether the key holds the alias, or the operator has approved the alias for the key.
pub async fn is_entitled(db: &impl Sql, key: &str, alias: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM aliases WHERE alias = $1 AND key = $2 UNION SELECT 1 FROM approvals WHERE alias = $1 AND key = $2";
    db.exists(sql, json!([alias, key])).await
}

pub async fn has_written(db: &impl Sql, key: &str, address: &Address) -> Result<bool> {
    let digest = super::rules::hex_digest(&[key, address.folded()]);
    db.exists("SELECT 1 FROM correspondents WHERE digest = unhex($1)", json!([digest])).await
}
