//! The outbound queue.

use std::time::Duration;

use anyhow::Result;
use postal::address::Address;
use postal::db::now;
use postal::frame::control::{Outcome, Status};
use serde_json::json;
use tokio_postgres::Row;

use super::columns::{addresses, maybe_address, parsed, storable, unsigned, version};
use super::limits::charge_recipient;
use super::pool::Db;
use super::spool;
use crate::store::Audience;
use crate::store::delivery_slots::DeliverySlots;
use crate::store::records::{Delivery, Origin, OwnMail, Settlement, Submission, Submitted};
use crate::store::rules::{Consent, SenderFacts, by_domain, digest, today, used_up};

/// Milliseconds before a due delivery that another node had locked is looked at again.
const LOCKED_RETRY: i64 = 100;

pub async fn submit(db: Db, mail: &Submission, audience: &Audience) -> Result<Submitted> {
    let key = mail.key.to_string();
    // The row lock also keeps two nodes from both queueing the same submission.
    let sql = "SELECT queue_bytes FROM keys WHERE key = $1 AND NOT released FOR UPDATE";
    let queue_bytes = db.value(sql, &[&key]).await?.map(i64::unsigned_abs);
    let sql = "SELECT array(SELECT alias FROM aliases WHERE key = $1), (SELECT sum(bytes)::bigint FROM totals)";
    let row = db.row(sql, &[&key]).await?;
    let facts = SenderFacts { aliases: row.try_get(0)?, queue_bytes, total_bytes: unsigned(&row, 1)? };

    let (mut outcomes, mut queued, mut receipts) = (Vec::new(), Vec::new(), Vec::new());
    for recipient in &mail.recipients {
        let sql = "SELECT (SELECT sent FROM receipts WHERE digest = $1),
                          EXISTS (SELECT FROM blocks WHERE target = ANY($2)),
                          EXISTS (SELECT FROM correspondents WHERE digest = $3)";
        let (receipt, pair) = (digest(&[&key, &mail.id, recipient.folded()]), digest(&[&key, recipient.folded()]));
        let row = db.row(sql, &[&receipt, &mail.block_targets(recipient), &pair]).await?;
        let (status, detail) = match (row.try_get(0)?, mail.rejection(row.try_get(1)?, &facts, audience)) {
            (Some(true), _) => (Status::Sent, String::new()),
            (Some(false), _) => (Status::Queued, String::new()),
            (None, Some(rejection)) => rejection,
            (None, None) => match charge_recipient(&db, mail, audience, recipient, row.try_get(2)?).await? {
                Some(limit) => used_up(limit),
                None => {
                    queued.push((recipient.clone(), audience.consent(recipient, row.try_get(2)?) == Consent::Cold));
                    receipts.push(receipt);
                    (Status::Queued, String::new())
                }
            },
        };
        outcomes.push(Outcome::new(recipient, status, detail));
    }
    if !queued.is_empty() {
        db.run("INSERT INTO receipts SELECT unnest($1::bytea[]), false, $2", &[&receipts, &today()]).await?;
        let sql = "INSERT INTO outbound (key, submission, mail_from, queued_at, raw) VALUES ($1, $2, $3, $4, $5)
                   RETURNING id";
        let id = db.number(sql, &[&key, &mail.id.as_bytes(), &mail.mail_from.as_str(), &now(), &mail.raw]).await?;
        add_deliveries(&db, id, queued.iter().map(|(recipient, _)| recipient).collect()).await?;
    }
    Ok(Submitted { outcomes, queued })
}

pub async fn add_own_within(db: Db, mail: &OwnMail, max_bytes: u64) -> Result<bool> {
    let held = db.number("SELECT bytes FROM totals WHERE shard = shard_of(NULL) FOR UPDATE", &[]).await?;
    if held.unsigned_abs() >= max_bytes {
        return Ok(false);
    }
    add_own(&db, mail).await.map(|()| true)
}

/// Removes a letter and queues its bounce. If two nodes race, only the node that removes the letter queues the bounce.
pub async fn bounce(db: Db, letter: i64, mail: &OwnMail) -> Result<()> {
    if spool::remove(db.clone(), letter).await? { add_own(&db, mail).await } else { Ok(()) }
}

pub async fn add_own(db: &Db, mail: &OwnMail) -> Result<()> {
    let sql = "INSERT INTO outbound (queued_at, raw) VALUES ($1, $2) RETURNING id";
    add_deliveries(db, db.number(sql, &[&now(), &mail.raw]).await?, vec![&mail.recipient]).await
}

async fn add_deliveries(db: &Db, mail: i64, recipients: Vec<&Address>) -> Result<()> {
    for (domain, recipients) in by_domain(recipients) {
        let sql = "INSERT INTO deliveries (mail, domain, recipients, due_at, account)
                   VALUES ($1, $2, $3, $4, coalesce((SELECT account FROM outbound JOIN keys USING (key) WHERE id = $1), ''))";
        db.run(sql, &[&mail, &domain, &json!(recipients).to_string(), &now()]).await?;
    }
    Ok(())
}

