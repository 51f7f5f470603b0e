//! Delivers the parcels in the outbox, and retries until each recipient has succeeded or failed permanently.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use postal::retry::Failure;
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::envelope::Contact;
use crate::gateway::{Gateway, Notice};
use crate::outgoing::verbatim;
use crate::store::{Attempt, Progress, Purpose, insist};

/// This limit applies to each channel separately.
const CONCURRENT_DELIVERIES: usize = 16;
const DRAIN_TIME: Duration = Duration::from_secs(5);
const PAUSE_AFTER_STORE_ERROR: Duration = Duration::from_secs(1);

/// Delivers a parcel over its channel.
pub trait Carrier: Send + Sync + 'static {
    /// Makes one delivery attempt. A recipient that is missing from the result is retried later.
    fn carry(&self, attempt: &Attempt) -> impl Future<Output = Vec<(Contact, Progress)>> + Send;
}

pub async fn run(gateway: Arc<Gateway>, carrier: Arc<impl Carrier>, stop: CancellationToken) {
    let (mut tasks, mut woken) = (JoinSet::new(), gateway.woken.subscribe());
    let mut under_way = Vec::<(AbortHandle, String)>::new();
    loop {
        // One more round runs after the stop, to send the replies that the last runs committed.
        let stopping = stop.is_cancelled();
        while tasks.try_join_next().is_some() {}
        under_way.retain(|(task, _)| !task.is_finished());
        let channels = under_way.iter().map(|(_, channel)| channel.clone()).collect();
        let (attempts, next_due) =
            gateway.hub.claim_parcels_beside(CONCURRENT_DELIVERIES, channels).await.unwrap_or_else(|error| {
                tracing::error!(%error, "cannot claim deliveries");
                (Vec::new(), Some(PAUSE_AFTER_STORE_ERROR))
            });
        for attempt in attempts {
            let (span, channel) =
                (tracing::info_span!("message", id = attempt.parcel.id), attempt.parcel.sender.channel().into());
            under_way.push((tasks.spawn(deliver(gateway.clone(), carrier.clone(), attempt).instrument(span)), channel));
        }
        if stopping {
            let _ = tokio::time::timeout(DRAIN_TIME, tasks.join_all()).await;
            return;
        }
        tokio::select! {
            () = stop.cancelled() => {}
            () = gateway.hub.new_parcels.notified() => {}
            _ = woken.changed() => {}
            () = tokio::time::sleep(next_due.unwrap_or_default()), if next_due.is_some() => {}
            Some(_) = tasks.join_next() => {}
        }
    }
}

async fn deliver(gateway: Arc<Gateway>, carrier: Arc<impl Carrier>, attempt: Attempt) {
    let parcel = &attempt.parcel;
    let mut results = std::panic::AssertUnwindSafe(carrier.carry(&attempt)).catch_unwind().await.unwrap_or_default();
    for recipient in &parcel.recipients {
        match results.iter().find(|(contact, _)| contact == recipient) {
            Some((_, Progress::Failed(failure))) => {
                tracing::warn!(%failure, permanent = failure.is_permanent(), "not delivered")
            }
            Some((_, progress)) => tracing::info!(?progress, "delivered"),
            None => {
                results.push((recipient.clone(), Progress::Failed(Failure::temporary("the attempt was cut short"))))
            }
        }
    }
    let failed = insist(|| gateway.hub.settle_parcel(&parcel.id, results.clone(), gateway.config.retry)).await;
    // A failed notice causes no further notice, because that would fail too.
    for delivery in failed.iter().filter(|_| parcel.purpose != Purpose::Notice) {
        let detail = delivery.detail.as_deref().unwrap_or_default();
        insist(|| gateway.notify(undelivered(&parcel.persona, &parcel.id, &delivery.recipient, detail))).await;
    }
}

pub fn undelivered(persona: &str, parcel: &str, recipient: &Contact, detail: &str) -> Notice {
    Notice {
        topic: format!("undelivered {persona}"),
        quiet: Duration::from_secs(3600),
        persona: Some(persona.into()),
        subject: "A reply could not be delivered".into(),
        text: format!(
            "{}\n`protege queue retry {parcel}` sends it again. `protege queue list` shows any others.",
            verbatim(&format!("To: {}\nWhy: {detail}", recipient.label()))
        ),
    }
}
