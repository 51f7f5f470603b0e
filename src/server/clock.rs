//! Makes waiting work due at once when the system clock is set back, which would otherwise delay it by that much.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::gateway::Gateway;
use crate::store::insist;

pub async fn follow(gateway: Arc<Gateway>, stop: CancellationToken) {
    let mut set_back = postal::clock::set_back();
    let work = async {
        while set_back.changed().await.is_ok() {
            tracing::warn!("the clock was set back; all that waits for a retry is tried now");
            insist(|| gateway.hub.hasten_all()).await;
            gateway.woken.send_replace(());
            gateway.hub.new_syntheses.notify_one();
        }
    };
    stop.run_until_cancelled(work).await;
}
