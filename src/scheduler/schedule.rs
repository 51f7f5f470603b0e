//! Five-field cron with POSIX semantics. The `cron` crate is used only to match wall-clock times, because it numbers
//! weekdays from 1, requires both day fields to match, and skips or doubles a run when the clocks change.

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use cron::TimeUnitSpec;

use crate::zone::Zone;

const WEEKDAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
const FIELDS: [&str; 4] = ["minute (0-59)", "hour (0-23)", "day of the month (1-31)", "month (1-12, jan-dec)"];

#[derive(Clone, PartialEq)]
pub struct Schedule {
    text: String,
    /// A time is due if any of these schedules matches it.
    alternatives: Vec<cron::Schedule>,
}

impl Schedule {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        let fields: Vec<_> = expand_nickname(&text).split(' ').collect();
        let [minute, hour, day, month, weekday] = fields[..] else {
            bail!("{text:?} is not five fields: minute, hour, day of the month, month, day of the week");
        };
        for (position, (field, name)) in fields.iter().zip(FIELDS).enumerate() {
            let mut alone = ["*"; 5];
            alone[position] = field;
            matcher(alone).with_context(|| format!("{field:?} is not a {name}"))?;
        }
        let weekdays =
            weekdays(weekday).with_context(|| format!("{weekday:?} is not a day of the week (0-7, sun-sat)"))?;
        let is_open = |field| ["*", "?"].contains(&field);
        let days: &[_] = match is_open(day) || is_open(weekday) {
            true => &[(day, weekdays.as_str())],
            false => &[(day, "*"), ("*", &weekdays)],
        };
        let matchers = days.iter().filter_map(|(day, weekdays)| matcher([minute, hour, day, month, weekdays]));
        let schedule = Self { alternatives: matchers.collect(), text };
        ensure!(schedule.wall_time_after(NaiveDateTime::default()).is_some(), "{:?} never comes", schedule.text);
        Ok(schedule)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Returns the next due time. When the clocks change, a fixed time is due once: at its first occurrence if it is
    /// repeated, and at the jump if it is skipped. A schedule that covers every hour keeps its interval.
    pub fn next_after(&self, after: DateTime<Utc>, zone: Zone) -> Option<DateTime<Utc>> {
        let every_hour = self.alternatives.iter().all(|schedule| schedule.hours().count() == 24);
        let mut wall = zone.earliest_wall_time_from(after);
        let mut next: Option<DateTime<Utc>> = None;
        loop {
            wall = self.wall_time_after(wall)?;
            let instants =
                if every_hour { zone.instants(wall) } else { zone.first_reaches(wall).into_iter().collect() };
            next = instants.iter().copied().filter(|instant| *instant > after).chain(next).min();
            if instants.first().is_some_and(|first| *first > after) {
                return next;
            }
        }
    }

    fn wall_time_after(&self, wall: NaiveDateTime) -> Option<NaiveDateTime> {
        let minute = chrono::DurationRound::duration_trunc(wall, TimeDelta::minutes(1)).ok()?.and_utc();
        self.alternatives.iter().filter_map(|schedule| Some(schedule.after(&minute).next()?.naive_utc())).min()
    }
}

fn matcher(fields: [&str; 5]) -> Option<cron::Schedule> {
    // The year is given explicitly. Otherwise the crate would read "1jan" as two fields and take the last for a year.
    format!("0 {} *", fields.join(" ")).parse().ok()
}

fn expand_nickname(text: &str) -> &str {
    match text {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        fields => fields,
    }
}

/// Converts a POSIX weekday field to a list in the `cron` crate's numbering.
fn weekdays(field: &str) -> Option<String> {
    let number = |day: &str| {
        let named = || WEEKDAYS.iter().position(|name| day.len() >= 3 && name.starts_with(day));
        day.parse().ok().filter(|number| *number <= 7).or_else(named)
    };
    let mut days = Vec::new();
    for item in field.split(',') {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (first, last) = match range.split_once('-') {
            Some((first, last)) => (number(first)?, number(last)?),
            None if ["*", "?"].contains(&range) => (0, 6),
            None => (number(range)?, if range == item { number(range)? } else { 7 }),
        };
        let last = if last == 0 && first > 0 { 7 } else { last };
        let step = step.parse().ok().filter(|step| *step > 0 && first <= last)?;
        days.extend((first..=last).step_by(step).map(|day| (day % 7 + 1).to_string()));
    }
    Some(days.join(","))
}
