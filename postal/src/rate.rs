//! A per-key rate limit in bounded memory.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MAX_KEYS: usize = 50_000;

/// A token bucket for each key. A bucket is stored as the time at which it will be full again.
pub struct Limiter<K> {
    period: Duration,
    /// The time to refill one token, or `None` if the limit is zero.
    step: Option<Duration>,
    full_at: Mutex<HashMap<K, Instant>>,
}

impl<K: Hash + Eq> Limiter<K> {
    /// Creates a limiter that allows each key a burst of `count` events, and refills `count` tokens per `period`.
    pub fn new(count: u32, period: Duration) -> Self {
        Self { period, step: period.checked_div(count), full_at: Mutex::default() }
    }

    /// Counts one event and returns true, or returns false if the key is over its limit.
    pub fn allow(&self, key: K) -> bool {
        self.allow_at(key, Instant::now())
    }

    fn allow_at(&self, key: K, now: Instant) -> bool {
        let Some(step) = self.step else { return false };
        let mut keys = self.full_at.lock();
        if keys.len() == keys.capacity() {
            keys.retain(|_, full_at| *full_at > now);
            // Leave room for the map to double, so that these sweeps stay rare.
            let kept = keys.len();
            keys.reserve(kept);
        }
        if keys.len() >= MAX_KEYS {
            // Evict the half with the lowest usage, so that a flood of new keys cannot reset a heavy user's limit.
            let mut moments: Vec<Instant> = keys.values().copied().collect();
            let median = *moments.select_nth_unstable(MAX_KEYS / 2).1;
            keys.retain(|_, full_at| *full_at > median);
        }
        let full_at = keys.entry(key).or_insert(now);
        let after = now.max(*full_at) + step;
        let allowed = after - now <= self.period;
        if allowed {
            *full_at = after;
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_burst_is_allowed_and_returns_evenly() {
        let (limiter, start) = (Limiter::new(6, MINUTE), Instant::now());
        let allowed = |key, at| (0..20).filter(|_| limiter.allow_at(key, at)).count();
        assert_eq!((allowed("a", start), allowed("b", start)), (6, 6));
        assert_eq!(allowed("a", start + MINUTE / 2), 3);
        assert_eq!(allowed("a", start + MINUTE * 60), 6);
        assert!(!Limiter::new(0, MINUTE).allow("a"));
    }

    #[test]
    fn a_flood_of_keys_is_bounded_and_frees_no_heavy_user() {
        let (limiter, now) = (Limiter::new(2, MINUTE), Instant::now());
        assert!(limiter.allow_at(0, now) && limiter.allow_at(0, now));
        assert!((1..MAX_KEYS * 3).all(|key| limiter.allow_at(key, now)));
        assert!(limiter.full_at.lock().len() <= MAX_KEYS);
        assert!(!limiter.allow_at(0, now));
    }
}
