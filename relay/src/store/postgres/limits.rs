//! Blocks and daily allowances.

use anyhow::Result;

use super::pool::Db;
use crate::config::Limits;
use crate::store::rules::{Allowance, today};

pub async fn is_blocked(db: &Db, targets: &[String]) -> Result<bool> {
    Ok(db.value("SELECT EXISTS (SELECT FROM blocks WHERE target = ANY($1))", &[&targets]).await? == Some(true))
}

/// Takes one from each of today's allowances, or names the first that is used up and takes nothing.
pub async fn charge(db: &Db, limits: &Limits, allowances: &[Allowance<'_>]) -> Result<Option<&'static str>> {
    let names: Vec<String> = allowances.iter().map(|(limit, whose, _)| format!("{limit} {whose}")).collect();
    // Adding first locks the counters, so two nodes cannot both take the last one.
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