/// Leases due deliveries. Returns the id and attempt number of each, and the time when more are due.
pub async fn lease(db: Db, mut slots: DeliverySlots, lease: Duration) -> Result<(Vec<(i64, i64)>, Option<i64>)> {
    let mut leased = Vec::new();
    while slots.is_left() {
        let sql = "UPDATE deliveries
                   SET attempts = attempts + 1, due_at = NULL, leased_until = now() + make_interval(secs => $3)
                   WHERE id = (SELECT id FROM deliveries WHERE due_at <= $1 
                                 AND NOT ARRAY[domain, account || ' ', account || ' ' || domain] && $2
                               ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
                   RETURNING id, attempts, domain, (SELECT octet_length(raw)::bigint FROM outbound WHERE id = mail), account";
        let (full, asked_at) = (slots.full(), now());
        let Some(row) = db.rows(sql, &[&asked_at, &full, &lease.as_secs_f64()]).await?.pop() else {
            let next = db.value("SELECT min(due_at) FROM deliveries WHERE NOT ARRAY[domain, account || ' ', account || ' ' || domain] && $1", &[&full]).await?;
            return Ok((leased, next.map(|due_at| if due_at > asked_at { due_at } else { asked_at + LOCKED_RETRY })));
        };
        slots.take(row.try_get(4)?, row.try_get(2)?, unsigned(&row, 3)?);
        leased.push((row.try_get(0)?, row.try_get(1)?));
    }
    Ok((leased, None))
}

/// Loads the leased deliveries, leaving out any that another node has taken over since.
pub async fn deliveries(db: Db, leased: &[(i64, i64)]) -> Result<Vec<(Delivery, String)>> {
    let sql = "SELECT attempts, domain, recipients, queued_at, raw, mail_from, key, version, submission,
                      dropped OR EXISTS (SELECT FROM blocks WHERE target IN (key, network, domain)), deliveries.account
               FROM deliveries JOIN outbound ON outbound.id = mail LEFT JOIN keys USING (key)
               WHERE deliveries.id = $1 AND attempts = $2";
    let mut found = Vec::new();
    for (id, attempts) in leased {
        for row in db.rows(sql, &[id, attempts]).await? {
            found.push((delivery(*id, &row)?, row.try_get(10)?));
        }
    }
    Ok(found)
}

fn delivery(id: i64, row: &Row) -> Result<Delivery> {
    let origin = |mail_from| {
        anyhow::Ok(Origin {
            key: parsed(row, 6)?,
            version: version(row, 7)?,
            id: String::from_utf8(row.try_get(8)?)?,
            mail_from,
        })
    };
    Ok(Delivery {
        id,
        attempts: unsigned(row, 0)?,
        origin: maybe_address(row, 5)?.map(origin).transpose()?,
        domain: row.try_get(1)?,
        recipients: addresses(row, 2)?,
        queued_at: row.try_get(3)?,
        raw: row.try_get(4)?,
        stopped: row.try_get(9)?,
    })
}

pub async fn settle(db: Db, settlement: &Settlement) -> Result<()> {
    let Settlement { delivery, attempts, .. } = settlement;
    // Lock the mail's row too. Otherwise its last two deliveries could settle concurrently and neither would delete it.
    let sql = "SELECT mail FROM deliveries JOIN outbound ON outbound.id = mail
               WHERE deliveries.id = $1 AND attempts = $2 AND leased_until IS NOT NULL FOR UPDATE";
    let Some(mail) = db.value::<i64>(sql, &[delivery, &i64::from(*attempts)]).await? else { return Ok(()) };
    if let Some(origin) = &settlement.origin {
        for outcome in &settlement.finished {
            let receipt = digest(&[&origin.key.to_string(), &origin.id, outcome.recipient.folded()]);
            match outcome.status {
                Status::Sent => {
                    db.run("UPDATE receipts SET sent = true, day = $1 WHERE digest = $2", &[&today(), &receipt]).await?
                }
                // Nothing was delivered, so delete the receipt to let the gateway's owner submit the mail again.
                _ => db.run("DELETE FROM receipts WHERE digest = $1", &[&receipt]).await?,
            };
        }
    }
    if let Some(report) = &settlement.report {
        spool::add(&db, report, None).await?;
    }
    if let Some(retry) = &settlement.retry {
        let sql = "UPDATE deliveries SET recipients = $1, last_error = $2, leased_until = NULL,
                                         due_at = CASE WHEN dropped THEN 0 ELSE $3::bigint END WHERE id = $4";
        let (recipients, error) = (json!(retry.recipients).to_string(), storable(&retry.error));
        return db.run(sql, &[&recipients, &error, &retry.due_at, delivery]).await.map(drop);
    }
    db.run("DELETE FROM deliveries WHERE id = $1", &[delivery]).await?;
    let sql = "DELETE FROM outbound WHERE id = $1 AND NOT EXISTS (SELECT FROM deliveries WHERE mail = $1)";
    db.run(sql, &[&mail]).await.map(drop)
}
