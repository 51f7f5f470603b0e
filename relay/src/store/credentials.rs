//! The operator's login links, sessions and tokens, each stored as a digest.

use anyhow::{Result, ensure};
use chrono::serde::ts_milliseconds::deserialize as time;
use chrono::{DateTime, Utc};
use postal::db::now;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::portable::{Refusal, Sql};
use super::rules::hex_digest;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Credential {
    Link,
    Session,
    Token,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Token {
    pub name: String,
    #[serde(deserialize_with = "time")]
    pub created_at: DateTime<Utc>,
}

pub async fn add(
    db: &impl Sql,
    kind: &Credential,
    secret: &str,
    name: &Option<String>,
    expires_at: &Option<i64>,
) -> Result<()> {
    let sql = "INSERT INTO credentials VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
    let is_new = db.change(sql, json!([hex_digest(&[secret]), kind, name, now(), expires_at])).await?;
    ensure!(is_new, Refusal::new("a token of that name exists already"));
    Ok(())
}

const VALID: &str = "FROM credentials WHERE digest = $1 AND kind = $2 AND (expires_at IS NULL OR expires_at > $3)";

pub async fn is_valid(db: &impl Sql, kind: &Credential, secret: &str) -> Result<bool> {
    db.exists(&format!("SELECT 1 {VALID}"), json!([hex_digest(&[secret]), kind, now()])).await
}

/// Deletes the credential. Returns false if the credential was not valid.
pub async fn use_up(db: &impl Sql, kind: &Credential, secret: &str) -> Result<bool> {
    db.change(&format!("DELETE {VALID}"), json!([hex_digest(&[secret]), kind, now()])).await
}

pub async fn tokens(db: &impl Sql) -> Result<Vec<Token>> {
    db.all("SELECT * FROM credentials WHERE kind = 'token' ORDER BY name", json!([])).await
}

pub async fn revoke(db: &impl Sql, name: &str) -> Result<()> {
    ensure!(
        db.change("DELETE FROM credentials WHERE name = $1", json!([name])).await?,
        Refusal::missing("token", name)
    );
    Ok(())
}

pub async fn sweep(db: &impl Sql) -> Result<()> {
    db.change("DELETE FROM credentials WHERE expires_at <= $1", json!([now()])).await.map(drop)
}
