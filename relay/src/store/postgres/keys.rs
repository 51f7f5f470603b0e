//! Enrolment and aliases.

use anyhow::Result;
use postal::db::now;
use postal::frame::login::{Refusal, Verdict};

use super::columns::{parsed, unsigned, version};
use super::limits::{charge, is_blocked};
use super::pool::Db;
use crate::config::{AliasPolicy, Enrolment};
use crate::store::records::{Login, Mailbox};
use crate::store::rules::{AliasFacts, digest};

pub async fn log_in(db: Db, login: &Login) -> Result<Vec<Verdict>> {
    let released: Vec<String> = login.release.iter().map(ToString::to_string).collect();
    let claimed: Vec<String> = login.claims.iter().map(|(key, _)| key.to_string()).collect();
    db.run(
        "SELECT FROM keys WHERE key = ANY($1::text[] || $2::text[]) ORDER BY key FOR UPDATE",
        &[&released, &claimed],
    )
    .await?;
    let token = login.release_token.as_deref().map(|token| digest(&[token]));
    let sql = "WITH gone AS (UPDATE keys SET released = true WHERE key = ANY($1) AND release_digest = $2 RETURNING key)
               DELETE FROM aliases WHERE key IN (SELECT key FROM gone)";
    db.run(sql, &[&released, &token]).await?;

    // Every key lets go before any takes, so that an alias can move between two of them.
    let mut verdicts = Vec::new();
    for ((key, aliases), name) in login.claims.iter().zip(&claimed) {
        let error = enrol(&db, name, login, token.as_deref()).await?;
        if error.is_none() {
            db.run("DELETE FROM aliases WHERE key = $1 AND alias <> ALL($2)", &[name, aliases]).await?;
        }
        verdicts.push(Verdict { key: *key, error: error.map(Into::into), refused_aliases: Vec::new() });
    }
    for (verdict, (key, aliases)) in verdicts.iter_mut().zip(&login.claims) {
        for alias in if verdict.error.is_none() { aliases.as_slice() } else { &[] } {
            if let Some(code) = claim(&db, &key.to_string(), alias, login).await? {
                verdict.refused_aliases.push(Refusal { alias: alias.clone(), code: code.into() });
            }
        }
    }
    Ok(verdicts)
}

/// The reason for a refusal, if any.
async fn enrol(db: &Db, key: &str, login: &Login, token: Option<&[u8]>) -> Result<Option<&'static str>> {
    if is_blocked(db, &[key.into(), login.network.clone()]).await? {
        return Ok(Some("blocked"));
    }
    let version = i64::from(u8::from(login.version));
    let is_new = match db.value::<i64>("SELECT version FROM keys WHERE key = $1", &[&key]).await? {
        Some(used) if used > version => return Ok(Some("downgrade_refused")),
        used => used.is_none(),
    };
    if is_new && !use_invite(db, key, login.invite.as_deref()).await? {
        if login.enrolment == Enrolment::Invite {
            return Ok(Some("invite_required"));
        }
        if charge(db, &login.limits, &[login.new_key_allowance()]).await?.is_some() {
            return Ok(Some("too_many_new_keys"));
        }
    }
    // Another node may have enrolled it meanwhile, in a higher version.
    let sql = "INSERT INTO keys (key, version, release_digest, network, seen_at) VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (key) DO UPDATE
               SET version = $2, release_digest = $3, network = $4, seen_at = $5, released = false
               WHERE keys.version <= $2";
    Ok((!db.run(sql, &[&key, &version, &token, &login.network, &now()]).await?).then_some("downgrade_refused"))
}

async fn use_invite(db: &Db, key: &str, code: Option<&str>) -> Result<bool> {
    let sql = "UPDATE invites SET keys_left = keys_left - 1 WHERE digest = $1 AND keys_left > 0";
    let code = code.map(|code| digest(&["code", code]));
    Ok(db.run(sql, &[&digest(&["key", key])]).await? || db.run(sql, &[&code]).await?)
}

/// The reason for a refusal, if any.
async fn claim(db: &Db, key: &str, alias: &str, login: &Login) -> Result<Option<&'static str>> {
    let sql = "SELECT (SELECT key FROM aliases WHERE alias = $1), (SELECT key FROM approvals WHERE alias = $1),
                      (SELECT count(*) FROM aliases WHERE key = $2)";
    let row = db.row(sql, &[&alias, &key]).await?;
    let facts = AliasFacts { holder: row.try_get(0)?, approved_for: row.try_get(1)?, held_by_key: unsigned(&row, 2)? };
    let refusal = login.alias_refusal(key, &facts);
    if refusal.is_some() || facts.holder.is_some() {
        return Ok(refusal);
    }
    // Of two nodes that found it free, one wins here.
    let won = db.run("INSERT INTO aliases VALUES ($1, $2) ON CONFLICT DO NOTHING", &[&alias, &key]).await?;
    Ok((!won).then_some("taken"))
}

pub async fn apply_policy(db: Db, policy: AliasPolicy) -> Result<()> {
    let sql = match policy {
        AliasPolicy::FirstCome => return Ok(()),
        AliasPolicy::Approved => {
            "DELETE FROM aliases WHERE NOT EXISTS (SELECT FROM approvals WHERE (alias, key) = (aliases.alias, aliases.key))"
        }
        AliasPolicy::None => "DELETE FROM aliases",
    };
    db.run(sql, &[]).await.map(drop)
}

pub async fn mailbox(db: Db, name: &str) -> Result<Option<Mailbox>> {
    let sql = "SELECT key, version, EXISTS (SELECT FROM blocks WHERE target = key), spool_bytes,
                      (SELECT sum(bytes)::bigint FROM totals)
               FROM keys WHERE key = coalesce((SELECT key FROM aliases WHERE alias = $1), $1) AND NOT released";
    let Some(row) = db.rows(sql, &[&name]).await?.pop() else { return Ok(None) };
    Ok(Some(Mailbox {
        key: parsed(&row, 0)?,
        version: version(&row, 1)?,
        blocked: row.try_get(2)?,
        spool_bytes: unsigned(&row, 3)?,
        total_bytes: unsigned(&row, 4)?,
    }))
}
