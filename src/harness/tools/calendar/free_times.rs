//! The `free_times` tool, which lists free slots. Only admins also see the events that fill the busy times.

use chrono::{DurationRound, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{GROUP, busy_times};
use crate::calendar::{Busy, Span};
use crate::harness::conversation::defuse;
use crate::harness::tools::{Builtin, Done, Error, Invocation, times};
use crate::persona::BusinessHours;

pub const NAME: &str = "free_times";
const USUAL_DAYS: u32 = 7;
const MOST_DAYS: u32 = 31;
const FURTHEST: TimeDelta = TimeDelta::days(366);
const SHORTEST_SLOT: TimeDelta = TimeDelta::minutes(15);

pub const TOOL: Builtin = Builtin {
    group: GROUP,
    offered: |_, persona| persona.additions().calendar.is_some(),
    ..Builtin::new::<Arguments>(NAME, "See when the person whom you work for is free, within working hours.", |call| {
        Box::pin(run(call))
    })
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A date such as 2030-01-31. By default, today.
    from: Option<String>,
    /// How many days to look at; 7 unless given, and at most 31.
    days: Option<u32>,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Arguments { from, days }, run, now) = (call.arguments()?, call.run, Utc::now());
    let (zone, is_in_private) = (run.persona.zone(), run.is_in_private().await? && run.outsiders_errand().is_none());
    // The errand is looked up again, because it may have been started in this run.
    let is_lent = run.find_errand().await?.is_some_and(|errand| errand.tools.iter().any(|tool| tool == NAME));
    if !is_lent && (!is_in_private || run.standing().role.is_stranger()) {
        return Err(Error::refused("others are shown free times only within an errand that has this tool."));
    }
    let day = from.map_or(Some(now), |text| times::parse(&text, now, zone)).filter(|day| (*day - now).abs() < FURTHEST);
    let day = day.and_then(|day| zone.first_reaches(zone.wall_time(day.max(now)).date().into()));
    let day = day.ok_or(Error::refused("`from` must be a date such as 2030-01-31, within a year."))?;
    let soonest = now.duration_round_up(SHORTEST_SLOT).unwrap_or(now);
    let window = (day.max(soonest), day + TimeDelta::days(days.unwrap_or(USUAL_DAYS).clamp(1, MOST_DAYS).into()));

    let busy = busy_times(run, window).await?;
    let hours = run.persona.additions().business_hours.clone().unwrap_or_else(|| BusinessHours::usual(zone));
    let in_words = |(start, end): Span| {
        let [start, end] = [start, end].map(|time| zone.wall_time(time));
        format!(
            "{} to {}",
            start.format("%a %F %R"),
            end.format(if start.date() == end.date() { "%R" } else { "%a %F %R" })
        )
    };
    let slots = hours.spans(window.0, window.1).into_iter().flat_map(|open| gaps(open, &busy));
    let slots: String = slots.map(|slot| format!("\n{}", in_words(slot))).collect();
    let text = format!("Free, from {}:{}", zone.in_full(window.0), if slots.is_empty() { " never." } else { &slots });
    if !is_in_private || !run.standing().is_admin() {
        return Ok(Done::text(text));
    }
    let own = run.invitations().await?;
    let line = |Busy { span, uid, title }: &Busy| match own.iter().find(|it| it.uid == *uid) {
        Some(it) => {
            format!("\n{} {:?}, your invitation id={uid}, answers: {:?}", in_words(*span), it.title, it.answers)
        }
        None => format!("\n{} {title:?}", in_words(*span)),
    };
    let done = Done::text(format!("{text}\n\nBusy:{}", defuse(&busy.iter().map(line).collect::<String>()))).private();
    // Titles are foreign text, because anybody can put one into a calendar by sending an invitation.
    Ok(if busy.is_empty() { done } else { done.foreign() })
}

/// Returns the free slots in the span. `busy` must be sorted by start time.
fn gaps((mut start, end): Span, busy: &[Busy]) -> Vec<Span> {
    let mut gaps = Vec::new();
    for (from, to) in busy.iter().map(|event| event.span).chain([(end, end)]) {
        gaps.extend(Some((start, from.min(end))).filter(|gap| gap.1 - gap.0 >= SHORTEST_SLOT));
        start = start.max(to);
    }
    gaps
}
