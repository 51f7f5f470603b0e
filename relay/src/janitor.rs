//! Background tasks: expiring the spool, deleting old rows, and reacting to the operator's orders and to other nodes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use notify::{Event, RecursiveMode, Watcher};
use postal::db::{after, now};

use crate::shared::{Relay, STORE_RETRY, sleep_until};
use crate::store::{Label, News, Result};
use crate::{bounce, operator};

const SWEEP_EVERY: Duration = Duration::from_secs(3600);
const CHECK_DOMAINS_EVERY: Duration = Duration::from_secs(600);

pub async fn run(relay: Arc<Relay>) {
    let mut sweep_at = 0;
    loop {
        if sweep_at <= now() {
            sweep_at = after(SWEEP_EVERY);
            if let Err(error) = relay.admin.sweep().await.and(relay.store.sweep().await.map_err(Into::into)) {
                tracing::warn!(%error, "cannot tidy the store");
            }
        }
        let expire_at = expire(&relay).await.unwrap_or_else(|error| {
            tracing::error!(%error, "cannot expire the spool");
            now() + STORE_RETRY
        });
        tokio::select! {
            () = relay.stop.cancelled() => return,
            () = relay.expired.notified() => {}
            () = sleep_until(Some(expire_at.min(sweep_at))) => {}
        }
    }
}

/// Polls DNS for newly published domain proofs and DKIM keys.
pub async fn watch_domains(relay: Arc<Relay>) {
    let watch = async {
        loop {
            if let Err(error) = relay.admin.check_awaited().await {
                tracing::warn!(%error, "cannot check the domains");
            }
            tokio::time::sleep(CHECK_DOMAINS_EVERY).await;
        }
    };
    relay.stop.run_until_cancelled(watch).await;
}

/// Drops expired letters, and returns the time of the next check.
async fn expire(relay: &Relay) -> Result<i64> {
    // No letter that arrives from now on expires before this.
    let horizon = after(relay.config.spool.expiry);
    let (expired, next) = relay.store.expired().await?;
    try_join_all(expired.iter().map(|label| give_up(relay, label))).await?;
    Ok(next.map_or(horizon, |next| next.min(horizon)))
}

async fn give_up(relay: &Relay, label: &Label) -> Result<()> {
    let is_gone = relay.store.mailbox(&label.key.to_string()).await?.is_none();
    bounce::give_up(relay, label, if is_gone { bounce::GONE } else { bounce::EXPIRED }).await
}

/// Wakes the queue and notifies the sessions after each of the operator's orders, so that affected sockets close. The
/// store itself enforces an order as soon as the order is committed.
pub fn watch_orders(relay: &Arc<Relay>) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let (path, relay, watched) = (operator::wake_file(&relay.workspace), relay.clone(), relay.clone());
    std::fs::write(&path, "\n")?;
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        if !event.is_ok_and(|event| event.kind.is_access()) {
            watched.ordered.notify_one();
        }
    })?;
    watcher.watch(&path, RecursiveMode::NonRecursive)?;
    Ok(async move {
        let _watcher = watcher;
        while relay.stop.run_until_cancelled(relay.ordered.notified()).await.is_some() {
            relay.queued.notify_one();
            relay.expired.notify_one();
            match relay.store.blocks().await {
                Ok(blocks) => drop(relay.orders.send_replace(Arc::new(blocks.into_iter().map(|b| b.target).collect()))),
                Err(error) => {
                    tracing::error!(%error, "cannot read the blocks");
                    relay.ordered.notify_one();
                    sleep_until(Some(now() + STORE_RETRY)).await;
                }
            }
        }
    })
}

pub async fn follow_cluster(relay: Arc<Relay>) {
    let hear = |news| match news {
        News::Letter(key) => relay.sessions.wake(key),
        News::DeliveryDue => relay.queued.notify_one(),
        // Treat this like an operator's order, which makes every socket and the queue check their state again.
        News::Anything => relay.ordered.notify_one(),
    };
    if let Some(cluster) = relay.store.cluster() {
        cluster.follow(&hear).await;
    }
}

/// Retries all waiting mail when the clock is set back. Otherwise the mail would be delayed by the size of the jump.
pub async fn follow_clock(relay: Arc<Relay>) {
    let mut set_back = postal::clock::set_back();
    while relay.stop.run_until_cancelled(set_back.changed()).await.is_some() {
        tracing::warn!("the clock was set back; all that waits for a retry is tried now");
        if let Err(error) = relay.store.hasten().await {
            tracing::error!(%error, "cannot reschedule");
            set_back.mark_changed();
            sleep_until(Some(now() + STORE_RETRY)).await;
        }
        relay.queued.notify_one();
        relay.orders.send_modify(|_| {});
    }
}
