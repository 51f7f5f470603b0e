//! Sealed copies of a gateway's recent mail for its standby, and the record of which of the two gateways is current.

use anyhow::{Result, ensure};
use postal::db::now;
use postal::frame::account::{Cursor, SUPERSEDED};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::portable::{Refusal, Sql};
use super::rules::hex_digest;

const HOUR: i64 = 3_600_000;
/// A gateway that has been away for longer than this is no longer recognised as superseded.
const REMEMBERED_FOR: i64 = 365 * 24 * HOUR;
/// The size of one part of a copy, in base64 characters. A page must cross a slow link before the request times out.
const PART: i64 = 1 << 20;
const COPIES_IN_A_PAGE: i64 = 2000;

#[derive(Clone, Deserialize)]
pub struct Workspace {
    pub id: String,
    /// The digest of the release token that is current.
    token: String,
    pub account: Option<String>,
    pub keep_for: i64,
    pub complete_since: i64,
}

#[derive(Clone)]
pub struct NewCopy {
    pub id: String,
    pub key: String,
    pub sealed: String,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
    key: String,
    at: i64,
    bytes: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    id: String,
    key: String,
    sealed: String,
    is_last: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    parts: Vec<Part>,
    next: Option<Cursor>,
    complete_since: i64,
}

/// Returns the workspace that has this token now or had it before a take-over.
async fn find(db: &impl Sql, token: &str) -> Result<Option<Workspace>> {
    let sql = "SELECT * FROM workspaces
               WHERE token = $1 OR id = (SELECT workspace FROM retired_tokens WHERE token = $1)";
    db.one(sql, json!([hex_digest(&[token])])).await
}

/// Returns the token's workspace like [`find`], but fails with a refusal if the token has been replaced.
pub async fn current(db: &impl Sql, token: &str) -> Result<Option<Workspace>> {
    let found = find(db, token).await?;
    ensure!(found.as_ref().is_none_or(|it| it.token == hex_digest(&[token])), Refusal::new(SUPERSEDED));
    Ok(found)
}

async fn current_or_new(db: &impl Sql, token: &str) -> Result<Workspace> {
    if let Some(known) = current(db, token).await? {
        return Ok(known);
    }
    let token = hex_digest(&[token]);
    let sql = "INSERT INTO workspaces (id, token, seen_at, keep_for, complete_since) VALUES ($1, $1, $2, 0, $2)";
    db.change(sql, json!([token, now()])).await?;
    Ok(Workspace { id: token.clone(), token, account: None, keep_for: 0, complete_since: now() })
}

/// Sets how many milliseconds the gateway's mail is kept for. Zero also deletes the existing copies.
pub async fn keep_for(db: &impl Sql, token: &str, duration: &i64) -> Result<()> {
    let Workspace { id, keep_for, complete_since, .. } = current_or_new(db, token).await?;
    let complete_since = if keep_for == 0 { now() } else { complete_since };
    let sql = "UPDATE workspaces SET keep_for = $2, complete_since = $3, seen_at = $4 WHERE id = $1";
    db.change(sql, json!([id, duration, complete_since, now()])).await?;
    if *duration == 0 {
        db.change("DELETE FROM copies WHERE workspace = $1", json!([id])).await?;
        db.change("UPDATE workspaces SET bytes = 0 WHERE id = $1", json!([id])).await?;
    }
    Ok(())
}

/// Charges the workspace's copies to the account of `key`, which has logged in with the workspace's token.
pub async fn assign(db: &impl Sql, workspace: &str, key: &str) -> Result<()> {
    let sql = "UPDATE workspaces SET account = (SELECT account FROM keys WHERE key = $2), seen_at = $3 WHERE id = $1";
    db.change(sql, json!([workspace, key, now()])).await.map(drop)
}

/// Replaces the workspace's token with `new_token`. A retired token is accepted too, because a standby can be lost
/// before its new token reaches the replica.
pub async fn take_over(db: &impl Sql, token: &str, new_token: &str) -> Result<()> {
    // The request is a retry of a take-over that already succeeded.
    if current(db, new_token).await?.is_some() {
        return Ok(());
    }
    let workspace = match find(db, token).await? {
        Some(known) => known,
        None => current_or_new(db, token).await?,
    };
    let retire = "INSERT INTO retired_tokens VALUES ($1, $2, $3)";
    db.change(retire, json!([workspace.token, workspace.id, now()])).await?;
    let sql = "UPDATE workspaces SET token = $2, seen_at = $3 WHERE id = $1";
    db.change(sql, json!([workspace.id, hex_digest(&[new_token]), now()])).await.map(drop)
}

