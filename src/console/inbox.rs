//! Threads across personas and channels.

use std::collections::HashSet;

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use clap::ValueEnum;
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::Result;
use super::frame::Section;
use super::parts::*;
use crate::gateway::Gateway;
use crate::operations::desk::{DeskThread, View};
use crate::operations::threads::{self, Listed};
use crate::store::{DeskFilter, Direction, Shelf, Status, Teammate, ThreadFilter};
use crate::team::{self, Need, Scope};
use crate::{identity, operations};

const VIEWS: [(&str, &str); 5] =
    [("", "All"), ("mine", "Mine"), ("unassigned", "Unassigned"), ("open", "Needs a person"), ("drafted", "Drafts")];

const STATES: [(&str, &str); 7] = [
    ("", "Conversations"),
    ("waiting", "Waiting for the customer"),
    ("snoozed", "Snoozed"),
    ("resolved", "Resolved"),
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
    view: String,
    cursor: Option<String>,
}

async fn page(
    visit: Visit,
    Query(Filter { q, persona, channel, state, view, cursor }): Query<Filter>,
) -> Result<Markup> {
    let (gateway, hub) = (&*visit.gateway, &visit.gateway.hub);
    let (handed, drafted) = tokio::try_join!(hub.handed_threads(), hub.threads_with_pending_drafts())?;
    let ids = match state.as_str() {
        "handed" => Some(handed.iter().cloned().collect()),
        _ => None,
    };
    let (member, view) = (&visit.member, if state == "drafted" { "drafted".into() } else { view });
    let mut desk = in_view(&view, member);
    desk.statuses =
        Status::from_str(&state, true).ok().filter(|it| *it != Status::Spam).map_or(desk.statuses, |it| vec![it]);
    let mut counts = Vec::new();
    for (name, _) in VIEWS {
        counts.push(if name.is_empty() { 0 } else { hub.desk_count(in_view(name, member)).await? });
    }
    let shelf = match state.as_str() {
        "spam" => Some(Shelf::Spam),
        "machines" => Some(Shelf::Machines),
        // A search or a desk filter covers every shelf. Otherwise only conversations are listed.
        _ => (given(&q).is_none() && desk.is_empty()).then_some(Shelf::Conversations),
    };
    let filter = ThreadFilter {
        channel: given(&channel).map(Into::into),
        query: given(&q).map(Into::into),
        ids,
        ..ThreadFilter::default()
    };
    let mut histories = threads::current_histories(gateway, given(&persona)).await?;
    histories.retain(|persona| member.may(Need::See, persona));
    let forms = if member.is_admin() { identity::undeclared_forms(gateway).await? } else { Vec::new() };
    let found =
        operations::desk::list(gateway, &histories, View { threads: filter, shelf, desk }, cursor.as_deref(), PAGE)
            .await?;
    let mut is_search_cut = false;
    for persona in histories.iter().filter(|_| found.next.is_none() && given(&q).is_some()) {
        is_search_cut |= gateway.histories.of(persona).await?.is_search_cut(&q).await?;
    }
    let (mut personas, queue, team) = (gateway.personas.all(), hub.queue_counts().await?, team::all(gateway).await?);
    personas.retain(|persona| member.may(Need::See, persona.id()));
    let may_work = member.permit(Need::Work, Scope::Theirs).is_ok();
    let chosen = [("q", &*q), ("persona", &persona), ("channel", &channel), ("state", &state), ("view", &view)];
    let content = html! {
        (heading("Inbox", "Every conversation, on every channel.", html! { @if may_work { a.button href="/compose" { "New mail" } } }))
        @for form in forms.iter().take(FORMS_SHOWN) {
            p.notice { span { (identity::describe_form(form)) ". " (with_code(FORM_ADVICE)) } }
        }
        (and_more(forms.len().saturating_sub(FORMS_SHOWN), "such forms are listed by the doctor command."))
        nav.tabs.views #views aria-label="Views" data-live {
            @for ((name, label), count) in VIEWS.into_iter().zip(counts) {
                a href=(link("/", &[("view", name), ("persona", &persona)])) aria-current=[(name == view).then_some("true")] {
                    (label) @if count > 0 { " " b { (count) } }
                }
            }
        }
        form.filters role="search" action="/" {
            @if !view.is_empty() { input type="hidden" name="view" value=(view); }
            input type="search" name="q" value=(q) placeholder="Search a name, an address or words" aria-label="Search";
            select name="persona" aria-label="Persona" {
                option value="" { "All personas" }
                (options(&persona, personas.iter().map(|persona| (persona.id(), persona.profile.name()))))
            }
            select name="channel" aria-label="Channel" {
                option value="" { "All channels" } (options(&channel, super::parts::channels()))
            }
            select name="state" aria-label="State" {
                (options(&state, STATES))
            }
        }
        @if may_work {
            form.line.bulk #bulk method="post" action="/threads/change" {
                span.muted.small.grow { "Ticked threads:" }
                button name="do" value="mine" data-shortcut="a" { "Assign to me" }
                button name="do" value="resolved" data-shortcut="e" { "Resolve" }
            }
        }
        div.card.rows #threads data-live {
            @if queue.to_answer > 0 && member.personas.is_empty() {
                a.more href="/queue" { (counted(queue.to_answer, "message is", "messages are")) " waiting for an answer" }
            }
            @for DeskThread { listed, desk } in &found.items {
                div.pick {
                    @if may_work {
                        input type="checkbox" form="bulk" name="thread" id={ "pick-" (listed.thread.id) } value={ (listed.persona) "/" (listed.thread.id) }
                            aria-label={ "Tick " (subject(&listed.thread.subject)) };
                    }
                    (row(gateway, listed, html! { (marks(listed, &handed, &drafted)) (super::desk::marks(desk, &team)) }))
                }
            }
            @if found.items.is_empty() && !view.is_empty() && given(&q).is_none() {
                (empty("Nothing here", "Threads appear in this view as soon as they belong in it."))
            } @else if found.items.is_empty() && chosen.iter().any(|(_, value)| !value.is_empty()) {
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

fn in_view(view: &str, member: &Teammate) -> DeskFilter {
    let (statuses, assignee) = match view {
        "mine" => (vec![Status::Open, Status::Waiting], Some(member.address.clone())),
        "unassigned" => (vec![Status::Open], Some(String::new())),
        "open" => (vec![Status::Open], None),
        _ => (Vec::new(), None),
    };
    DeskFilter { statuses, assignee, label: None, has_draft: view == "drafted", personas: member.personas.clone() }
}

fn marks(Listed { thread, .. }: &Listed, handed: &HashSet<String>, drafted: &HashSet<String>) -> Markup {
    html! {
        @if handed.contains(&thread.id) { (badge(Tone::Warn, "Taken over")) }
        @if drafted.contains(&thread.id) { (badge(Tone::Warn, "Draft")) }
    }
}

pub fn row(gateway: &Gateway, Listed { persona, thread, latest }: &Listed, marks: Markup) -> Markup {
    let (name, address) = (gateway.personas.name_of(persona), thread.participants.first().map(|first| first.label()));
    let who = latest.as_ref().and_then(|latest| latest.correspondent.as_deref()).or(address).unwrap_or("Nobody");
    html! {
        a.row href=(thread_path(persona, &thread.id)) {
            (avatar(who))
            div.grow {
                div.line.head {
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
