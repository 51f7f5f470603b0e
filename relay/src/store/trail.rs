//! The trail: a log of each mail's events, without its content, and the daily usage counts derived from those events.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::serde::ts_milliseconds::deserialize as time;
use chrono::{DateTime, Utc};
use postal::address::Address;
use postal::db::now;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::portable::Sql;
use super::rules::{hex_digest, today};

pub const DAY: i64 = 86_400_000;
const TRAIL_DAYS: i64 = 7;
const USAGE_DAYS: i64 = 400;
const MAX_DETAIL_CHARS: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Step {
    /// Accepted for one of the account's keys.
    Received,
    /// Dropped from the spool before the gateway accepted the mail.
    Dropped,
    /// Queued for somebody who has written to the key, or who is its staff.
    Queued,
    /// Queued for anybody else.
    Cold,
    /// Refused, because Rspamd classified the mail as spam.
    Spam,
    Deferred,
    Sent,
    /// Refused by the next server, or reported as undeliverable later.
    Bounced,
    /// Stopped by the operator, or given up after days of retries.
    Abandoned,
    Complaint,
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    pub mail: String,
    #[serde(deserialize_with = "time")]
    pub at: DateTime<Utc>,
    pub account: String,
    pub step: Step,
    /// The address at this relay.
    pub own: String,
    /// The domain of the other address.
    pub domain: String,
    pub detail: String,
    #[serde(skip_serializing)]
    pub(crate) party: String,
    #[serde(skip_serializing)]
    pub(crate) message: String,
    #[serde(skip_serializing)]
    pub(crate) counts: u8,
}

/// Returns a new mail id. The id begins with the time, so ids sort chronologically.
pub fn new_id() -> String {
    format!("{:012x}{:.20}", now(), postal::frame::random_id())
}

/// Returns a short hash of an address or a Message-ID, which is enough to match a search for it.
fn short_digest(text: &str) -> String {
    format!("{:.16}", hex_digest(&[&text.trim().trim_matches(['<', '>']).to_lowercase()]))
}

impl Event {
    pub(crate) fn new(mail: &str, account: &str, step: Step, own: &Address, party: Option<&Address>) -> Self {
        Self {
            mail: mail.into(),
            at: Utc::now(),
            account: account.into(),
            step,
            own: own.folded().into(),
            domain: party.map_or("", Address::domain).into(),
            party: party.map(|party| short_digest(party.folded())).unwrap_or_default(),
            detail: String::new(),
            message: String::new(),
            counts: 0,
        }
    }

    /// Adds the hash of the Message-ID in `raw`, so that the event can be found by that id.
    pub(crate) fn of(self, raw: &[u8]) -> Self {
        let id = postal::wire::values(raw, "Message-ID").next().map(|id| short_digest(&String::from_utf8_lossy(id)));
        Self { message: id.unwrap_or_default(), ..self }
    }

    /// Sets the detail, with local parts masked. Servers quote addresses in replies, and the trail must not store them.
    pub(crate) fn saying(self, detail: &str) -> Self {
        let hidden = |word: &str| {
            word.rsplit_once('@').map_or(word.into(), |(_, domain)| format!("…@{}", domain.replace('>', "")))
        };
        let words = detail.split_whitespace().map(hidden).collect::<Vec<String>>().join(" ");
        Self { detail: words.chars().take(MAX_DETAIL_CHARS).collect(), ..self }
    }
}

pub async fn record(db: &impl Sql, events: &[Event]) -> Result<()> {
    let mut counts = BTreeMap::<_, i64>::new();
    // Insert many rows per statement, since each statement is a round trip to PostgreSQL.
    let (many, rest) = events.as_chunks::<32>();
    for batch in many.iter().map(|batch| &batch[..]).chain(rest.chunks(1)) {
        let row = |n: usize| {
            format!("({})", (1..=10).map(|column| format!("${}", n * 10 + column)).collect::<Vec<_>>().join(","))
        };
        let values = |Event { mail, at, account, step, own, domain, party, message, detail, counts }: &Event| {
            let text = |text: &str| Value::from(text);
            [
                text(mail),
                at.timestamp_millis().into(),
                text(account),
                json!(step),
                text(own),
                text(domain),
                text(party),
                text(message),
                text(detail),
                json!(counts),
            ]
        };
        let sql = format!("INSERT INTO trail VALUES {}", (0..batch.len()).map(row).collect::<Vec<_>>().join(","));
        db.change(&sql, batch.iter().flat_map(values).collect()).await?;
    }
    events.iter().for_each(|event| {
        *counts.entry((&event.account, event.at.timestamp_millis() / DAY, event.step)).or_default() += 1
    });
    for ((account, day, step), count) in counts {
        let sql = "INSERT INTO usage VALUES ($1, $2, $3, $4) ON CONFLICT (account, day, step) DO UPDATE SET count = usage.count + $4";
        db.change(sql, json!([account, day, step, count])).await?;
    }
    Ok(())
}

