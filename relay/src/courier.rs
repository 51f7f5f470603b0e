//! Processes the outbound queue. Each attempt is committed before it starts, and each result before it is reported.

mod carry;
mod lease;
mod policies;
mod settle;
mod signers;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use postal::db::{after, now};
use tokio::task::JoinSet;
use tokio::time::Instant;

use self::carry::Carrier;
use crate::shared::{Relay, STORE_RETRY, sleep_until};
use crate::store::Room;
use crate::store::delivery_slots::DeliverySlots;

/// One account may use a quarter of the delivery slots, so that a flood from one account cannot starve the others.
const SHARES: usize = 4;
const MAX_DELIVERIES: usize = 600;
const MAX_BYTES: usize = 200 << 20;
/// Once the queue has been idle this long, the store's log is scrubbed so that it holds no trace of delivered mail.
const SCRUB_AFTER: Duration = Duration::from_secs(1);

pub struct Courier {
    relay: Arc<Relay>,
    carrier: Arc<Carrier>,
    attempts: JoinSet<()>,
    /// The account, the domain and the size of each attempt.
    under_way: HashMap<tokio::task::Id, (String, String, usize)>,
}

impl Courier {
    pub fn new(relay: &Arc<Relay>) -> anyhow::Result<Self> {
        let carrier = Arc::new(Carrier::new(relay)?);
        Ok(Self { relay: relay.clone(), carrier, attempts: JoinSet::new(), under_way: HashMap::new() })
    }

    pub async fn run(mut self) {
        let mut scrub_at = None;
        while !self.relay.stop.is_cancelled() {
            let due_at = self.start_due().await;
            tokio::select! {
                () = self.relay.stop.cancelled() => {}
                () = self.relay.queued.notified() => {}
                () = sleep_until(due_at) => {}
                () = sleep_until(scrub_at) => {
                    scrub_at = self.relay.store.scrub().await.is_err().then(|| now() + STORE_RETRY);
                }
                Some(first) = self.attempts.join_next_with_id() => {
                    for ended in std::iter::once(first).chain(std::iter::from_fn(|| self.attempts.try_join_next_with_id())) {
                        self.under_way.remove(&ended.map_or_else(|panic| panic.id(), |(id, ())| id));
                    }
                    scrub_at = Some(after(SCRUB_AFTER));
                }
            }
        }
        while self.attempts.join_next().await.is_some() {}
    }

    /// Starts the deliveries that are due, and returns when the next delivery is due.
    async fn start_due(&mut self) -> Option<i64> {
        let per_domain = self.carrier.places_per_domain() * SHARES;
        let mut slots = DeliverySlots::shared(
            Room { deliveries: MAX_DELIVERIES, bytes: MAX_BYTES, per_domain, busy: HashMap::new() },
            SHARES,
        );
        self.under_way.values().for_each(|(account, domain, bytes)| slots.take(account, domain, *bytes));
        let leased_at = Instant::now();
        let (deliveries, due_at) = self.relay.admin.engine.lease(slots).await.unwrap_or_else(|error| {
            tracing::error!(%error, "cannot read the queue");
            (Vec::new(), Some(now() + STORE_RETRY))
        });
        for (delivery, account) in deliveries {
            let (relay, carrier) = (self.relay.clone(), self.carrier.clone());
            let load = (account.clone(), delivery.domain.clone(), delivery.raw.len());
            let attempt = self.attempts.spawn(async move {
                let delivery = Arc::new(delivery);
                let attempt = carrier.carry(&relay, &delivery, &account);
                let outcomes = match relay.store.cluster() {
                    Some(cluster) => lease::while_held(cluster, &delivery, leased_at, attempt).await,
                    None => Some(attempt.await),
                };
                match outcomes {
                    Some(outcomes) => settle::record(&relay, &delivery, &account, outcomes).await,
                    None => tracing::warn!(id = delivery.id, "another node has taken over a delivery"),
                }
            });
            self.under_way.insert(attempt.id(), load);
        }
        due_at
    }
}
