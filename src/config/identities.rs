//! The `[identities]` table.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Identities {
    /// Whether a proven newcomer who gives a known name is taken to be that person. This is meant for households.
    pub trust_names: bool,
    /// Whether the owner is told of newcomers.
    pub announce: bool,
    /// The least time between two notices of newcomers.
    #[serde(deserialize_with = "period")]
    pub digest: Duration,
    /// The time between two scans for conflicts.
    #[serde(deserialize_with = "period")]
    pub heartbeat: Duration,
    #[serde(deserialize_with = "period")]
    pub code_lifetime: Duration,
    /// A provisional link that is older than this becomes a conflict.
    #[serde(deserialize_with = "period")]
    pub stale_after: Duration,
}

impl Default for Identities {
    fn default() -> Self {
        Self {
            trust_names: false,
            announce: true,
            digest: Duration::from_hours(1),
            heartbeat: Duration::from_hours(6),
            code_lifetime: Duration::from_mins(30),
            stale_after: Duration::from_hours(7 * 24),
        }
    }
}

fn period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let period: Duration = humantime_serde::deserialize(deserializer)?;
    let is_sane = !period.is_zero() && period <= Duration::from_hours(366 * 24);
    is_sane.then_some(period).ok_or_else(|| D::Error::custom("it must be more than zero and at most a year"))
}
