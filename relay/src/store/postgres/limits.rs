//! Blocks and daily allowances.

use anyhow::Result;
use postal::address::Address;

use super::pool::Db;
use crate::config::Limits;
use crate::store::rules::{Allowance, COUNTED_TODAY, Consent, digest, pair, today};
use crate::store::{Audience, Submission, Visitor};

pub async fn is_blocked(db: &Db, targets: &[String]) -> Result<bool> {
    Ok(db.value("SELECT EXISTS (SELECT FROM blocks WHERE target = ANY($1))", &[&targets]).await? == Some(true))
}

/// Counts one use against each daily limit. If a limit is used up, returns the first such name and counts nothing.
pub async fn charge(db: &Db, limits: &Limits, allowances: &[Allowance<'_>]) -> Result<Option<&'static str>> {
    let names: Vec<String> = allowances.iter().map(|(limit, whose, _)| format!("{limit} {whose}")).collect();
    // Increment before checking. That locks the counters, so two nodes cannot both take the last unit.
    let add = "INSERT INTO counters SELECT $1, unnest($2::text[]), $3
               ON CONFLICT (day, name) DO UPDATE SET count = counters.count + $3 RETURNING name, count";
    let day = today();
    let counted = db.rows(add, &[&day, &names, &1i64]).await?;
    for ((limit, _, most), name) in allowances.iter().zip(&names).filter(|_| limits.enabled) {
        if counted.iter().any(|row| row.get::<_, &str>(0) == name && row.get::<_, i64>(1) > i64::from(*most)) {
            db.rows(add, &[&day, &names, &-1i64]).await?;
            return Ok(Some(limit));
        }
    }
    Ok(None)
}

/// Counts one recipient against the daily limits, or returns the name of the limit that is used up.
pub async fn charge_recipient(
    db: &Db,
    mail: &Submission,
    audience: &Audience,
    recipient: &Address,
    has_written: bool,
) -> Result<Option<&'static str>> {
    let key = mail.key.to_string();
    let (pair, consent) = (pair(&digest(&[&key, recipient.folded()])), audience.consent(recipient, has_written));
    if has_written && audience.is_staff {
        // Refresh the entry, so that staff need to write only once to stay confirmed.
        add_correspondent(db, &key, recipient).await?;
    }
    if consent == Consent::UnconfirmedStaff {
        let used_up = charge(db, &mail.limits, &mail.staff_allowances(&key, &pair)).await?;
        if used_up.is_some_and(|limit| limit != COUNTED_TODAY) {
            return Ok(used_up);
        }
    }
    charge(db, &mail.limits, &mail.allowances(&key, &pair, consent, audience)).await
}

pub async fn introduce(db: Db, visitor: &Visitor) -> Result<()> {
    let key = visitor.key.to_string();
    match charge(&db, &visitor.limits, &visitor.allowances(&key)).await? {
        Some(_) => Ok(()),
        None => add_correspondent(&db, &key, &visitor.address).await,
    }
}

async fn add_correspondent(db: &Db, key: &str, address: &Address) -> Result<()> {
    let sql = "INSERT INTO correspondents VALUES ($1, $2)
               ON CONFLICT (digest) DO UPDATE SET day = $2 WHERE correspondents.day < $2";
    db.run(sql, &[&digest(&[key, address.folded()]), &today()]).await.map(drop)
}
