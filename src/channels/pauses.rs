//! How long to wait before connecting again.

use std::time::Duration;

use postal::retry::Backoff;

const LONGEST_FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Exponential backoff with jitter, so that a service's clients do not all reconnect at once.
pub struct Pauses {
    first: Duration,
    failures: u32,
}

impl Pauses {
    pub fn new(retry: Backoff) -> Self {
        Self { first: retry.first_delay.min(LONGEST_FIRST_PAUSE), failures: 0 }
    }

    pub fn next(&mut self) -> Duration {
        let doubled = self.first.saturating_mul(2u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        doubled.min(LONGEST_PAUSE).mul_f64(rand::random_range(0.25..=1.0))
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next()).await;
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }

    pub fn make_longest(&mut self) {
        self.failures = u32::MAX;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_differ() {
        let mut pauses = Pauses { first: Duration::from_secs(1), failures: 0 };
        let taken = [1, 2, 4, 8, 16, 30, 30, 30].map(|seconds| (Duration::from_secs(seconds), pauses.next()));
        assert!(taken.iter().all(|(most, pause)| (*most / 4..=*most).contains(pause)), "{taken:?}");
        assert_ne!(taken[6].1, taken[7].1);
    }
}
