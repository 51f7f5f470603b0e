//! The outbound queue.

use postal::frame::control::Status;
use serde_json::json;

use super::*;
use crate::store::rules::{COUNTED_TODAY, Consent, pair};

pub fn submit(db: &Connection, submission: &Submission, audience: &Audience) -> Sql<Submitted> {
    let key = submission.key.to_string();
    let (mut outcomes, mut queued, mut taken) = (Vec::new(), Vec::new(), Vec::new());
    for recipient in &submission.recipients {
        let receipt = digest(&[&key, &submission.id, recipient.folded()]);
        let (status, detail) = match db.value("SELECT sent FROM receipts WHERE digest = ?", [&receipt])? {
            Some(true) => (Status::Sent, String::new()),
            Some(false) => (Status::Queued, String::new()),
            None => match admit(db, &key, submission, audience, recipient)? {
                Ok(consent) => {
                    taken.push((recipient, receipt));
                    queued.push((recipient.clone(), consent == Consent::Cold));
                    (Status::Queued, String::new())
                }
                Err(rejection) => rejection,
            },
        };
        outcomes.push(Outcome::new(recipient, status, detail));
    }
    if !taken.is_empty() {
        for (_, receipt) in &taken {
            run(db, "INSERT INTO receipts VALUES (?, 0, ?)", (receipt, today()))?;
        }
        let sql = "INSERT INTO outbound (key, submission, mail_from, queued_at, raw) VALUES (?, ?, ?, ?, ?)";
        run(db, sql, (&key, &submission.id, submission.mail_from.as_str(), db::now(), &submission.raw))?;
        add_deliveries(db, db.last_insert_rowid(), taken.into_iter().map(|(recipient, _)| recipient))?;
    }
    Ok(Submitted { outcomes, queued })
}

/// Counts one recipient against the daily limits, or returns why the recipient is rejected.
fn admit(
    db: &Connection,
    key: &str,
    mail: &Submission,
    audience: &Audience,
    recipient: &Address,
) -> Sql<std::result::Result<Consent, Rejection>> {
    let facts = SenderFacts {
        aliases: db.rows("SELECT alias FROM aliases WHERE key = ?", [key], |row| row.get(0))?,
        queue_bytes: db
            .value("SELECT queue_bytes FROM keys WHERE key = ? AND NOT released", [key])?
            .map(i64::unsigned_abs),
        total_bytes: total_bytes(db)?,
    };
    if let Some(rejection) = mail.rejection(is_blocked(db, &mail.block_targets(recipient))?, &facts, audience) {
        return Ok(Err(rejection));
    }
    let (sql, correspondent) = ("SELECT 1 FROM correspondents WHERE digest = ?", digest(&[key, recipient.folded()]));
    let (has_written, pair) = (db.value::<bool>(sql, [&correspondent])?.is_some(), pair(&correspondent));
    if has_written && audience.is_staff {
        // Refresh the entry, so that staff need to write only once to stay confirmed.
        spool::add_correspondent(db, key, recipient)?;
    }
    let consent = audience.consent(recipient, has_written);
    if consent == Consent::UnconfirmedStaff
        && let Some(limit) =
            charge(db, &mail.limits, &mail.staff_allowances(key, &pair))?.filter(|it| *it != COUNTED_TODAY)
    {
        return Ok(Err(used_up(limit)));
    }
    Ok(charge(db, &mail.limits, &mail.allowances(key, &pair, consent, audience))?.map(used_up).map_or(Ok(consent), Err))
}

pub fn add_own_within(db: &Connection, mail: &OwnMail, max_bytes: u64) -> Sql<bool> {
    let held: Option<i64> = db.value("SELECT sum(length(raw)) FROM outbound WHERE key IS NULL", [])?;
    if held.unwrap_or(0).unsigned_abs() >= max_bytes {
        return Ok(false);
    }
    add_own(db, mail).map(|()| true)
}

pub fn add_own(db: &Connection, mail: &OwnMail) -> Sql<()> {
    run(db, "INSERT INTO outbound (queued_at, raw) VALUES (?, ?)", (db::now(), &mail.raw))?;
    add_deliveries(db, db.last_insert_rowid(), [&mail.recipient])
}