pub async fn of_mail(db: &impl Sql, mail: &str) -> Result<Vec<Event>> {
    db.all("SELECT * FROM trail WHERE mail = $1 ORDER BY at, step IN ('received', 'sent', 'bounced')", json!([mail]))
        .await
}

pub async fn of_letter(db: &impl Sql, letter: &i64) -> Result<Option<Event>> {
    let sql = "SELECT trail.* FROM spool JOIN keys USING (key) JOIN trail USING (mail, account) WHERE id = $1 AND step = 'received'";
    db.one(sql, json!([letter])).await
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Path {
    pub mail: String,
    pub steps: Vec<Event>,
    pub waits_for_gateway: bool,
}

/// Returns the latest mails whose id, Message-ID or address is `query`.
pub async fn search(db: &impl Sql, query: &str) -> Result<Vec<Path>> {
    let sql =
        "SELECT DISTINCT mail FROM trail WHERE $1 IN (mail, own) OR $2 IN (party, message) ORDER BY mail DESC LIMIT 20";
    let mut paths = Vec::new();
    for mail in db.column::<String>(sql, json!([query.trim().to_lowercase(), short_digest(query)])).await? {
        let (mut steps, party) = (of_mail(db, &mail).await?, short_digest(query));
        // Hide other recipients' events. They show only a domain, so they could be mistaken for this recipient's.
        if steps.iter().any(|event| event.party == party) {
            steps.retain(|event| event.party == party || event.party.is_empty());
        }
        let sql = "SELECT 1 FROM spool WHERE mail = $1 AND key IN (SELECT key FROM keys WHERE account = $2) LIMIT 1";
        let mut waits_for_gateway = false;
        for event in steps.iter().filter(|event| event.step == Step::Received) {
            waits_for_gateway |= db.exists(sql, json!([mail, event.account])).await?;
        }
        paths.push(Path { mail, steps, waits_for_gateway });
    }
    Ok(paths)
}

#[derive(Deserialize)]
pub struct Count {
    #[serde(default)]
    pub account: String,
    #[serde(default)]
    pub day: i64,
    pub step: Step,
    pub count: i64,
}

/// Returns the daily counts of one account, or of all accounts, for the last `days` days including today.
pub async fn usage(db: &impl Sql, account: &Option<String>, days: &i64) -> Result<Vec<Count>> {
    match account {
        Some(name) => {
            db.all("SELECT * FROM usage WHERE account = $1 AND day > $2", json!([name, today() - days])).await
        }
        None => db.all("SELECT * FROM usage WHERE day > $1", json!([today() - days])).await,
    }
}

/// Returns the numbers of bounces, complaints and spam mails after `since` that count against an account.
pub async fn strikes(db: &impl Sql, account: &str, since: &i64) -> Result<Vec<Count>> {
    let sql = "SELECT step, count(*) AS count FROM trail AS trouble
               WHERE account = $1 AND at > $2 AND step IN ('bounced', 'complaint', 'spam')
                 AND (counts = 1 OR EXISTS (SELECT 1 FROM trail WHERE mail = trouble.mail AND step = 'cold' AND trouble.party IN (party, '')))
               GROUP BY step";
    db.all(sql, json!([account, since])).await
}

pub async fn sweep(db: &impl Sql) -> Result<()> {
    db.change("DELETE FROM trail WHERE mail < $1", json!([format!("{:012x}", now() - TRAIL_DAYS * DAY)])).await?;
    db.change("DELETE FROM usage WHERE day < $1", json!([today() - USAGE_DAYS])).await.map(drop)
}
