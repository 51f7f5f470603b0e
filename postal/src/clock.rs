//! The time as it is stored: milliseconds since 1970.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::watch;

/// Two threads may read the clock and note it in the other order.
const TOLERATED_MILLIS: i64 = 2000;

static LAST_READ: AtomicI64 = AtomicI64::new(0);
static SET_BACK: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

pub fn now() -> i64 {
    let now = chrono::Utc::now().timestamp_millis();
    if LAST_READ.swap(now, Relaxed) > now + TOLERATED_MILLIS {
        SET_BACK.send_replace(());
    }
    now
}

/// Changes when [`now`] finds that the clock has been set back, which puts off every stored deadline by as much.
/// Timers do not follow the clock, so whoever waits for a deadline still wakes in time to find that out.
pub fn set_back() -> watch::Receiver<()> {
    SET_BACK.subscribe()
}

/// The stored time that lies `delay` ahead.
pub fn after(delay: Duration) -> i64 {
    now().saturating_add(delay.as_millis().try_into().unwrap_or(i64::MAX))
}

/// Between two stored times; zero if `to` is the earlier.
pub fn span(from: i64, to: i64) -> Duration {
    Duration::from_millis(to.saturating_sub(from).try_into().unwrap_or(0))
}
