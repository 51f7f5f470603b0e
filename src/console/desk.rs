//! The team's data on a thread: its status, assignee, priority, labels, notes and audit trail.

use anyhow::Context;
use axum::extract::Path;
use axum::routing::post;
use axum::{Form, Router};
use chrono::{DateTime, TimeDelta, Utc};
use clap::ValueEnum;
use maud::{Markup, html};

use super::access::Visit;
use super::answers::{Done, Result};
use super::parts::*;
use super::place::{Place, find};
use crate::operations::desk::{self, Change};
use crate::store::{AuditEntry, DeskState, Priority, Status, TeamNote, Teammate};
use crate::team::presence;

const PRIORITIES: [(&str, &str); 4] =
    [("low", "Low priority"), ("normal", "Normal priority"), ("high", "High priority"), ("urgent", "Urgent")];
const SNOOZES: [(&str, &str); 4] = [("", "Snooze…"), ("3", "For 3 hours"), ("24", "For a day"), ("168", "For a week")];

type Fields = Form<Vec<(String, String)>>;

pub fn routes() -> Router {
    Router::new()
        .route("/threads/change", post(change_several))
        .route("/threads/{persona}/{thread}/change", post(change))
        .route("/threads/{persona}/{thread}/note", post(note))
        .route("/threads/{persona}/{thread}/presence", post(report_presence))
}

pub fn name_of<'a>(team: &'a [Teammate], address: &'a str) -> &'a str {
    team.iter().find(|member| member.address == address).map_or(address, |member| &member.name)
}

/// Renders the status, priority, assignee and label badges for a row of the thread list.
pub fn marks(DeskState { status, assignee, priority, labels, .. }: &DeskState, team: &[Teammate]) -> Markup {
    html! {
        @if *status != Status::Waiting { (status_badge(*status)) }
        @if matches!(priority, Priority::High | Priority::Urgent) { (badge(Tone::Bad, format!("{priority:?}"))) }
        @if let Some(assignee) = assignee { span.wide-only { (badge(Tone::Plain, name_of(team, assignee))) } }
        @for label in labels.iter().take(2) { span.wide-only.muted.small { "#" (label) } }
    }
}

fn status_badge(status: Status) -> Markup {
    match status {
        Status::Open => badge(Tone::Warn, "Needs a person"),
        Status::Waiting => badge(Tone::Plain, "Waiting for the customer"),
        Status::Resolved => badge(Tone::Good, "Resolved"),
        other => badge(Tone::Plain, format!("{other:?}")),
    }
}

/// Renders a thread's toolbar, which is read-only unless `may_work`. `able` lists the members who can be assigned.
pub fn bar(path: &str, state: &DeskState, able: &[Teammate], may_work: bool) -> Markup {
    let choice = |name: &str, label: &str, options: Markup| {
        html! { form method="post" action={ (path) "/change" } { select name=(name) aria-label=(label) data-submits { (options) } } }
    };
    let button = |name: &str, value: &str, key: Option<&str>, label: Markup| {
        html! {
            form method="post" action={ (path) "/change" } { input type="hidden" name=(name) value=(value); button data-shortcut=[key] { (label) } }
        }
    };
    let assignee = state.assignee.as_deref().unwrap_or("nobody");
    html! {
        div.line.wrap.desk #desk data-live {
            @if may_work {
                @match state.status {
                    Status::Resolved | Status::Spam => (button("status", "open", None, html! { "Reopen" })),
                    _ => (button("status", "resolved", Some("e"), html! { "Resolve" })),
                }
                (choice("assignee", "Assignee", options(assignee, [("nobody", "Unassigned")].into_iter().chain(able.iter().map(|it| (&*it.address, &*it.name))))))
                (choice("priority", "Priority", options(&format!("{:?}", state.priority).to_lowercase(), PRIORITIES)))
                (choice("snooze", "Snooze", options("", SNOOZES)))
                form method="post" action={ (path) "/change" } { input name="text" size="10" required placeholder="Add a label" aria-label="Add a label"; }
                @for label in &state.labels { (button("unlabel", label, None, html! { "#" (label) " " span aria-label="Remove" role="img" { "×" } })) }
            } @else {
                @if let Some(assignee) = &state.assignee { (badge(Tone::Plain, name_of(able, assignee))) }
                @for label in &state.labels { span.muted { "#" (label) } }
            }
            span { (status_badge(state.status)) @if let Some(until) = state.snoozed_until { span.muted.small { " until " (time(until)) } } }
        }
    }
}

