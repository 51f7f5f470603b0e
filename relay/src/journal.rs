//! Buffers mail events, and writes them to the trail a few times a second. A `250` reply does not wait for the write,
//! so a crash can lose the latest events.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::abuse;
use crate::shared::Relay;
use crate::store::engine::run;
use crate::store::trail::{self, Event, Step};

const GATHER: Duration = Duration::from_millis(200);
/// The maximum number of buffered events. Further events are dropped, which can happen while the store is down.
const MOST_WAITING: usize = 100_000;
const MOST_AT_ONCE: usize = 2048;

#[derive(Default)]
pub struct Journal {
    waiting: Mutex<Vec<Event>>,
    noted: Notify,
    writing: tokio::sync::Mutex<()>,
}

impl Journal {
    pub fn note(&self, event: Event) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < MOST_WAITING {
            waiting.push(event);
        }
        self.noted.notify_one();
    }
}

pub async fn run(relay: Arc<Relay>) {
    while relay.stop.run_until_cancelled(relay.journal.noted.notified()).await.is_some() {
        relay.stop.run_until_cancelled(tokio::time::sleep(GATHER)).await;
        flush(&relay).await;
    }
}

/// Writes the buffered events, then checks whether to pause any account that had a bounce, a complaint or spam.
pub async fn flush(relay: &Arc<Relay>) {
    let Journal { waiting, noted, writing } = &relay.journal;
    let (_turn, mut troubled) = (writing.lock().await, BTreeSet::new());
    let all = std::mem::take(&mut *waiting.lock());
    for events in all.chunks(MOST_AT_ONCE) {
        if let Err(error) = run!(write relay.admin.engine, trail::record(events)) {
            tracing::warn!(%error, "cannot write the trail");
            waiting.lock().extend_from_slice(events);
            noted.notify_one();
            continue;
        }
        let trouble = events.iter().filter(|event| matches!(event.step, Step::Bounced | Step::Complaint | Step::Spam));
        troubled.extend(trouble.map(|event| event.account.as_str()));
    }
    for account in troubled {
        if let Err(error) = abuse::judge(relay, account).await {
            tracing::error!(account, %error, "cannot judge an account");
        }
    }
}
