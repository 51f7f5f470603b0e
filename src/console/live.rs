//! Server-sent events that tell open pages to refresh. An event carries no data; the script fetches its page again.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::response::sse::{Event, Sse};
use axum::routing::get;
use futures_util::{Stream, StreamExt, stream};

use super::access::Visit;
use crate::operations::outages;

/// The shortest interval between two refreshes of a page, however busy the gateway is.
const PACE: Duration = Duration::from_millis(500);
/// The interval of keep-alive events. A page that misses several reports that the gateway is unreachable.
const HEARTBEAT: Duration = Duration::from_secs(4);

pub fn routes() -> Router {
    Router::new().route("/events", get(events))
}

async fn events(visit: Visit) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let sources = (visit.gateway.hub.changes(), visit.gateway.woken.subscribe(), visit, Vec::new());
    let changes = stream::unfold(sources, async |(mut store, mut files, visit, mut troubles)| {
        tokio::time::sleep(PACE).await;
        let has_changed = tokio::select! {
            changed = store.changed() => changed.ok().map(|()| true)?,
            changed = files.changed() => changed.ok().map(|()| true)?,
            // Also check for outages, because a model that starts to hang causes no change in the store.
            () = tokio::time::sleep(HEARTBEAT) => {
                let now = outages::all(&visit.gateway).await.unwrap_or_default();
                std::mem::replace(&mut troubles, now) != troubles
            }
        };
        let news = if has_changed { "changed" } else { "alive" };
        visit.is_still_valid().await.then_some((news, (store, files, visit, troubles)))
    });
    // Start with a refresh, in case something changed between rendering the page and opening this stream.
    Sse::new(stream::once(async { "changed" }).chain(changes).map(|news| Ok(Event::default().data(news))))
}