/// Renders the notes and actions after `since` and up to `until`, which are shown between two messages.
pub fn between(
    notes: &[TeamNote],
    actions: &[AuditEntry],
    team: &[Teammate],
    (since, until): (DateTime<Utc>, DateTime<Utc>),
) -> Markup {
    let notes = notes.iter().map(|TeamNote { at, author, text }| {
        (*at, html! {
            aside.card.padded.stack.note aria-label={ "Note by " (name_of(team, author)) " at " (at.to_rfc3339()) } {
                div.line { b.grow { (name_of(team, author)) span.muted { " · note for the team" } } span.muted.when { (time(*at)) } }
                (plain(text))
            }
        })
    });
    let actions = actions.iter().filter(|entry| entry.action != "added a note").map(
        |AuditEntry { at, actor, action, .. }| {
            let action = match action.strip_prefix(crate::operations::compose::FORWARDED) {
                Some(thread) => html! { a href={ "/find/" (thread) } { "forwarded a message" } },
                None => html! { (action) },
            };
            (*at, html! { p.muted.small.deed { b { (name_of(team, actor)) } " " (action) " · " (time(*at)) } })
        },
    );
    let mut all: Vec<_> = notes.chain(actions).filter(|(at, _)| since < *at && *at <= until).collect();
    all.sort_by_key(|(at, _)| *at);
    html! { @for (_, entry) in all { (entry) } }
}

pub fn note_form(path: &str) -> Markup {
    html! {
        form.card.padded.stack.note method="post" action={ (path) "/note" } {
            label for="note" { b { "Note for the team" } span.muted { " The customer and the persona never see it. @name tells a member." } }
            textarea #note name="text" rows="2" required dir="auto" data-kept {}
            div.line { button { "Add the note" } }
        }
    }
}

fn change_in(fields: &[(String, String)], me: &Teammate) -> anyhow::Result<Change> {
    let mut change = Change::default();
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
        match (&**name, &**value) {
            ("status" | "do", "resolved") => change.status = Some(Status::Resolved),
            ("status", status) => change.status = Some(Status::from_str(status, true).map_err(anyhow::Error::msg)?),
            ("do", "mine") => change.assignee = Some(me.address.clone()),
            ("assignee", _) => change.assignee = Some(value.clone()),
            ("priority", priority) => {
                change.priority = Some(Priority::from_str(priority, true).map_err(anyhow::Error::msg)?)
            }
            ("snooze", hours) => {
                change.snooze_until = Some(Utc::now() + TimeDelta::hours(hours.parse::<u16>()?.into()))
            }
            ("text", _) => change.add_labels.push(value.clone()),
            ("unlabel", _) => change.remove_labels.push(value.clone()),
            _ => {}
        }
    }
    Ok(change)
}

async fn change(visit: Visit, place: Place, Form(fields): Fields) -> Result<Done> {
    desk::change(&visit.gateway, &visit.member, &find(&visit, &place).await?, change_in(&fields, &visit.member)?)
        .await?;
    Ok(Done::default())
}

/// Changes all ticked threads. The path names no persona, so `desk::change` checks the member's right to each thread.
async fn change_several(visit: Visit, Form(fields): Fields) -> Result<Done> {
    let (change, mut changed) = (change_in(&fields, &visit.member)?, 0);
    for (_, place) in fields.iter().filter(|(name, _)| name == "thread") {
        let (persona, thread) = place.split_once('/').context("that is no thread")?;
        let listed = find(&visit, &Path((persona.into(), thread.into()))).await?;
        desk::change(&visit.gateway, &visit.member, &listed, change.clone()).await?;
        changed += 1;
    }
    let what = if change.status.is_some() { "resolved" } else { "assigned to you" };
    Ok(Done::say(if changed == 0 {
        "Tick some threads first.".into()
    } else {
        format!("{} {what}.", counted(changed, "thread is", "threads are"))
    }))
}

fn field<'a>(fields: &'a [(String, String)], name: &str) -> &'a str {
    fields.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
}

async fn note(visit: Visit, place: Place, Form(fields): Fields) -> Result<Done> {
    let told = desk::note(&visit.gateway, &visit.member, &find(&visit, &place).await?, field(&fields, "text")).await?;
    Ok(Done::say(if told.is_empty() { "Noted.".into() } else { format!("Noted. A link goes to {}.", told.join(", ")) }))
}

async fn report_presence(Visit { member, .. }: Visit, Path((persona, thread)): Place, Form(fields): Fields) -> Done {
    Done::say(presence::report(&format!("{persona}/{thread}"), &member, field(&fields, "typing") == "true"))
}
