//! The background task that syncs identities with the files, looks for conflicts and notifies the owner.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use super::{duplicates, finish_erasures, mirror_files, notices};
use crate::gateway::Gateway;
use crate::store;

const PAUSE_AFTER_STORE_ERROR: Duration = Duration::from_secs(30);

pub async fn keep_up(gateway: Arc<Gateway>, stop: CancellationToken) {
    if let Err(error) = finish_erasures(&gateway).await {
        tracing::error!(error = format!("{error:#}"), "cannot finish an erasure");
    }
    let mut woken = gateway.woken.subscribe();
    let mut heartbeat = tokio::time::interval(gateway.config.identities.heartbeat);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let digest_due = notices::newcomers(&gateway).await.unwrap_or_else(|error| {
            tracing::error!(%error, "cannot tell the owner of newcomers");
            Some(PAUSE_AFTER_STORE_ERROR)
        });
        let result = tokio::select! {
            () = stop.cancelled() => return,
            // While a digest is pending, further new senders wait for it.
            () = gateway.hub.new_people.notified(), if digest_due.is_none() => Ok(()),
            () = tokio::time::sleep(digest_due.unwrap_or_default()), if digest_due.is_some() => Ok(()),
            _ = woken.changed() => mirror_files(&gateway).await,
            _ = heartbeat.tick() => beat(&gateway).await,
        };
        if let Err(error) = result {
            tracing::error!(%error, "cannot keep the identities up");
        }
    }
}

async fn beat(gateway: &Gateway) -> store::Result<()> {
    find_conflicts(gateway).await?;
    notices::conflicts(gateway).await
}

pub async fn find_conflicts(gateway: &Gateway) -> store::Result<()> {
    let census = gateway.hub.census(gateway.config.identities.stale_after).await?;
    let found = tokio::task::spawn_blocking(move || duplicates::find(&census)).await;
    gateway.hub.record_conflicts(found.unwrap_or_default()).await
}
