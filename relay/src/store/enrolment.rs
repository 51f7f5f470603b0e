//! Which keys may log in, and which account a new key joins.

use anyhow::Result;
use postal::db::now;
use postal::frame::random_id;
use serde::Deserialize;
use serde_json::json;

use super::accounts::{self, Account, State};
use super::portable::Sql;
use super::rules::hex_digest;
use super::{Login, invites};
use crate::config::Enrolment;

const NEW_KEYS_PER_ACCOUNT: u32 = 20_000;

/// An account's name, or the code of a refusal.
type Admission = std::result::Result<String, &'static str>;

#[derive(Deserialize)]
struct Known {
    version: u8,
    account: String,
}

/// Records a key's login, enrolling the key if it is new. Returns the error code if the key is refused.
pub async fn enrol(db: &impl Sql, key: &str, login: &Login) -> Result<Option<&'static str>> {
    if db.exists("SELECT 1 FROM blocks WHERE target IN ($1, $2)", json!([key, login.network])).await? {
        return Ok(Some("blocked"));
    }
    let (version, token) = (u8::from(login.version), login.release_token.as_deref().map(|token| hex_digest(&[token])));
    let admission = match db.one::<Known>("SELECT version, account FROM keys WHERE key = $1", json!([key])).await? {
        Some(known) if known.version > version => Err("downgrade_refused"),
        Some(Known { account, .. }) if !account.is_empty() => Ok(moved(db, key, account, login, &token).await?),
        _ => admit(db, key, login, &token).await?,
    };
    let Ok(account) = admission else { return Ok(admission.err()) };
    // The WHERE clause prevents a downgrade if another node has just enrolled the key with a higher version.
    let sql = "INSERT INTO keys (key, version, release_digest, network, seen_at, account) VALUES ($1, $2, unhex($3), $4, $5, $6)
               ON CONFLICT (key) DO UPDATE
               SET version = $2, release_digest = unhex($3), network = $4, seen_at = $5, account = $6, released = false
               WHERE keys.version <= $2";
    let is_recorded = db.change(sql, json!([key, version, token, login.network, now(), account])).await?;
    Ok((!is_recorded).then_some("downgrade_refused"))
}

/// Returns the account of the gateway that has this release token digest.
async fn of_gateway(db: &impl Sql, token: &Option<String>) -> Result<Option<Account>> {
    let sql = "SELECT * FROM accounts WHERE name = (SELECT account FROM keys WHERE release_digest = unhex($1) AND account <> ''
                                                    ORDER BY seen_at DESC LIMIT 1)";
    db.one(sql, json!([token])).await
}

async fn admit(db: &impl Sql, key: &str, login: &Login, token: &Option<String>) -> Result<Admission> {
    let (own, invite) = (of_gateway(db, token).await?, invites::usable(db, key, login.invite.as_deref()).await?);
    let invited = accounts::find(db, invite.as_ref().and_then(|it| it.account.as_deref()).unwrap_or_default()).await?;
    for account in own.iter().chain(&invited) {
        if let Some(code) = bar(db, account).await? {
            return Ok(Err(code));
        }
    }
    // A gateway in an operator-created account can add personas without its invite, which may have expired.
    if let Some(Account { name, .. }) = own.as_ref().filter(|own| own.is_operators()) {
        let used_up = db.charge(&login.limits, &[("new keys of an account", name, NEW_KEYS_PER_ACCOUNT)]).await?;
        return Ok(used_up.map_or(Ok(name.clone()), |_| Err("too_many_new_keys")));
    }
    if let Some(invite) = invite
        && invites::take(db, &invite).await?
    {
        let chosen = if invited.as_ref().is_some_and(Account::is_operators) { invited } else { own.or(invited) };
        let name = existing_or_new(db, chosen).await?;
        return invites::bind(db, &invite, &name).await.map(|()| Ok(name));
    }
    if login.enrolment == Enrolment::Invite {
        return Ok(Err("invite_required"));
    }
    // Anyone can create a new gateway, so a network with a stopped account needs an invite to enrol another.
    let sql = "SELECT 1 FROM keys WHERE network = $1 AND account IN (SELECT name FROM accounts WHERE state <> 'active') LIMIT 1";
    if own.is_none() && db.exists(sql, json!([login.network])).await? {
        return Ok(Err("invite_required"));
    }
    if db.charge(&login.limits, &[login.new_key_allowance()]).await?.is_some() {
        return Ok(Err("too_many_new_keys"));
    }
    existing_or_new(db, own).await.map(Ok)
}

/// Returns the error code if the account may not gain keys, because it is stopped or has a blocked key.
async fn bar(db: &impl Sql, account: &Account) -> Result<Option<&'static str>> {
    let sql = "SELECT 1 FROM blocks WHERE (SELECT account FROM keys WHERE key = target) = $1 LIMIT 1";
    Ok(match account.state {
        State::Active => db.exists(sql, json!([account.name])).await?.then_some("blocked"),
        State::Paused | State::Suspended => Some("account_stopped"),
    })
}

async fn existing_or_new(db: &impl Sql, account: Option<Account>) -> Result<String> {
    if let Some(account) = account {
        return Ok(account.name);
    }
    let name = format!("gateway-{:.12}", random_id());
    db.change("INSERT INTO accounts (name, made_by, created_at) VALUES ($1, 'enrolment', $2)", json!([name, now()]))
        .await?;
    Ok(name)
}

/// Returns the account for a known key. A self-enrolled gateway moves to an operator-created account when it presents
/// that account's invite.
async fn moved(db: &impl Sql, key: &str, current: String, login: &Login, token: &Option<String>) -> Result<String> {
    let sql = "SELECT * FROM accounts WHERE name = $1 AND made_by = 'enrolment'
               AND NOT EXISTS (SELECT 1 FROM domains WHERE account = $1 AND proven_at IS NOT NULL)";
    let Some(code) = &login.invite else { return Ok(current) };
    let Some(left) = db.one::<Account>(sql, json!([current])).await? else { return Ok(current) };
    let Some(invite) = invites::usable(db, key, Some(code)).await? else { return Ok(current) };
    let target = accounts::find(db, invite.account.as_deref().unwrap_or_default()).await?.filter(Account::is_operators);
    let Some(target) = target else { return Ok(current) };
    if bar(db, &left).await?.or(bar(db, &target).await?).is_some() || !invites::take(db, &invite).await? {
        return Ok(current);
    }
    let sql = "UPDATE keys SET account = $1 WHERE account = $2 AND release_digest = unhex($3)";
    db.change(sql, json!([target.name, current, token])).await?;
    Ok(target.name)
}
