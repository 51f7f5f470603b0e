//! The `businessHours` key of `persona.json`.

use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveTime, Utc, Weekday};
use chrono_tz::Tz;
use serde::Deserialize;

/// No reminder waits for more business time than these days hold.
const DAYS_COUNTED: usize = 90;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BusinessHours {
    days: Vec<Weekday>,
    from: NaiveTime,
    /// At or before `from`, it is on the next day.
    to: NaiveTime,
    timezone: Tz,
}

impl BusinessHours {
    pub fn between(&self, start: DateTime<Utc>, end: DateTime<Utc>) -> Duration {
        let [start, end] = [start, end].map(|time| time.with_timezone(&self.timezone).naive_local());
        let days = std::iter::successors(Some(end.date()), chrono::NaiveDate::pred_opt)
            .take(DAYS_COUNTED)
            .filter(|day| self.days.contains(&day.weekday()));
        let open = |day: chrono::NaiveDate| {
            let closing = if self.to > self.from { day } else { day.succ_opt()? }.and_time(self.to);
            (closing.min(end) - day.and_time(self.from).max(start)).to_std().ok()
        };
        days.filter_map(open).sum()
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
