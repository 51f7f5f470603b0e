//! The outside world on loopback, for tests. Helpers here panic instead of returning errors.

use std::time::{Duration, Instant};

use proptest::test_runner::{Config, RngSeed};

/// Property tests that run the same cases every time.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2525), failure_persistence: None, ..Config::default() }
}

/// The first value that `check` gives. The deadline only ends a test that would hang.
#[track_caller]
pub fn until<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(15));
    }
}
