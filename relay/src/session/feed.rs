//! Feeds one socket from the spool. A letter leaves the spool only when it is acknowledged.

use std::sync::Arc;

use postal::db::{after, now};
use postal::frame::link::Writer;
use postal::key::PublicKey;
use postal::retry::Failure;

use crate::outlet::Outlet;
use crate::shared::{Relay, STORE_RETRY, sleep_until};
use crate::store::{Label, Result};
use crate::{bounce, letters};

/// A gateway's answer to a letter.
pub enum Answer {
    Taken,
    Later,
    Never,
}

pub async fn run(outlet: Arc<Outlet>, relay: Arc<Relay>, writer: Writer) {
    loop {
        match outlet.next_turn() {
            Ok(key) if relay.sessions.receiver(key).is_none_or(|receiver| receiver.id != outlet.id) => {}
            Ok(key) => {
                if let Err(error) = send_waiting(&outlet, &relay, &writer, key).await {
                    tracing::error!(%error, "cannot read the spool");
                    outlet.wake_at(key, now() + STORE_RETRY);
                }
            }
            Err(at) => tokio::select! {
                () = outlet.changed() => {}
                () = sleep_until(at) => {}
            },
        }
    }
}

async fn send_waiting(outlet: &Arc<Outlet>, relay: &Arc<Relay>, writer: &Writer, key: PublicKey) -> Result<()> {
    let (count, bytes) = outlet.room();
    let waiting = relay.store.waiting(key, outlet.in_flight(), count, bytes).await?;
    if let Some(keeper) = outlet.keeper.get() {
        keeper.keep_letters(relay, &waiting.letters).await.map_err(Failure::temporary)?;
    }
    for letter in waiting.letters {
        let (label, bytes) = (letter.label.clone(), letter.sealed.len());
        let (id, stream) = (label.id.to_string(), letters::stream(relay, letter, outlet.version).await?);
        outlet.sent(label, bytes);
        match stream {
            Some(stream) => writer.stream(outlet.version, stream).await,
            None => answer(outlet, relay, &id, Answer::Later),
        }
    }
    if let Some(at) = waiting.more_at {
        outlet.wake_at(key, at);
    }
    Ok(())
}

/// Acknowledges all letters up to and including `id`, as a peer may answer only its latest ping (RFC 6455 §5.5.3).
pub fn read_up_to(outlet: &Arc<Outlet>, relay: &Arc<Relay>, id: &str) {
    let sent: Vec<String> = outlet.in_flight().iter().map(i64::to_string).collect();
    let read = sent.iter().position(|sent| sent == id).map_or(0, |last| last + 1);
    sent.iter().take(read).for_each(|id| answer(outlet, relay, id, Answer::Taken));
}

pub fn answer(outlet: &Arc<Outlet>, relay: &Arc<Relay>, id: &str, answer: Answer) {
    let Some(label) = id.parse().ok().and_then(|id| outlet.answered(id)) else { return };
    let (outlet, relay) = (outlet.clone(), relay.clone());
    relay.tasks.clone().spawn(async move {
        let again_at = record(&relay, &label, answer).await.unwrap_or_else(|error| {
            tracing::error!(%error, "cannot update the spool");
            Some(now() + STORE_RETRY)
        });
        outlet.recorded(label.id);
        if let Some(at) = again_at {
            outlet.wake_at(label.key, at);
        }
    });
}

/// Stores the gateway's answer. Returns the time of the retry, if the letter is to be sent again.
async fn record(relay: &Arc<Relay>, label: &Label, answer: Answer) -> Result<Option<i64>> {
    match answer {
        Answer::Taken => {
            relay.store.remove(label.id, None).await?;
            relay.metrics.letters_taken.add(1);
        }
        Answer::Never => bounce::give_up(relay, label, bounce::REFUSED).await?,
        Answer::Later => {
            let again_at = after(relay.config.retry.delay(label.attempts + 1));
            relay.store.postpone(label.id, again_at).await?;
            return Ok(Some(again_at));
        }
    }
    Ok(None)
}
