//! Tells the owner about new senders and identity conflicts, batched into one mail for each topic.

use std::time::Duration;

use crate::gateway::{Gateway, Notice};
use crate::outgoing::verbatim;
use crate::store;
use crate::store::identities::{Basis, Conflict, ConflictKind, Newcomer, News};

const LISTED: u32 = 50;
const NEWCOMERS: &str = "newcomers";

/// Announces new senders, at most once in each digest interval. Returns the time until the next notice may be sent.
pub async fn newcomers(gateway: &Gateway) -> store::Result<Option<Duration>> {
    let (hub, digest) = (&gateway.hub, gateway.config.identities.digest);
    if !gateway.config.identities.announce {
        return Ok(None);
    }
    if let Some(left) = hub.since_notice(NEWCOMERS).await?.and_then(|since| digest.checked_sub(since)) {
        return Ok(Some(left));
    }
    let news = hub.newcomers(LISTED).await?;
    if news.total == 0 {
        return Ok(None);
    }
    let subject = if news.total == 1 { "A new sender".into() } else { format!("{} new senders", news.total) };
    let advice = "`protege identity set-role ID ROLE` says who someone is. `protege identity confirm ADDRESS` accepts \
                  a claim, which gives that address the person's role and memories; with `--reject` it refuses it.";
    gateway.notify(notice(NEWCOMERS, subject, &news, describe_newcomer, advice)).await?;
    hub.newcomers_told(news.through).await?;
    Ok(Some(digest))
}

pub async fn conflicts(gateway: &Gateway) -> store::Result<()> {
    let news = gateway.hub.new_conflicts(LISTED).await?;
    if news.total == 0 {
        return Ok(());
    }
    let line = |conflict: &Conflict| format!("#{} {}", conflict.id, describe_conflict(conflict));
    let advice = "`protege identity merge PRIMARY SECONDARY` makes two identities one; anyone can type a name, so make \
                  sure first. `protege memory forget ID` removes a wrong fact, and \
                  `protege identity conflicts --dismiss NUMBER` says that all is well.";
    let subject = format!("Identity conflicts to review: {}", news.total);
    gateway.notify(notice("conflicts", subject, &news, line, advice)).await?;
    gateway.hub.conflicts_told(news.through).await
}

fn notice<T>(topic: &str, subject: String, news: &News<T>, line: impl Fn(&T) -> String, advice: &str) -> Notice {
    let mut lines: Vec<_> = news.items.iter().map(line).collect();
    lines.extend((news.total > LISTED).then(|| format!("and {} more", news.total - LISTED)));
    let text = format!("{}\n{advice}", verbatim(&lines.join("\n")));
    Notice { topic: topic.into(), quiet: Duration::ZERO, persona: None, subject, text }
}

fn describe_newcomer(Newcomer { contact, basis, identity, claims }: &Newcomer) -> String {
    let label = identity.label();
    match (claims, basis) {
        (Some(claimed), _) => {
            format!("{contact} claims to be {}; until confirmed it is {}", claimed.label(), identity.id)
        }
        (None, Basis::Name) => format!("{contact} was linked to {label} by name"),
        (None, Basis::Code) => format!("{contact} was linked to {label} by a one-time code"),
        (None, Basis::Unproven) => format!("{contact} is {label}, unproven"),
        _ => format!("{contact} is {label}"),
    }
}

/// Describes a conflict in one line. Facts appear by id only, so that their text cannot survive in a notice after they
/// are deleted.
pub fn describe_conflict(Conflict { kind, identity, other, facts, .. }: &Conflict) -> String {
    let what = match kind {
        ConflictKind::StaleLink => "have an unconfirmed link",
        ConflictKind::AddressVariant => "have variants of one address",
        ConflictKind::SameName => "have the same name",
        ConflictKind::SimilarName => "have similar names",
        ConflictKind::ContradictingFacts => "disagree",
    };
    let who = |identity: &store::identities::Identity| match identity.channels.first() {
        Some(binding) => format!("{} at {}", identity.label(), binding.contact),
        None => identity.label(),
    };
    let facts: Vec<_> = facts.iter().map(|fact| fact.id.to_string()).collect();
    match other {
        Some(other) => format!("{} and {} {what}", who(identity), who(other)),
        None => format!("facts {} of {} {what}", facts.join(" and "), who(identity)),
    }
}
