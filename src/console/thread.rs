//! One conversation, and taking part in it.

use axum::extract::{Path, Query};
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Form, Router};
use indicatif::HumanCount;
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::inbox::channel_name;
use super::parts::*;
use crate::contact::{Contact, EMAIL};
use crate::envelope::ID_LENGTH;
use crate::operations::replies::{self, Author};
use crate::operations::threads::{self, Entry, Listed, Shown};
use crate::operations::{drafts, not_found};
use crate::store::Direction;
use crate::store::identities::operator_contact;

const LATEST: usize = 100;

pub fn routes() -> Router {
    Router::new()
        .route("/threads/{persona}/{thread}", get(page))
        .route("/messages/{persona}/{message}/reply", post(reply))
        .route("/threads/{persona}/{thread}/take-over", post(take_over))
        .route("/threads/{persona}/{thread}/resume", post(resume))
        .route("/find/{message}", get(find_message))
}

type Place = Path<(String, String)>;

async fn find(Visit { gateway, .. }: &Visit, Path((persona, thread)): &Place) -> Result<Listed> {
    Ok(threads::find(gateway, &threads::histories(gateway, Some(persona))?, thread).await?)
}

#[derive(Deserialize)]
struct Extent {
    latest: Option<usize>,
}

async fn page(visit: Visit, place: Place, Query(Extent { latest }): Query<Extent>) -> Result<Markup> {
    let (gateway, listed, latest) = (&*visit.gateway, find(&visit, &place).await?, latest.unwrap_or(LATEST));
    let last_word = replies::last_word(gateway, &listed).await?;
    let (answered, readers) = last_word.map(|(id, envelope)| (id, envelope.reply_recipients())).unwrap_or_default();
    let waiting = drafts::in_thread(gateway, &listed.thread.id).await?;
    let Shown { listed: Listed { persona, thread, .. }, handed_to, messages } =
        threads::show(gateway, listed, latest).await?;
    let (name, path) = (gateway.personas.name_of(&persona), thread_path(&persona, &thread.id));
    let title = given(&thread.subject).map_or_else(|| format!("{} chat", channel_name(&thread.channel)), Into::into);
    let about = html! {
        a href={ "/personas/" (persona) } { (name) }
        " · " (channel_name(&thread.channel)) " · " (counted(thread.message_count, "message", "messages"))
    };
    let runs = runs_of_replies(&messages);
    let content = html! {
        (back("/", "Inbox"))
        div.stack #conversation data-live {
            (heading(&title, about, html! {
                @if handed_to.is_none() && !readers.is_empty() { (action(&format!("{path}/take-over"), "Take over")) }
            }))
            @if thread.message_count as usize > messages.len() {
                a.more href={ "?latest=" (latest.saturating_add(LATEST)) } { "Show earlier messages" }
            }
            @for (entry, run) in messages.iter().zip(&runs) {
                @let unanswered = Some(&*entry.id).filter(|id| entry.run.is_some() && !runs.contains(&Some(id)));
                (message(&persona, entry, *run, unanswered))
                @if !entry.calls.is_empty() { div.stack.calls { @for call in &entry.calls { (tool_call(call)) } } }
            }
            @for draft in &waiting { (super::drafts::card(gateway, draft, false)) }
            @if let Some(colleague) = &handed_to {
                div.notice {
                    span {
                        @if *colleague == operator_contact() { "You have" } @else { (colleague.label()) " has" }
                        " taken over. " (name) " stays silent here."
                    }
                    (action(&format!("{path}/resume"), "Resume"))
                }
            }
        }
        // Anyone can join a thread by citing it, and must not get what was typed for somebody else.
        div #composer data-live="until-typed" {
            @if !readers.is_empty() {
                form.card.padded.stack method="post" action={ "/messages/" (persona) "/" (answered) "/reply" } {
                    label for="reply" { b { "Reply as " (name) } span.muted { " to " (labels(&readers)) } }
                    textarea #reply name="text" rows="4" required dir="auto" {}
                    div.line { button.primary { "Send" } span.muted.wide-only { "Markdown works. Ctrl+Enter sends." } }
                }
            }
        }
    };
    visit.page(Section::Inbox, &title, content).await
}

/// For each message that a model wrote, the one whose run wrote it. An approved draft has an id of its own.
fn runs_of_replies(messages: &[Entry]) -> Vec<Option<&str>> {
    let run_of = |(at, reply): (usize, &Entry)| {
        let mut runs = messages.iter().take(at).rev().filter(|earlier| earlier.run.is_some());
        let is_models = reply.direction == Direction::Outbound && reply.evidence.is_empty();
        let named = || runs.clone().find(|earlier| reply.id.starts_with(&earlier.id));
        is_models.then(named)?.or_else(|| runs.next()).map(|earlier| &*earlier.id)
    };
    messages.iter().enumerate().map(run_of).collect()
}

