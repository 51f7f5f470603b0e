//! Reply budgets. These rate limits end mail loops with bots that set no header, and stop Cc from being used for spam.

use std::time::Duration;

use postal::proof::organisation;
use rusqlite::{Connection, Result, params};

use super::now;
use super::sql::{Sql, after};
use super::threading::{self, Place};
use crate::config::Limits;
use crate::envelope::{Contact, Envelope, Handling, Route, Trust};
use crate::mail::Kind;

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// A domain's budget for copies and a forwarder's budget for replies are this many times one sender's budget.
const SENDERS_PER_DOMAIN: u32 = 10;
const COPIES: &str = "copies";

struct Charge {
    budget: String,
    amount: u32,
    limit: u32,
    window: Duration,
}

/// What decides, besides the envelope, which budgets a reply draws on.
pub struct Payer<'a> {
    pub place: &'a Place,
    pub forwarder: Option<&'a Contact>,
    /// True if the sender wrote for somebody else, as a contact form does.
    pub is_for_another: bool,
    /// True if the sender's own hourly budget does not apply.
    pub exempt: bool,
    pub network: Option<&'a super::Network>,
}

/// Charges every budget that the reply draws on. If one is spent, charges none and marks the envelope as over budget.
pub fn charge(db: &Connection, envelope: &mut Envelope, payer: &Payer, limits: &Limits) -> Result<()> {
    if envelope.message.speaker.trust == Trust::Operator {
        return Ok(());
    }
    // A bot that answers from a new address each time begins a new thread each time, so limit the chain of threads too.
    if threading::depth(db, &payer.place.thread)? >= limits.thread_replies_per_day {
        envelope.handling = Handling::OverBudget(format!("threads that led to {}", payer.place.thread));
        return Ok(());
    }
    db.run("DELETE FROM budget_charges WHERE expires_at <= ?", [now()])?;
    let mut due = charges(envelope, payer, limits);
    let mut spent = first_spent(db, &due)?;
    // Other people can exhaust the budgets for copies. Drop the Cc then, so that the writer still gets an answer.
    if let (Some(budget), Some(Route::Mail(route)), false) = (&spent, &mut envelope.route, payer.is_for_another)
        && budget.starts_with(COPIES)
        && !route.cc.is_empty()
    {
        route.cc.clear();
        due = charges(envelope, payer, limits);
        spent = first_spent(db, &due)?;
    }
    if let Some(budget) = spent {
        envelope.handling = Handling::OverBudget(budget);
        return Ok(());
    }
    due.iter().try_for_each(|charge| add(db, &charge.budget, after(charge.window), charge.amount))
}

fn charges(envelope: &Envelope, payer: &Payer, limits: &Limits) -> Vec<Charge> {
    let speaker = &envelope.message.speaker;
    // Unproven mail and a form's visitors have separate budgets, so that they cannot silence the real person.
    let pool = match () {
        () if speaker.trust < Trust::Proven => " (unproven mail)",
        () if payer.is_for_another => " (sent for others)",
        () => "",
    };
    let hourly = |budget, amount| Charge { budget, amount, limit: limits.replies_per_hour, window: HOUR };
    let shared = |budget, amount| Charge {
        limit: limits.replies_per_hour.saturating_mul(SENDERS_PER_DOMAIN),
        ..hourly(budget, amount)
    };
    let recipients = envelope.reply_recipients();
    let others = recipients.iter().filter(|recipient| **recipient != speaker.contact);
    let mut charges = Vec::new();
    if !payer.exempt {
        charges.push(hourly(format!("mail from {}{pool}", speaker.contact), recipients.len().max(1) as u32));
        // Limit the domain too: its owner can invent any number of senders, and a form's visitor can type any address.
        let domain = speaker.contact.address().rsplit_once('@').and_then(|(_, domain)| organisation(domain));
        if let (Some(domain), amount @ 1..) = (domain, others.clone().count() as u32) {
            charges.push(shared(format!("{COPIES} for {domain}{pool}"), amount));
        }
        let forwarder = payer.forwarder.filter(|_| speaker.trust < Trust::Proven);
        charges.extend(forwarder.map(|forwarder| shared(format!("mail through {forwarder}"), 1)));
    }
    // Replies to unproven mail may go to somebody who never wrote, so they are also limited by source network.
    if let Some(network) = payer.network.filter(|_| speaker.trust == Trust::Unproven && payer.forwarder.is_none()) {
        let (budget, amount) = (format!("unproven mail from {}", network.name), recipients.len() as u32);
        charges.push(Charge { limit: network.replies_per_hour, ..hourly(budget, amount) });
    }
    charges.extend(others.map(|recipient| hourly(format!("{COPIES} to {recipient}{pool}"), 1)));
    // A chat stays one thread forever, so in a chat the thread budget applies only to bots.
    if envelope.message.kind != Kind::Person || !matches!(envelope.route, Some(Route::Chat(_))) {
        let budget = format!("thread {}", payer.place.conversation);
        charges.push(Charge { budget, amount: 1, limit: limits.thread_replies_per_day, window: DAY });
    }
    charges
}

fn first_spent(db: &Connection, charges: &[Charge]) -> Result<Option<String>> {
    for Charge { budget, amount, limit, .. } in charges {
        let used: Option<u32> = db.value("SELECT sum(amount) FROM budget_charges WHERE budget = ?", [budget])?;
        if used.unwrap_or(0) + amount > *limit {
            return Ok(Some(budget.clone()));
        }
    }
    Ok(None)
}

pub fn add(db: &Connection, budget: &str, expires_at: i64, amount: u32) -> Result<()> {
    let sql = "INSERT INTO budget_charges VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET amount = amount + excluded.amount";
    db.run(sql, params![budget, expires_at, amount]).map(drop)
}
