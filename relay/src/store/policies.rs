//! Other domains' MTA-STS policies. Storing them keeps an attacker from downgrading a restarted node or another node.

use anyhow::Result;
use postal::db::now;
use serde::Deserialize;
use serde_json::json;

use super::portable::Sql;

#[derive(Clone, Deserialize)]
pub struct Kept {
    pub id: String,
    pub expires_at: i64,
    pub text: String,
}

pub async fn get(db: &impl Sql, domain: &str) -> Result<Option<Kept>> {
    db.one("SELECT * FROM policies WHERE domain = $1 AND expires_at > $2", json!([domain, now()])).await
}

pub async fn keep(db: &impl Sql, domain: &str, Kept { id, expires_at, text }: &Kept) -> Result<()> {
    let sql = "INSERT INTO policies VALUES ($1, $2, $3, $4) ON CONFLICT (domain) DO UPDATE SET id = $2, expires_at = $3, text = $4";
    db.change(sql, json!([domain, id, expires_at, text])).await.map(drop)
}

pub async fn sweep(db: &impl Sql) -> Result<()> {
    db.change("DELETE FROM policies WHERE expires_at <= $1", json!([now()])).await.map(drop)
}