/// Stores copies. A copy that would take the account past `quota` is skipped, but the mail is still delivered.
pub async fn add(db: &impl Sql, token: &str, copies: &[NewCopy], quota: &i64) -> Result<()> {
    // Lock the row first, so that a concurrent take-over either comes before and refuses these copies, or comes after.
    db.change("UPDATE workspaces SET seen_at = $2 WHERE token = $1", json!([hex_digest(&[token]), now()])).await?;
    let Some(workspace) = current(db, token).await?.filter(|it| it.keep_for > 0) else { return Ok(()) };
    let sql = "SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM workspaces WHERE account = $1";
    let used: i64 = db.column(sql, json!([workspace.account])).await?.pop().unwrap_or(0);
    let (mut added, mut complete_since, expires_at) = (0, workspace.complete_since, now() + workspace.keep_for);
    for NewCopy { id, key, sealed } in copies {
        let (renew, bytes) =
            ("UPDATE copies SET expires_at = $3 WHERE workspace = $1 AND id = $2", sealed.len() as i64);
        if db.change(renew, json!([workspace.id, id, expires_at])).await? {
            continue;
        }
        if used + added + bytes > *quota {
            complete_since = now();
            continue;
        }
        let sql = "INSERT INTO copies VALUES ($1, $2, $3, $4, $5, $6, $7)";
        db.change(sql, json!([workspace.id, id, key, now(), expires_at, bytes, sealed])).await?;
        added += bytes;
    }
    let sql = "UPDATE workspaces SET bytes = bytes + $2, complete_since = $3 WHERE id = $1";
    db.change(sql, json!([workspace.id, added, complete_since])).await.map(drop)
}

pub async fn page(db: &impl Sql, token: &str, from: &Cursor) -> Result<Page> {
    let workspace = current(db, token).await?.ok_or(Refusal::new("nothing is kept for this gateway"))?;
    let sql =
        "SELECT id, key, at, bytes FROM copies WHERE workspace = $1 AND (at, id) >= ($2, $3) ORDER BY at, id LIMIT $4";
    let listed: Vec<Listed> = db.all(sql, json!([workspace.id, from.at, from.id, COPIES_IN_A_PAGE + 1])).await?;
    let (mut page, mut size) = (Page { parts: Vec::new(), next: None, complete_since: workspace.complete_since }, 0);
    for Listed { id, key, at, bytes } in listed {
        let mut offset = if id == from.id { from.offset.clamp(0, bytes) } else { 0 };
        while offset < bytes {
            if size >= 4 * PART || page.parts.len() as i64 >= COPIES_IN_A_PAGE {
                let next = page.next.insert(Cursor::default());
                (next.at, next.id, next.offset) = (at, id, offset);
                return Ok(page);
            }
            let sql = format!(
                "SELECT substr(sealed, CAST(CAST($3 AS BIGINT) AS INTEGER), {PART}) FROM copies
                 WHERE workspace = $1 AND id = $2"
            );
            let Some(sealed) = db.column::<String>(&sql, json!([workspace.id, id, offset + 1])).await?.pop() else {
                break;
            };
            (offset, size) = (offset + PART, size + sealed.len() as i64);
            page.parts.push(Part { id: id.clone(), key: key.clone(), sealed, is_last: offset >= bytes });
        }
    }
    Ok(page)
}

pub async fn forget(db: &impl Sql, token: &str, ids: &[String]) -> Result<()> {
    let Some(workspace) = current(db, token).await? else { return Ok(()) };
    for id in ids {
        let sql = "DELETE FROM copies WHERE workspace = $1 AND id = $2 RETURNING bytes";
        let freed: i64 = db.column(sql, json!([workspace.id, id])).await?.pop().unwrap_or(0);
        db.change("UPDATE workspaces SET bytes = bytes - $2 WHERE id = $1", json!([workspace.id, freed])).await?;
    }
    Ok(())
}

pub async fn sweep(db: &impl Sql) -> Result<()> {
    let (expired, now) = ("FROM copies WHERE workspace = workspaces.id AND expires_at <= $1", now());
    let sql = format!(
        "UPDATE workspaces SET bytes = bytes - (SELECT sum(copies.bytes) {expired}),
             complete_since = coalesce((SELECT max(at) {expired} AND at > complete_since), complete_since)
         WHERE id IN (SELECT workspace FROM copies WHERE expires_at <= $1)"
    );
    db.change(&sql, json!([now])).await?;
    db.change("DELETE FROM copies WHERE expires_at <= $1", json!([now])).await?;
    // Anyone can create a workspace row, so rows without a login expire after an hour.
    let sql = "DELETE FROM workspaces WHERE seen_at < $1 OR account IS NULL AND seen_at < $2";
    db.change(sql, json!([now - REMEMBERED_FOR, now - HOUR])).await?;
    let sql = "DELETE FROM retired_tokens WHERE at < $1 OR workspace NOT IN (SELECT id FROM workspaces)";
    db.change(sql, json!([now - REMEMBERED_FOR])).await.map(drop)
}