fn add_deliveries<'a>(db: &Connection, mail: i64, recipients: impl IntoIterator<Item = &'a Address>) -> Sql<()> {
    for (domain, recipients) in by_domain(recipients) {
        let sql = "INSERT INTO deliveries (mail, domain, recipients, due_at, account)
                   VALUES (?1, ?2, ?3, ?4, coalesce((SELECT account FROM outbound JOIN keys USING (key) WHERE id = ?1), ''))";
        run(db, sql, (mail, domain, json!(recipients), db::now()))?;
    }
    Ok(())
}

pub fn lease(db: &Connection, mut slots: DeliverySlots) -> Sql<Leased> {
    let mut leased = Vec::new();
    while slots.is_left() {
        let sql = "WITH busy AS (SELECT value FROM json_each(?))
                   SELECT id, due_at, account FROM deliveries
                   WHERE due_at IS NOT NULL AND account || ' ' || domain NOT IN busy AND domain NOT IN busy
                     AND account || ' ' NOT IN busy
                   ORDER BY due_at LIMIT 1";
        let (id, account) = match db.rows(sql, [json!(slots.full())], |row| <(i64, i64, String)>::try_from(row))?.pop()
        {
            Some((id, due_at, account)) if due_at <= db::now() => (id, account),
            next => return Ok((leased, next.map(|(_, due_at, _)| due_at))),
        };
        run(db, "UPDATE deliveries SET attempts = attempts + 1, due_at = NULL WHERE id = ?", [id])?;
        let delivery = delivery(db, id)?;
        slots.take(&account, &delivery.domain, delivery.raw.len());
        leased.push((delivery, account));
    }
    Ok((leased, None))
}

fn delivery(db: &Connection, id: i64) -> Sql<Delivery> {
    let sql = "SELECT attempts, domain, recipients, queued_at, raw, mail_from, key, version, submission,
                      dropped OR EXISTS (SELECT 1 FROM blocks WHERE target IN (key, network, domain))
               FROM deliveries JOIN outbound ON outbound.id = mail LEFT JOIN keys USING (key) WHERE deliveries.id = ?";
    db.prepare_cached(sql)?.query_row([id], |row| {
        let origin = match maybe_address(row, 5)? {
            Some(mail_from) => {
                Some(Origin { key: parsed(row, 6)?, version: version(row, 7)?, id: row.get(8)?, mail_from })
            }
            None => None,
        };
        Ok(Delivery {
            id,
            attempts: row.get(0)?,
            origin,
            domain: row.get(1)?,
            recipients: from_json(row, 2)?,
            queued_at: row.get(3)?,
            raw: row.get(4)?,
            stopped: row.get(9)?,
        })
    })
}

pub fn settle(db: &Connection, settlement: &Settlement) -> Sql<()> {
    let sql = "SELECT mail FROM deliveries WHERE id = ? AND attempts = ? AND due_at IS NULL";
    let Some(mail) = db.value::<i64>(sql, (settlement.delivery, settlement.attempts))? else { return Ok(()) };
    if let Some(origin) = &settlement.origin {
        for outcome in &settlement.finished {
            let receipt = digest(&[&origin.key.to_string(), &origin.id, outcome.recipient.folded()]);
            match outcome.status {
                Status::Sent => run(db, "UPDATE receipts SET sent = 1, day = ? WHERE digest = ?", (today(), receipt))?,
                // Nothing was delivered, so delete the receipt to let the gateway's owner submit the mail again.
                _ => run(db, "DELETE FROM receipts WHERE digest = ?", [receipt])?,
            };
        }
    }
    if let Some(report) = &settlement.report {
        spool::add(db, report, None)?;
    }
    if let Some(retry) = &settlement.retry {
        let sql = "UPDATE deliveries SET recipients = ?, due_at = iif(dropped, 0, ?), last_error = ? WHERE id = ?";
        return run(db, sql, (json!(retry.recipients), retry.due_at, &retry.error, settlement.delivery)).map(drop);
    }
    run(db, "DELETE FROM deliveries WHERE id = ?", [settlement.delivery])?;
    run(db, "DELETE FROM outbound WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM deliveries WHERE mail = ?1)", [mail])
        .map(drop)
}

pub fn end_leases(db: &Connection) -> Sql<()> {
    run(db, "UPDATE deliveries SET due_at = ? WHERE due_at IS NULL", [db::now()]).map(drop)
}
