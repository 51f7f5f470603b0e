//! Wall-clock times in a time zone, including those that a change of the clocks skips or repeats.

use anyhow::{Context, Result};
use chrono::{DateTime, FixedOffset, Local, NaiveDateTime, Offset, TimeDelta, Utc};
use chrono_tz::{TZ_VARIANTS, Tz};

/// No zone changes its clocks by more than this, or twice within it.
const DAY: TimeDelta = TimeDelta::days(1);

#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Zone {
    System,
    Named(Tz),
}

impl TryFrom<String> for Zone {
    type Error = anyhow::Error;

    fn try_from(name: String) -> Result<Self> {
        Self::named(name.trim())
    }
}

impl Zone {
    pub fn named(name: &str) -> Result<Self> {
        let zone = TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
        zone.map(Self::Named).with_context(|| format!("{name:?} is not a time zone such as Europe/Berlin or UTC"))
    }

    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::System => None,
            Self::Named(zone) => Some(zone.name()),
        }
    }

    pub fn wall_time(self, instant: DateTime<Utc>) -> NaiveDateTime {
        instant.naive_utc() + self.offset(instant)
    }

    /// Returns the earliest wall-clock time from `instant` on, allowing for clocks that are about to go back.
    pub fn earliest_wall_time_from(self, instant: DateTime<Utc>) -> NaiveDateTime {
        self.wall_time(instant).min(instant.naive_utc() + self.offset(instant + DAY))
    }

    /// Returns the instants at which the clocks show `wall`: none, one or two.
    pub fn instants(self, wall: NaiveDateTime) -> Vec<DateTime<Utc>> {
        let mut instants = [-DAY, DAY].map(|side| wall.and_utc() - self.offset(wall.and_utc() + side)).to_vec();
        instants.retain(|instant| self.wall_time(*instant) == wall);
        instants.dedup();
        instants
    }

    /// Returns the instant at which the clocks first show `wall`, or jump past it.
    pub fn first_reaches(self, wall: NaiveDateTime) -> Option<DateTime<Utc>> {
        (0..=DAY.num_minutes()).find_map(|minutes| self.instants(wall + TimeDelta::minutes(minutes)).first().copied())
    }

    /// Formats `instant` like "tomorrow at 08:00" or "Monday 4 January at 08:00 (Europe/Berlin)".
    pub fn in_words(self, instant: DateTime<Utc>, now: DateTime<Utc>) -> String {
        let wall = self.wall_time(instant);
        let day = match (wall.date() - self.wall_time(now).date()).num_days() {
            0 => "today",
            1 => "tomorrow",
            2..180 => "%A %-d %B",
            _ => "%A %-d %B %Y",
        };
        let zone = self.name().map(|name| format!(" ({name})")).unwrap_or_default();
        format!("{} at {}{zone}", wall.format(day), wall.format("%H:%M"))
    }

    /// Formats `instant` like "Monday, 4 January 2027, 08:00 (Europe/Berlin, UTC+01:00)".
    pub(crate) fn in_full(self, instant: DateTime<Utc>) -> String {
        let name = self.name().map(|name| format!("{name}, ")).unwrap_or_default();
        format!("{} ({name}UTC{})", self.wall_time(instant).format("%A, %-d %B %Y, %H:%M"), self.offset(instant))
    }

    pub(crate) fn offset(self, instant: DateTime<Utc>) -> FixedOffset {
        match self {
            Self::System => *instant.with_timezone(&Local).offset(),
            Self::Named(zone) => instant.with_timezone(&zone).offset().fix(),
        }
    }
}
