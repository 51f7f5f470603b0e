//! The DMARC and TLS reports that have come for each domain.

use anyhow::Result;
use chrono::{DateTime, Utc};
use postal::db::now;
use postal::reports::Summary;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::portable::Sql;
use super::rules::{hex_digest, time};
use super::trail::DAY;

const DAYS_KEPT: i64 = 30;
/// Anyone can send a report, so the reports stored for a domain are limited per reporter and in total.
const MOST_FROM_ONE: i64 = 200;
const MOST: i64 = 3000;

#[derive(Serialize)]
#[non_exhaustive]
pub struct Report {
    pub at: DateTime<Utc>,
    /// The domain that sent the report.
    pub reporter: String,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Deserialize)]
struct Stored {
    at: i64,
    reporter: String,
    summary: String,
}

pub async fn add(db: &impl Sql, reporter: &str, summary: &Summary) -> Result<()> {
    let sql = "INSERT INTO reports SELECT $1, $2, $3, $4, $5
               WHERE (SELECT count(*) FROM reports WHERE domain = $1) < $6
                 AND (SELECT count(*) FROM reports WHERE domain = $1 AND reporter = $4) < $7
               ON CONFLICT DO NOTHING";
    let digest = hex_digest(&[reporter, &summary.kind, &summary.id]);
    db.change(sql, json!([summary.domain, digest, now(), reporter, json!(summary).to_string(), MOST, MOST_FROM_ONE]))
        .await
        .map(drop)
}

/// Returns the reports on a domain, newest first.
pub async fn list(db: &impl Sql, domain: &str) -> Result<Vec<Report>> {
    let stored = db.all("SELECT * FROM reports WHERE domain = $1 ORDER BY at DESC", json!([domain])).await?;
    let read = |Stored { at, reporter, summary }| {
        Ok(Report { at: time(at), reporter, summary: serde_json::from_str(&summary)? })
    };
    stored.into_iter().map(read).collect()
}

pub async fn sweep(db: &impl Sql) -> Result<()> {
    db.change("DELETE FROM reports WHERE at < $1", json!([now() - DAYS_KEPT * DAY])).await.map(drop)
}
