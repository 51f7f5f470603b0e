//! Tells open pages that something has changed. The event says no more; the script asks for its page again.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::response::sse::{Event, Sse};
use axum::routing::get;
use futures_util::{Stream, StreamExt, stream};

use super::access::Visit;
use crate::operations::outages;

/// However busy the gateway is, a page is rendered again no more often.
const PACE: Duration = Duration::from_millis(500);
/// A page that hears nothing for several of these says that it has lost the gateway.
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
            // A model that begins to hang changes nothing in the store.
            () = tokio::time::sleep(HEARTBEAT) => {
                let now = outages::all(&visit.gateway).await.unwrap_or_default();
                std::mem::replace(&mut troubles, now) != troubles
            }
        };
        let news = if has_changed { "changed" } else { "alive" };
        visit.is_still_valid().await.then_some((news, (store, files, visit, troubles)))
    });
    // The first is for what happened before the page was listening.
    Sse::new(stream::once(async { "changed" }).chain(changes).map(|news| Ok(Event::default().data(news))))
}
