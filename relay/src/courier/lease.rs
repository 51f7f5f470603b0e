//! In a cluster, a delivery attempt runs only while this node is sure to hold the delivery's lease.

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::store::{Cluster, Delivery};

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(500);

/// Runs `attempt` while renewing the lease. Returns `None` if another node has taken over the delivery. `leased_at`
/// must be no later than the start of the lease.
pub async fn while_held<T>(
    cluster: &dyn Cluster,
    delivery: &Delivery,
    mut leased_at: Instant,
    attempt: impl Future<Output = T>,
) -> Option<T> {
    let (mut attempt, lease) = (pin!(attempt), cluster.lease_time());
    loop {
        let renewal = async {
            sleep_until(leased_at + lease / 3).await;
            loop {
                let asked_at = Instant::now();
                match cluster.renew(delivery.id, delivery.attempts).await {
                    Ok(is_ours) => return is_ours.then_some(asked_at),
                    Err(_) => sleep(ASK_AGAIN_AFTER).await,
                }
            }
        };
        // Check the lease before every poll, so that a process that was frozen cannot send on an expired lease.
        let step = std::future::poll_fn(|context| match leased_at.elapsed() < lease {
            true => attempt.as_mut().poll(context),
            false => Poll::Pending,
        });
        let renewed_at = tokio::select! {
            outcome = step => return Some(outcome),
            renewed_at = renewal => renewed_at?,
        };
        leased_at = renewed_at;
    }
}
