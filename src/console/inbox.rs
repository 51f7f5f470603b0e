//! Threads across personas and channels.

use std::collections::HashSet;

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::Result;
use super::frame::Section;
use super::parts::*;
use crate::contact::{API, DISCORD, EMAIL, LOCAL, SCHEDULE, TELEGRAM};
use crate::gateway::Gateway;
use crate::identity;
use crate::operations::threads::{self, Listed};
use crate::store::{Direction, Shelf, ThreadFilter};

pub const CHANNELS: [(&str, &str); 6] = [
    (EMAIL, "Email"),
    (TELEGRAM, "Telegram"),
    (DISCORD, "Discord"),
    (API, "API"),
    (LOCAL, "Terminal"),
    (SCHEDULE, "Schedule"),
];

const STATES: [(&str, &str); 5] = [
    ("", "Conversations"),
    ("drafted", "With a draft"),
    ("handed", "Taken over"),
    ("machines", "Bulk and machines"),
    ("spam", "Spam"),
];

const FORMS_SHOWN: usize = 3;
const FORM_ADVICE: &str =
    "Add it to `senders.forwarders` in `protege.toml`, so that each of them is known and remembered.";

pub fn routes() -> Router {
    Router::new().route("/", get(page))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    q: String,
    persona: String,
    channel: String,
    state: String,
    cursor: Option<String>,
}

async fn page(visit: Visit, Query(Filter { q, persona, channel, state, cursor }): Query<Filter>) -> Result<Markup> {
    let (gateway, hub) = (&*visit.gateway, &visit.gateway.hub);
    let (handed, drafted) = tokio::try_join!(hub.handed_threads(), hub.threads_with_drafts())?;
    let ids = match state.as_str() {
        "handed" => Some(handed.iter().cloned().collect()),
        "drafted" => Some(drafted.iter().cloned().collect()),
        _ => None,
    };
    let shelf = match state.as_str() {
        "spam" => Some(Shelf::Spam),
        "machines" => Some(Shelf::Machines),
        // Whoever searches wants the mail wherever it is.
        _ => given(&q).is_none().then_some(Shelf::Conversations),
    };
    let filter = ThreadFilter {
        channel: given(&channel).map(Into::into),
        query: given(&q).map(Into::into),
        ids,
        ..ThreadFilter::default()
    };
    let histories = threads::current_histories(gateway, given(&persona)).await?;
    let forms = identity::undeclared_forms(gateway).await?;
    let found = threads::list_shelf(gateway, &histories, filter, shelf, cursor.as_deref(), PAGE).await?;
    let mut is_search_cut = false;
    for persona in histories.iter().filter(|_| found.next.is_none() && given(&q).is_some()) {
        is_search_cut |= gateway.histories.of(persona).await?.is_search_cut(&q).await?;
    }
    let (personas, queue) = (gateway.personas.all(), hub.queue_counts().await?);
    let chosen = [("q", &*q), ("persona", &persona), ("channel", &channel), ("state", &state)];
    let content = html! {
        (heading("Inbox", "Every conversation, on every channel.", html! {}))
        @for form in forms.iter().take(FORMS_SHOWN) {
            p.notice { span { (identity::describe_form(form)) ". " (with_code(FORM_ADVICE)) } }
        }
        (and_more(forms.len().saturating_sub(FORMS_SHOWN), "such forms are listed by the doctor command."))
        form.filters role="search" action="/" {
            input type="search" name="q" value=(q) placeholder="Search a name, an address or words" aria-label="Search";
            select name="persona" aria-label="Persona" {
                option value="" { "All personas" }
                (options(&persona, personas.iter().map(|persona| (persona.id(), persona.profile.name()))))
            }
            select name="channel" aria-label="Channel" {
                option value="" { "All channels" } (options(&channel, CHANNELS))
            }
            select name="state" aria-label="State" {
                (options(&state, STATES))
            }
        }
        div.card.rows #threads data-live {
            @if queue.to_answer > 0 {
                a.more href="/queue" { (counted(queue.to_answer, "message is", "messages are")) " waiting for an answer" }
            }
            @for listed in &found.items { (row(gateway, listed, marks(listed, &handed, &drafted))) }
            @if found.items.is_empty() && chosen.iter().any(|(_, value)| !value.is_empty()) {
                (empty("Nothing matches", "A search finds part of a name or an address, and whole words of one message."))
            } @else if found.items.is_empty() {
                @let address = personas.first().map_or("ADDRESS", |persona| persona.sender().as_str());
                (empty(
                    "No conversations yet",
                    &format!("Write to {address}, or run `protege send {address} Hello`. It appears here at once."),
                ))
            }
            @if is_search_cut {
                p.more { "Only the latest 2,000 messages with these words were searched. Add a word to find older ones." }
            }
            (older("/", &chosen, found.next.as_deref()))
        }
    };
    visit.page_with(queue, Section::Inbox, "Inbox", content).await
}

fn marks(Listed { thread, .. }: &Listed, handed: &HashSet<String>, drafted: &HashSet<String>) -> Markup {
    html! {
        @if handed.contains(&thread.id) { (badge(Tone::Warn, "Taken over")) }
        @if drafted.contains(&thread.id) { (badge(Tone::Warn, "Draft")) }
    }
}

pub fn channel_name(channel: &str) -> &str {
    CHANNELS.iter().find(|(key, _)| *key == channel).map_or(channel, |(_, name)| name)
}

pub fn row(gateway: &Gateway, Listed { persona, thread, latest }: &Listed, marks: Markup) -> Markup {
    let (name, address) = (gateway.personas.name_of(persona), thread.participants.first().map(|first| first.label()));
    let who = latest.as_ref().and_then(|latest| latest.correspondent.as_deref()).or(address).unwrap_or("Nobody");
    html! {
        a.row href=(thread_path(persona, &thread.id)) {
            (avatar(who))
            div.grow {
                div.line {
                    b.cut title=[address] dir="auto" { (who) }
                    @if thread.message_count > 1 { span.muted title="Messages" { (thread.message_count) } }
                    (marks)
                    span.muted.cut.end.wide-only { (name) " · " (channel_name(&thread.channel)) }
                    span.muted.when { (time(thread.updated_at)) }
                }
                div.cut {
                    @if !thread.subject.is_empty() { bdi { (thread.subject) } " " }
                    @if let Some(latest) = latest {
                        span.muted {
                            @if !thread.subject.is_empty() { "— " }
                            @if latest.direction == Direction::Outbound { (name) ": " }
                            bdi { (latest.text) }
                        }
                    }
                }
            }
        }
    }
}
