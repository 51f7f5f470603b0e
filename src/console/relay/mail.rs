//! The outgoing queue by destination, and tracing a mail through the relay.

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use maud::{Markup, html};
use relay::admin::{Destination, Event, MailPath, Step};
use serde::Deserialize;

use super::{Result, Visit, accounts, table};
use crate::console::parts::{Tone, and_more, badge, empty, given, heading, time};

const DESTINATIONS_SHOWN: usize = 100;

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    q: String,
}

pub fn routes() -> Router {
    Router::new().route("/console/queue", get(queue)).route("/console/mail", get(search))
}

async fn queue(visit: Visit) -> Result<Markup> {
    let all = visit.admin.destinations().await?;
    let content = html! {
        (heading("Queue", "Mail on its way out, by the domain that it goes to.", html! {}))
        @if all.is_empty() { div.card { (empty("The queue is empty", "Mail is listed here until the next server has taken it.")) } }
        @for Destination { domain, waiting, deliveries, .. } in all.iter().take(DESTINATIONS_SHOWN) {
            h2 { (domain) " " (badge(Tone::Warn, format!("{waiting} waiting"))) }
            (table(&["#ID", "From", "Queued", "#Tries", "Next try", "Why it waits"], html! {
                @for row in deliveries {
                    tr {
                        td.number { (row.id) }
                        th scope="row" { (row.from.as_ref().map_or("The relay", |from| from.as_str())) }
                        td { (time(row.queued_at)) }
                        td.number { (row.attempts) }
                        td { @if let Some(at) = row.next_attempt { (time(at)) } @else { (badge(Tone::Plain, "Under way")) } }
                        td.long { (row.last_error.as_deref().unwrap_or_default()) }
                    }
                }
            }))
            @if *waiting > deliveries.len() { (and_more(waiting - deliveries.len(), "wait behind these.")) }
        }
        @if all.len() > DESTINATIONS_SHOWN { (and_more(all.len() - DESTINATIONS_SHOWN, "destinations have less mail waiting.")) }
    };
    Ok(visit.page("Queue", "Queue", content))
}

pub fn in_words(Event { step, own, domain, .. }: &Event) -> String {
    let other = if domain.is_empty() { "an unknown sender".into() } else { format!("somebody at {domain}") };
    match step {
        Step::Received => format!("Received for {own} from {other}."),
        Step::Dropped => format!("Given up before the gateway of {own} took it."),
        Step::Queued => format!("Queued from {own} to {other}."),
        Step::Cold => format!("Queued from {own} to {other}, who had not written."),
        Step::Spam => format!("Refused as spam, from {own} to {other}."),
        Step::Deferred => format!("Put off for {domain}."),
        Step::Sent => format!("Taken by the next server for {domain}."),
        Step::Bounced => format!("Bounced for {domain}."),
        Step::Complaint => "Reported as spam by a reader.".into(),
        _ => format!("Given up for {domain}."),
    }
}

async fn search(visit: Visit, Query(Search { q }): Query<Search>) -> Result<Markup> {
    let paths = if given(q.trim()).is_some() { Some(visit.admin.trace(&q).await?) } else { None };
    let label = "A Message-ID, an address, or the id in the relay's 250";
    let content = html! {
        (heading("Find a mail", "What has happened to the mail of the last week. Subjects and texts are not kept.", html! {}))
        form.filters role="search" { input type="search" name="q" value=(q) placeholder=(label) aria-label=(label); button { "Search" } }
        @if paths.as_ref().is_some_and(Vec::is_empty) { div.card { (empty("Nothing was found", "Give the whole address or id. Mail that was refused at the door is only in its sender's log.")) } }
        @for MailPath { mail, steps, waits_for_gateway, .. } in paths.iter().flatten() {
            h2 { code { (mail) } @if *waits_for_gateway { " " (badge(Tone::Warn, "Waits for its gateway")) } }
            (table(&["When", "Account", "Step"], html! {
                @for event in steps {
                    tr {
                        td { (time(event.at)) }
                        th scope="row" { a href=(accounts::path_of(&event.account)) { (event.account) } }
                        td.long { (in_words(event)) div.muted { (event.detail) } }
                    }
                }
            }))
        }
    };
    Ok(visit.page("Find a mail", "Find a mail", content))
}
