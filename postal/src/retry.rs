//! The retry policy: a failure is temporary or permanent, and temporary failures are retried with back-off.

use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How long a delivery or a model call is retried (RFC 5321 §4.5.4.1).
pub const GIVE_UP_AFTER: Duration = Duration::from_secs(5 * 24 * 3600);
/// The minimum number of attempts before giving up, which takes a few hours. Without it, work would expire at once when
/// the clock jumps ahead or the machine has been off.
const FEWEST_ATTEMPTS: u32 = 10;
const LONGEST_DELAY: Duration = Duration::from_secs(3600);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// A failed attempt. The detail is for logs and the owner, and must never be shown to a correspondent.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("{detail}")]
    Temporary { detail: String, retry_after: Option<Duration> },
    #[error("{detail}")]
    Permanent { detail: String },
}

impl Failure {
    pub fn temporary(detail: impl Display) -> Self {
        Self::Temporary { detail: format!("{detail:#}"), retry_after: None }
    }

    pub fn permanent(detail: impl Display) -> Self {
        Self::Permanent { detail: format!("{detail:#}") }
    }

    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Permanent { .. })
    }
}

/// The `[retry]` table of both configuration files.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Backoff {
    #[serde(with = "humantime_serde")]
    pub first_delay: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { first_delay: Duration::from_secs(30) }
    }
}

impl Backoff {
    /// Returns the delay after the `attempts`-th failure of work that is `age` old, or `None` to give up.
    pub fn next(&self, failure: &Failure, attempts: u32, age: Duration) -> Option<Duration> {
        match failure {
            Failure::Temporary { retry_after, .. } if age < GIVE_UP_AFTER || attempts < FEWEST_ATTEMPTS => {
                Some(self.delay(attempts).max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER)))
            }
            _ => None,
        }
    }

    /// Returns a delay that doubles with each attempt. Jitter takes off up to a fifth, to spread out retries.
    pub fn delay(&self, attempts: u32) -> Duration {
        let doubled = self.first_delay.saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1)));
        doubled.min(LONGEST_DELAY).mul_f64(rand::random_range(0.8..=1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn delays_double_up_to_an_hour() {
        for (attempts, seconds) in [(1, 30), (2, 60), (3, 120), (8, 3600), (u32::MAX, 3600)] {
            let delay = Backoff::default().delay(attempts);
            assert!((SECOND * seconds * 4 / 5..=SECOND * seconds).contains(&delay), "{attempts}: {delay:?}");
        }
    }

    #[test]
    fn retry_after_is_a_floor_and_five_days_the_end() {
        let backoff = Backoff::default();
        let limited = Failure::Temporary { detail: String::new(), retry_after: Some(SECOND * 500) };
        assert_eq!(backoff.next(&limited, 1, SECOND), Some(SECOND * 500));
        assert_eq!(backoff.next(&limited, 1, GIVE_UP_AFTER), Some(SECOND * 500));
        assert_eq!(backoff.next(&limited, FEWEST_ATTEMPTS, GIVE_UP_AFTER), None);
        assert_eq!(backoff.next(&Failure::permanent("no"), 1, SECOND), None);
    }
}
