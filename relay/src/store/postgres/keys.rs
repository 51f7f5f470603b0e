//! Enrolment and aliases.

use anyhow::Result;
use postal::frame::login::{Refusal, Verdict};

use super::columns::{parsed, unsigned, version};
use super::pool::Db;
use crate::config::AliasPolicy;
use crate::store::records::{Login, Mailbox};
use crate::store::rules::{AliasFacts, digest};
use crate::store::{domains, enrolment};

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

    // Drop every key's old aliases before claiming new ones, so that an alias can move between two keys.
    let mut verdicts = Vec::new();
    for ((key, aliases), name) in login.claims.iter().zip(&claimed) {
        let error = enrolment::enrol(&db, name, login).await?;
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

/// Claims an alias for a key. Returns the error code if the claim is refused.
async fn claim(db: &Db, key: &str, alias: &str, login: &Login) -> Result<Option<&'static str>> {
    if alias.contains('@') {
        return domains::claim(db, key, alias).await;
    }
    let sql = "SELECT (SELECT key FROM aliases WHERE alias = $1), (SELECT key FROM approvals WHERE alias = $1),
                      (SELECT count(*) FROM aliases WHERE key = $2 AND alias NOT LIKE '%@%')";
    let row = db.row(sql, &[&alias, &key]).await?;
    let facts = AliasFacts { holder: row.try_get(0)?, approved_for: row.try_get(1)?, held_by_key: unsigned(&row, 2)? };
    let refusal = login.alias_refusal(key, &facts);
    if refusal.is_some() || facts.holder.is_some() {
        return Ok(refusal);
    }
    // If two nodes both found the alias free, only one of their inserts succeeds.
    let won = db.run("INSERT INTO aliases VALUES ($1, $2) ON CONFLICT DO NOTHING", &[&alias, &key]).await?;
    Ok((!won).then_some("taken"))
}

pub async fn apply_policy(db: Db, policy: AliasPolicy) -> Result<()> {
    let sql = match policy {
        AliasPolicy::FirstCome => return Ok(()),
        AliasPolicy::Approved => {
            "DELETE FROM aliases WHERE alias NOT LIKE '%@%' AND NOT EXISTS (SELECT FROM approvals WHERE (alias, key) = (aliases.alias, aliases.key))"
        }
        AliasPolicy::None => "DELETE FROM aliases WHERE alias NOT LIKE '%@%'",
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
