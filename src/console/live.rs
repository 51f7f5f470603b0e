//! Tells open pages that something has changed. The event says no more; the script asks for its page again.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::get;
use futures_util::{Stream, StreamExt, stream};

use super::access::Visit;

/// However busy the gateway is, a page is rendered again no more often.
const PACE: Duration = Duration::from_millis(500);

pub fn routes() -> Router {
    Router::new().route("/events", get(events))
}

async fn events(Visit { gateway, .. }: Visit) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let sources = (gateway.hub.changes(), gateway.woken.subscribe());
    let changes = stream::unfold(sources, async |(mut store, mut files)| {
        tokio::time::sleep(PACE).await;
        tokio::select! { changed = store.changed() => changed, changed = files.changed() => changed }.ok()?;
        Some(((), (store, files)))
    });
    // The first is for what happened before the page was listening.
    let events = stream::once(async {}).chain(changes).map(|()| Ok(Event::default().data("changed")));
    Sse::new(events).keep_alive(KeepAlive::default())
}
