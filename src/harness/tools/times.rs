//! Parses times in the formats that models write.

use chrono::{DateTime, NaiveDate, NaiveDateTime, TimeDelta, Utc};
use humantime_serde::re::humantime::parse_duration;

use super::Error;
use crate::harness::Context;
use crate::zone::Zone;

const DEFAULT_HOUR: u32 = 9;

/// Parses `text` as a future time at most `days` ahead. `argument` is the name used in the error.
pub fn ahead(run: &Context<'_>, argument: &str, text: &str, days: i64) -> Result<DateTime<Utc>, Error> {
    let (now, zone) = (Utc::now(), run.persona.zone());
    parse(text, now, zone).filter(|time| *time > now && *time <= now + TimeDelta::days(days)).ok_or_else(|| {
        let example = zone.wall_time(now + TimeDelta::days(1)).format("%F %R");
        Error::refused(format!("`{argument}` must be a time such as {example}, within the next {days} days."))
    })
}

pub fn parse(text: &str, now: DateTime<Utc>, zone: Zone) -> Option<DateTime<Utc>> {
    if let Ok(delay) = parse_duration(text.trim().trim_start_matches("in ")) {
        return now.checked_add_signed(TimeDelta::from_std(delay).ok()?);
    }
    let text = text.trim().replacen('T', " ", 1);
    let with_offset = ["%F %T%.f%#z", "%F %R%#z"].iter().find_map(|form| DateTime::parse_from_str(&text, form).ok());
    with_offset.map(|time| time.to_utc()).or_else(|| {
        let wall = ["%F %T%.f", "%F %R"].iter().find_map(|form| NaiveDateTime::parse_from_str(&text, form).ok());
        let wall = wall.or_else(|| text.parse::<NaiveDate>().ok()?.and_hms_opt(DEFAULT_HOUR, 0, 0))?;
        zone.first_reaches(Some(wall).filter(|wall| (wall.and_utc() - now).abs() < TimeDelta::days(36_500))?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_models_write_them() {
        let (now, zone) = ("2030-01-31T06:00:00Z".parse().unwrap(), Zone::named("Europe/Oslo").unwrap());
        for text in ["2h", "in 2 hours", "2030-01-31T08:00:00Z", "2030-01-31T10:00+02:00", "2030-01-31 03:00:00.0-0500"]
        {
            assert_eq!(parse(text, now, zone), Some(now + TimeDelta::hours(2)), "{text}");
        }
        for text in ["2030-02-01", "2030-02-01 09:00", "2030-02-01T09:00:00"] {
            assert_eq!(parse(text, now, zone), "2030-02-01T08:00:00Z".parse().ok());
        }
        for text in ["", "Friday", "2030-02-30", "99999999999999y", "200000000y", "+262142-12-31"] {
            assert_eq!(parse(text, now, zone), None, "{text}");
        }
    }
}
