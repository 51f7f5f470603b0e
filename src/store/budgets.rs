//! Reply budgets, which end a loop with a bot that sets no header and keep Cc from being a way to send spam.

use std::time::Duration;

use postal::proof::organisation;
use rusqlite::{Connection, Result, params};

use super::now;
use super::sql::{Sql, after};
use crate::config::Limits;
use crate::envelope::{Envelope, Route, Trust};
use crate::mail::Kind;

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// A domain may cause as many copies to others as this many senders.
const SENDERS_PER_DOMAIN: u32 = 10;

struct Charge {
    budget: String,
    amount: u32,
    limit: u32,
    window: Duration,
}

/// Charges every budget that the reply draws on, or none, and then names the one that is spent.
pub fn charge(
    db: &Connection,
    envelope: &Envelope,
    thread: &str,
    exempt: bool,
    limits: &Limits,
) -> Result<Option<String>> {
    let speaker = &envelope.message.speaker;
    if speaker.trust == Trust::Operator {
        return Ok(None);
    }
    // Forgeries draw on budgets of their own, so that they cannot silence the real person.
    let pool = if speaker.trust >= Trust::Proven { "" } else { " (unproven mail)" };
    let hourly = |budget, amount| Charge { budget, amount, limit: limits.replies_per_hour, window: HOUR };
    let recipients = envelope.reply_recipients();
    let mut charges = Vec::new();
    if !exempt {
        charges.push(hourly(format!("mail from {}{pool}", speaker.contact), recipients.len().max(1) as u32));
    }
    let others = recipients.iter().filter(|recipient| **recipient != speaker.contact);
    // Whoever has a domain can invent any number of senders in it.
    let domain = speaker.contact.address().rsplit_once('@').and_then(|(_, domain)| organisation(domain));
    if let (Some(domain), amount @ 1.., false) = (domain, others.clone().count() as u32, exempt) {
        let limit = limits.replies_per_hour.saturating_mul(SENDERS_PER_DOMAIN);
        charges.push(Charge { budget: format!("copies for {domain}{pool}"), amount, limit, window: HOUR });
    }
    charges.extend(others.map(|recipient| hourly(format!("copies to {recipient}{pool}"), 1)));
    // A chat is one thread for good, so there this budget is for bots alone.
    if envelope.message.kind != Kind::Person || !matches!(envelope.route, Some(Route::Chat(_))) {
        charges.push(Charge {
            budget: format!("thread {thread}"),
            amount: 1,
            limit: limits.thread_replies_per_day,
            window: DAY,
        });
    }

    db.run("DELETE FROM budget_charges WHERE expires_at <= ?", [now()])?;
    for charge in &charges {
        let used: Option<u32> =
            db.value("SELECT sum(amount) FROM budget_charges WHERE budget = ?", [&charge.budget])?;
        if used.unwrap_or(0) + charge.amount > charge.limit {
            return Ok(Some(charge.budget.clone()));
        }
    }
    for charge in &charges {
        add(db, &charge.budget, after(charge.window), charge.amount)?;
    }
    Ok(None)
}

pub fn add(db: &Connection, budget: &str, expires_at: i64, amount: u32) -> Result<()> {
    let sql = "INSERT INTO budget_charges VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET amount = amount + excluded.amount";
    db.run(sql, params![budget, expires_at, amount]).map(drop)
}
