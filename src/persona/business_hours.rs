//! The `businessHours` key of `persona.json`.

use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, TimeDelta, Utc, Weekday};
use serde::Deserialize;

use crate::zone::Zone;

/// Only this many days are counted. No reminder or search for free times needs more.
const DAYS_COUNTED: usize = 90;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BusinessHours {
    days: Vec<Weekday>,
    from: NaiveTime,
    /// The closing time. If it is at or before `from`, it falls on the next day.
    to: NaiveTime,
    timezone: Zone,
}

impl BusinessHours {
    /// Returns the default hours: Monday to Friday, from nine to five.
    pub fn usual(timezone: Zone) -> Self {
        let [from, to] = [9, 17].map(|hour| NaiveTime::MIN + TimeDelta::hours(hour));
        Self { days: vec![Weekday::Mon, Weekday::Tue, Weekday::Wed, Weekday::Thu, Weekday::Fri], from, to, timezone }
    }

    pub fn zone(&self) -> Zone {
        self.timezone
    }

    pub fn between(&self, start: DateTime<Utc>, end: DateTime<Utc>) -> Duration {
        self.spans(start, end).into_iter().filter_map(|(from, to)| (to - from).to_std().ok()).sum()
    }

    pub fn include(&self, time: DateTime<Utc>) -> bool {
        !self.spans(time, time + TimeDelta::seconds(1)).is_empty()
    }

    /// Returns the business hours between `start` and `end` as intervals, earliest first.
    pub fn spans(&self, start: DateTime<Utc>, end: DateTime<Utc>) -> Vec<(DateTime<Utc>, DateTime<Utc>)> {
        let [first, last] = [start - TimeDelta::days(1), end].map(|time| self.timezone.wall_time(time).date());
        let days =
            std::iter::successors(Some(last), NaiveDate::pred_opt).take(DAYS_COUNTED).take_while(|day| *day >= first);
        let open = |day: NaiveDate| {
            let closing = if self.to > self.from { day } else { day.succ_opt()? }.and_time(self.to);
            let [from, to] = [day.and_time(self.from), closing].map(|wall| self.timezone.first_reaches(wall));
            Some((from?.max(start), to?.min(end))).filter(|(from, to)| from < to)
        };
        let mut spans: Vec<_> = days.filter(|day| self.days.contains(&day.weekday())).filter_map(open).collect();
        spans.reverse();
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nights_and_weekends_do_not_count() {
        let hours = r#"{"days": ["Mon", "friday"], "from": "09:00", "to": "17:00", "timezone": "Europe/Oslo"}"#;
        let hours: BusinessHours = serde_json::from_str(hours).unwrap();
        let [friday, monday] = ["2027-01-08T15:00:00Z", "2027-01-11T10:00:00Z"].map(|time| time.parse().unwrap());
        assert_eq!(hours.between(friday, monday), Duration::from_hours(3));
    }
}