fn labels(contacts: &[Contact]) -> String {
    contacts.iter().map(Contact::label).collect::<Vec<_>>().join(", ")
}

fn message(persona: &str, entry: &Entry, written_by_run: Option<&str>, own_run: Option<&str>) -> Markup {
    let (is_ours, is_heard) = (entry.direction == Direction::Outbound, entry.direction == Direction::Inbound);
    let (who, path) =
        (entry.name.as_deref().unwrap_or(entry.contact.label()), format!("/messages/{persona}/{}", entry.id));
    let others: Vec<_> = entry.parties.iter().filter(|party| **party != entry.contact).cloned().collect();
    html! {
        article.card.padded.stack.message.ours[is_ours] id=(entry.id) {
            header.line {
                (avatar(who))
                div.grow {
                    div.line.wrap {
                        b dir="auto" { (who) }
                        @if is_heard {
                            a.muted href=(link("/person", &[("at", entry.contact.as_str())])) {
                                (entry.contact.label())
                            }
                        }
                    }
                    div.muted.small {
                        @if is_heard && entry.proven { (badge(Tone::Good, "Proven")) " " }
                        @if is_heard && !entry.proven { (badge(Tone::Warn, "Unproven")) " " }
                        (entry.evidence)
                        @if is_heard && !others.is_empty() { " · also to " (labels(&others)) }
                    }
                }
                span.muted.when { (time(entry.at)) }
            }
            @if let Some(reason) = &entry.set_aside { p.notice { "Not answered: " (reason) } }
            @if is_ours { (markdown(&entry.text)) } @else { (plain(entry.new_text.as_deref().unwrap_or(&entry.text))) }
            @if entry.new_text.is_some() { details.fold { summary { "With quoted text" } (plain(&entry.text)) } }
            @if !entry.attachments.is_empty() {
                div.line.wrap {
                    @for (n, file) in entry.attachments.iter().enumerate() {
                        a.file href={ (path) "/files/" (n) } download title=[&file.note] {
                            bdi.cut { (file.name) }
                            span.muted { (HumanCount(file.size.div_ceil(1000) as u64).to_string()) " kB" }
                        }
                    }
                }
            }
            footer.line.wrap.small {
                @for delivery in &entry.deliveries {
                    span {
                        (state(&delivery.state))
                        span.muted { " to " (delivery.recipient.label()) }
                        @if let (true, Some(detail)) = (delivery.state != "sent", &delivery.detail) {
                            span.muted { ": " (detail) }
                        }
                    }
                }
                @if is_heard && entry.contact.channel() == EMAIL { a href={ (path) "/original" } { "Original" } }
                @if let Some(run) = written_by_run {
                    a.end href={ "/messages/" (persona) "/" (run) "/why" } { "Why this reply" }
                }
                @if own_run.is_some() { a.end href={ (path) "/why" } { "See its run" } }
            }
        }
    }
}

#[derive(Deserialize)]
struct Reply {
    text: String,
    /// The same when the script has to send the form again.
    attempt: Option<String>,
}

async fn reply(
    visit: Visit,
    Path((persona, message)): Place,
    Form(Reply { text, attempt }): Form<Reply>,
) -> Result<Done> {
    let author = Author::Person(operator_contact());
    replies::reply_to(&visit.gateway, &persona, &message, &text, author, attempt.as_deref()).await?;
    Ok(Done::say("Your reply is on its way."))
}

async fn take_over(visit: Visit, place: Place) -> Result<Done> {
    replies::take_over(&visit.gateway, &find(&visit, &place).await?).await?;
    Ok(Done::say("The persona is silent in this thread until you resume it."))
}

async fn resume(visit: Visit, place: Place) -> Result<Done> {
    replies::resume(&visit.gateway, &find(&visit, &place).await?).await?;
    Ok(Done::say("The persona answers the next message."))
}

/// Also by the id of its reply.
async fn find_message(Visit { gateway, .. }: Visit, Path(id): Path<String>) -> Result<Redirect> {
    let message = id.get(..ID_LENGTH).unwrap_or(&id);
    let (persona, thread, _) = gateway.hub.locate(message).await?.ok_or(not_found("message any more"))?;
    Ok(Redirect::to(&format!("{}#{message}", thread_path(&persona, &thread))))
}
