//! The time as it is stored: milliseconds since 1970.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::watch;

/// A step back this small is ignored, because two threads may store their clock readings out of order.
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

/// Returns a receiver that is notified when [`now`] finds that the clock was set back, which delays every stored
/// deadline. Timers are monotonic, so a task that waits for a deadline still wakes on time and detects the change.
pub fn set_back() -> watch::Receiver<()> {
    SET_BACK.subscribe()
}

/// Returns the timestamp that is `delay` from now.
pub fn after(delay: Duration) -> i64 {
    now().saturating_add(delay.as_millis().try_into().unwrap_or(i64::MAX))
}

/// Returns the time between two timestamps, or zero if `to` is before `from`.
pub fn span(from: i64, to: i64) -> Duration {
    Duration::from_millis(to.saturating_sub(from).try_into().unwrap_or(0))
}
