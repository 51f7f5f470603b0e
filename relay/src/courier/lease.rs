//! In a cluster, an attempt goes on only while its lease is certain.

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::store::{Cluster, Delivery};

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(500);

/// `None` if another node has taken the delivery. `leased_at` is no later than the start of the lease.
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
        // The clock is read before every step, so a process that was frozen does not send first and ask afterwards.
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
