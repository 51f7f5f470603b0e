//! Indexes new mail after a delay, so that indexing slows down neither the reply nor a later search.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::gateway::Gateway;

const DELAY: Duration = Duration::from_secs(30);

pub async fn keep_mail_indexed(gateway: Arc<Gateway>, stop: CancellationToken) {
    let mut changes = gateway.hub.changes();
    let work = async {
        while changes.changed().await.is_ok() {
            tokio::time::sleep(DELAY).await;
            changes.mark_unchanged();
            for history in gateway.histories.in_use().await {
                if let Err(error) = history.index_all().await {
                    tracing::warn!(%error, "cannot index mail; the next search tries again");
                }
            }
        }
    };
    stop.run_until_cancelled(work).await;
}
