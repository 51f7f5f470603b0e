//! Accounts' own domains, and the DKIM keys of every domain.

use anyhow::{Result, ensure};
use chrono::serde::ts_milliseconds_option::deserialize as optional_time;
use chrono::{DateTime, Utc};
use postal::db::now;
use postal::frame::random_id;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::portable::{Refusal, Sql};

/// How long an unproven domain is kept, and how long a replaced DKIM key is kept for mail that is still in transit.
pub const WEEK: i64 = 7 * 86_400_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Domain {
    pub name: String,
    /// Empty for the shared domain.
    pub account: String,
    #[serde(skip_serializing)]
    pub(crate) token: String,
    /// When ownership was proven. Until then, the domain can neither receive nor send.
    #[serde(deserialize_with = "optional_time")]
    pub proven_at: Option<DateTime<Utc>>,
    /// The alias that receives mail for unknown addresses at this domain.
    pub catch_all: Option<String>,
}

#[derive(Clone)]
pub struct NewDomain {
    pub name: String,
    /// Whether the operator vouches for the domain, so that it needs no DNS proof.
    pub is_proven: bool,
    pub keys: DkimKeys,
}

#[derive(Clone, Deserialize)]
pub struct DkimKeys {
    pub selector: String,
    pub active_at: Option<i64>,
    pub pem: String,
}

pub async fn proven(db: &impl Sql, name: &str) -> Result<Option<Domain>> {
    db.one("SELECT * FROM domains WHERE name = $1 AND proven_at IS NOT NULL", json!([name])).await
}

/// Returns the domains of one account, or of all accounts.
pub async fn list(db: &impl Sql, account: &Option<String>) -> Result<Vec<Domain>> {
    db.all("SELECT * FROM domains WHERE account = coalesce($1, account) ORDER BY name, account", json!([account])).await
}

/// Returns an account's domain. If `account` is `None`, returns the proven claim to `name`, or else the oldest claim.
pub async fn get(db: &impl Sql, account: &Option<String>, name: &str) -> Result<Domain> {
    let sql = "SELECT * FROM domains WHERE name = $2 AND account = coalesce($1, account)
               ORDER BY proven_at IS NULL, created_at LIMIT 1";
    Ok(db.one(sql, json!([account, name])).await?.ok_or(Refusal::missing("domain", name))?)
}

pub async fn ensure_free(db: &impl Sql, name: &str, account: &str) -> Result<()> {
    let is_free = proven(db, name).await?.is_none_or(|domain| domain.account == account);
    ensure!(is_free, Refusal::new(format!("another account has {name}; the relay's operator can remove it there")));
    Ok(())
}

/// Adds a domain to an account. If the account already has the domain, its token and DKIM keys are kept.
pub async fn add(db: &impl Sql, account: &str, NewDomain { name, is_proven, keys }: &NewDomain) -> Result<()> {
    if *is_proven {
        ensure_free(db, name, account).await?;
    }
    let sql = "INSERT INTO domains (account, name, token, created_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    if db.change(sql, json!([account, name, random_id(), now()])).await? {
        add_keys(db, account, name, &DkimKeys { active_at: Some(now()), ..keys.clone() }).await?;
    }
    if *is_proven { prove(db, account, name).await } else { Ok(()) }
}

pub async fn prove(db: &impl Sql, account: &str, name: &str) -> Result<()> {
    ensure_free(db, name, account).await?;
    // Add the number of domains to the timestamp, so that domains that are added together keep their order.
    let sql = "UPDATE domains SET proven_at = $3 + (SELECT count(*) FROM domains WHERE account = $1)
               WHERE account = $1 AND name = $2 AND proven_at IS NULL";
    if db.change(sql, json!([account, name, now()])).await? {
        forget_use(db, name).await?;
    }
    Ok(())
}

/// Deletes a domain's reports and aliases, so that the next owner does not inherit them.
async fn forget_use(db: &impl Sql, name: &str) -> Result<()> {
    db.change("DELETE FROM reports WHERE domain = $1", json!([name])).await?;
    let sql = "DELETE FROM aliases WHERE substr(alias, length(alias) - length($1) + 1) = $1";
    db.change(sql, json!([format!("@{name}")])).await.map(drop)
}

pub async fn remove(db: &impl Sql, Domain { account, name, proven_at, .. }: &Domain) -> Result<()> {
    db.change("DELETE FROM domains WHERE account = $1 AND name = $2", json!([account, name])).await?;
    db.change("DELETE FROM dkim_keys WHERE account = $1 AND domain = $2", json!([account, name])).await?;
    if proven_at.is_some() { forget_use(db, name).await } else { Ok(()) }
}

pub async fn set_catch_all(db: &impl Sql, domain: &Domain, alias: &Option<String>) -> Result<()> {
    let sql = "UPDATE domains SET catch_all = $3 WHERE account = $1 AND name = $2";
    db.change(sql, json!([domain.account, domain.name, alias])).await.map(drop)
}

/// Claims an alias at an account's own domain, and returns the error code if that is refused. Another account's domain
/// gives the same code as an unknown domain.
pub async fn claim(db: &impl Sql, key: &str, alias: &str) -> Result<Option<&'static str>> {
    let sql = "SELECT 1 FROM domains WHERE name = $1 AND proven_at IS NOT NULL AND account = (SELECT account FROM keys WHERE key = $2)";
    if !db.exists(sql, json!([alias.rsplit('@').next(), key])).await? {
        return Ok(Some("unknown_domain"));
    }
    db.change("INSERT INTO aliases VALUES ($1, $2) ON CONFLICT DO NOTHING", json!([alias, key])).await?;
    Ok((!db.exists("SELECT 1 FROM aliases WHERE alias = $1 AND key = $2", json!([alias, key])).await?)
        .then_some("taken"))
}

/// Returns a domain's DKIM keys: any that await publication first, then the active keys, then the replaced keys.
pub async fn keys(db: &impl Sql, account: &str, domain: &str) -> Result<Vec<DkimKeys>> {
    let sql =
        "SELECT * FROM dkim_keys WHERE account = $1 AND domain = $2 ORDER BY active_at IS NOT NULL, active_at DESC";
    db.all(sql, json!([account, domain])).await
}

/// Adds DKIM keys, unless other keys still await publication. A repeated rotation would otherwise invalidate the
/// records that the customer has just published.
pub async fn add_keys(db: &impl Sql, account: &str, domain: &str, new: &DkimKeys) -> Result<()> {
    if keys(db, account, domain).await?.iter().all(|keys| keys.active_at.is_some()) {
        let sql = "INSERT INTO dkim_keys VALUES ($1, $2, $3, $4, $5)";
        db.change(sql, json!([account, domain, new.selector, new.active_at, new.pem])).await?;
    }
    Ok(())
}

pub async fn activate(db: &impl Sql, domain: &Domain, selector: &str) -> Result<()> {
    let sql = "UPDATE dkim_keys SET active_at = $4 WHERE account = $1 AND domain = $2 AND selector = $3 AND active_at IS NULL";
    db.change(sql, json!([domain.account, domain.name, selector, now()])).await.map(drop)
}

/// Returns the account and name of each domain that is waiting for a DNS record to be published.
pub async fn awaited(db: &impl Sql) -> Result<Vec<(String, String)>> {
    let sql = "SELECT account || ' ' || name FROM domains WHERE proven_at IS NULL
               UNION SELECT account || ' ' || domain FROM dkim_keys WHERE active_at IS NULL";
    let pairs = db.column::<String>(sql, json!([])).await?;
    Ok(pairs
        .iter()
        .filter_map(|pair| pair.split_once(' '))
        .map(|(account, name)| (account.into(), name.into()))
        .collect())
}

pub async fn sweep(db: &impl Sql) -> Result<()> {
    for sql in [
        "DELETE FROM dkim_keys WHERE (account, domain) IN (SELECT account, name FROM domains WHERE proven_at IS NULL AND created_at < $1)",
        "DELETE FROM domains WHERE proven_at IS NULL AND created_at < $1",
        "DELETE FROM dkim_keys WHERE EXISTS (SELECT 1 FROM dkim_keys AS later
         WHERE (later.account, later.domain) = (dkim_keys.account, dkim_keys.domain)
           AND later.active_at > dkim_keys.active_at AND later.active_at < $1)",
    ] {
        db.change(sql, json!([now() - WEEK])).await?;
    }
    Ok(())
}
