//! A thread's page, with the actions to reply, take over and mark spam.

use axum::extract::{Path, Query};
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Form, Router};
use chrono::{DateTime, Utc};
use indicatif::HumanCount;
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::desk;
use super::frame::Section;
use super::parts::*;
use super::place::{Place, find};
use crate::contact::EMAIL;
use crate::operations::desk::DeskTranscript;
use crate::operations::replies::{self, Author};
use crate::operations::threads::{self, Listed};
use crate::operations::transcript::{ReplyTarget, ThreadMessage, Transcript};
use crate::operations::{self, not_found, spam};
use crate::store::identities::operator_contact;
use crate::store::{Direction, HandOffRow, is_spam};
use crate::team::{self, Need};

const LATEST: usize = 100;

pub fn routes() -> Router {
    Router::new()
        .route("/threads/{persona}/{thread}", get(page))
        .route("/messages/{persona}/{message}/reply", post(reply))
        .route("/threads/{persona}/{thread}/answer/{message}", post(answer_anyway))
        .route("/threads/{persona}/{thread}/spam/{message}", post(|visit, place| judge(visit, place, true)))
        .route("/threads/{persona}/{thread}/not-spam/{message}", post(|visit, place| judge(visit, place, false)))
        .route("/threads/{persona}/{thread}/take-over", post(take_over))
        .route("/threads/{persona}/{thread}/resume", post(resume))
        .route("/find/{message}", get(find_message))
}

#[derive(Deserialize)]
struct Extent {
    latest: Option<usize>,
    /// The id of the message that the composer answers, if the member chose one other than the default.
    answer: Option<String>,
}

async fn page(visit: Visit, place: Place, Query(Extent { latest, answer }): Query<Extent>) -> Result<Markup> {
    let (gateway, listed, latest) = (&*visit.gateway, find(&visit, &place).await?, latest.unwrap_or(LATEST));
    let mut chosen = None;
    if let Some(id) = answer {
        let record = threads::message_in(gateway, &listed, &id).await?;
        let (message, envelope) = replies::addressed(gateway, &listed.persona, record).await?;
        chosen = Some(ReplyTarget { message, to: envelope.reply_recipients() });
    }
    let (may_work, is_admin) = (visit.member.may(Need::Work, &listed.persona), visit.member.is_admin());
    let summaries =
        gateway.hub.stored_summaries(None, Some(listed.thread.id.clone()), if is_admin { u32::MAX } else { 0 }).await?;
    let waiting = gateway.hub.drafts_in(&listed.thread.id).await?;
    let DeskTranscript { transcript, desk: standing, notes, actions } =
        operations::desk::show(gateway, listed, latest).await?;
    let Transcript { listed: Listed { persona, thread, .. }, hand_offs, reply, branched_from, messages, .. } =
        transcript;
    let (reply, team) = (chosen.or(reply).filter(|_| may_work), team::all(gateway).await?);
    let able = team::responsible(gateway, &persona, None).await?;
    // Renders the team's notes and actions between message `n` and the next message.
    let after = |n: usize| {
        let since = if n == 0 && thread.message_count as usize == messages.len() {
            DateTime::<Utc>::MIN_UTC
        } else {
            messages[n].entry.at
        };
        desk::between(
            &notes,
            &actions,
            &team,
            (since, messages.get(n + 1).map_or(DateTime::<Utc>::MAX_UTC, |next| next.entry.at)),
        )
    };
    let is_silent = hand_offs.iter().any(|hand_off| hand_off.only_from.is_none());
    let (name, path) = (gateway.personas.name_of(&persona), thread_path(&persona, &thread.id));
    let title = given(&thread.subject).map_or_else(|| format!("{} chat", channel_name(&thread.channel)), Into::into);
    let about = html! {
        @if is_admin { a href={ "/personas/" (persona) } { (name) } } @else { (name) }
        " · " (channel_name(&thread.channel)) " · " (counted(thread.message_count, "message", "messages"))
        @if let Some(parent) = &branched_from { " · " a href=(thread_path(&persona, parent)) { "In answer to another thread" } }
    };
    let content = html! {
        (back("/", "Inbox"))
        div #title data-live {
            (heading(&title, about, html! {
                div.line {
                    @if is_admin { (action(&format!("{path}/save-test"), "Save as a test")) }
                    @if !is_silent && reply.is_some() { (action(&format!("{path}/take-over"), "Take over")) }
                }
            }))
        }
        (desk::bar(&path, &standing, &able, may_work))
        div.stack #conversation data-live {
            @if thread.message_count as usize > messages.len() {
                a.more href={ "?latest=" (latest.saturating_add(LATEST)) } { "Show earlier messages" }
            }
            @for (n, shown @ ThreadMessage { entry, .. }) in messages.iter().enumerate() {
                (message(&persona, &path, shown, &messages, reply.as_ref()))
                @if !entry.calls.is_empty() { div.stack.calls { @for call in &entry.calls { (tool_call(call)) } } }
                (after(n))
            }
            (super::drafts::cards(&visit, &waiting, false).await?)
            @for HandOffRow { to: colleague, only_from } in &hand_offs {
                div.notice {
                    span {
                        @if *colleague == operator_contact() { (if team.len() > 1 { "The team has" } else { "You have" }) } @else { (colleague.label()) " has" }
                        @if let Some(writer) = only_from {
                            " taken over one conversation here, with " (writer.label()) ". " (name) " answers the others."
                        } @else {
                            " taken over. " (name) " stays silent here."
                        }
                    }
                    (action(&format!("{path}/resume"), "Resume"))
                }
            }
        }
        p.muted.small #presence role="status" data-presence={ (path) "/presence" } {}
        // Stop refreshing the composer once it has text. New mail may have other recipients, who must not get what was
        // typed for the earlier ones.
        div #composer data-live="until-typed" {
            @if let Some((persona, reply)) = gateway.personas.get(&persona).zip(reply.as_ref()) { (super::composer::reply_form(&persona, reply)) }
        }
        @if may_work { (desk::note_form(&path)) }
        div #summaries data-live {
            @if !summaries.is_empty() {
                h2 { "What " (name) " remembers of it" }
                div.card.rows #summary-rows data-live data-key="rows" { @for summary in &summaries { (super::summaries::row(summary)) } }
            }
        }
    };
    visit.page(Section::Inbox, &title, content).await
}

fn message(
    persona: &str,
    thread: &str,
    shown: &ThreadMessage,
    all: &[ThreadMessage],
    reply: Option<&ReplyTarget>,
) -> Markup {
    let ThreadMessage { entry, detail, sent_for, written_for, .. } = shown;
    let had_run = |id: &&String| all.iter().any(|other| other.entry.id == **id && other.entry.run.is_some());
    let has_silent_run = entry.run.is_some() && !all.iter().any(|other| other.written_for.as_ref() == Some(&entry.id));
    let in_queue =
        shown.state.as_deref().filter(|state| !["answered", "draft", "set_aside", "unanswered"].contains(state));
    let (is_ours, is_heard) = (entry.direction == Direction::Outbound, entry.direction == Direction::Inbound);
    let (who, path) =
        (entry.name.as_deref().unwrap_or(entry.contact.label()), format!("/messages/{persona}/{}", entry.id));
    if entry.direction == Direction::Synthetic && entry.contact.channel() == EMAIL {
        return html! {
            p.muted.small.deed id=(entry.id) {
                "The gateway told the persona: " (entry.text.trim_matches(['(', ')'])) " · " (time(entry.at))
                @if let Some(waits) = in_queue { " " (state(waits)) }
                @if has_silent_run { " · " a href={ (path) "/why" } { "Why it sent nothing" } }
            }
        };
    }
    let others: Vec<_> =
        entry.parties.iter().filter(|party| **party != entry.contact && !sent_for.contains(party)).cloned().collect();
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
                        @for person in sent_for {
                            " · replies go to "
                            a href=(link("/person", &[("at", person.as_str())])) { (person.label()) }
                        }
                        @if is_heard && !others.is_empty() { " · also to " (labels(&others)) }
                    }
                }
                span.muted.when { (time(entry.at)) }
            }
            @if let Some(reason) = &entry.set_aside {
                div.notice {
                    span { (if shown.answered_by.is_some() { "Set aside since: " } else { "Not answered: " }) (reason)
                        @if let (Some(then), None) = (detail, in_queue) { ", then " (then) }
                    }
                    @if is_spam(Some(reason)) {
                        (action(&format!("{thread}/not-spam/{}", entry.id), "Not spam"))
                    } @else if is_heard && reply.is_some() && shown.state.as_deref() != Some("answered") {
                        (action(&format!("{thread}/answer/{}", entry.id), "Answer anyway"))
                    }
                }
            }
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
            @if shown.reply_erased { p.notice { "Its reply was erased when somebody was forgotten." } }
            footer.line.wrap.small {
                @for delivery in &entry.deliveries {
                    span {
                        (state(&delivery.state))
                        @let is_blind = !entry.parties.iter().any(|it| it.as_str().eq_ignore_ascii_case(delivery.recipient.as_str()));
                        span.muted { " to " (delivery.recipient.label()) @if is_blind { " (Bcc)" } }
                        @if let (true, Some(detail)) = (delivery.state != "sent", &delivery.detail) {
                            span.muted { ": " (explanation(detail)) }
                        }
                    }
                }
                @if let Some(waits) = in_queue {
                    span { (state(waits)) @if let (Some(detail), None) = (detail, &entry.set_aside) { span.muted { " " (explanation(detail)) } } }
                }
                @if is_heard && reply.is_some_and(|reply| reply.message != entry.id) {
                    a href={ "?answer=" (entry.id) "#composer" } { "Reply to this" }
                }
                @if is_heard && entry.contact.channel() == EMAIL { a href={ (path) "/original" } { "Original" } }
                @if is_heard && entry.contact.channel() == EMAIL && !is_spam(entry.set_aside.as_deref()) {
                    (confirmed_action(&format!("{thread}/spam/{}", entry.id), "Spam", "Set this sender's mail aside from now on?"))
                }
                @if let Some(run) = written_for.as_ref().filter(had_run) {
                    a.end href={ "/messages/" (persona) "/" (run) "/why" } { "Why this reply" }
                }
                @if has_silent_run { a.end href={ (path) "/why" } { "See its run" } }
            }
        }
    }
}

#[derive(Deserialize)]
struct Reply {
    text: String,
    /// An idempotency key, which stays the same when the script resubmits the form.
    attempt: Option<String>,
}

async fn reply(
    visit: Visit,
    Path((persona, message)): Place,
    Form(Reply { text, attempt }): Form<Reply>,
) -> Result<Done> {
    let author = Author::Person(visit.member.as_author(&visit.gateway));
    // Add the text to the key, so that a reply edited after a lost HTTP response is not dropped as a duplicate.
    let attempt = attempt.map(|attempt| format!("{attempt} {text}"));
    let sent = replies::reply_to_message(&visit.gateway, &persona, &message, &text, author, attempt.as_deref()).await?;
    Ok(Done::say(format!("Your reply is on its way to {}.", labels(&sent.to))))
}

async fn answer_anyway(visit: Visit, Path((persona, thread, message)): Path<(String, String, String)>) -> Result<Done> {
    let listed = find(&visit, &Path((persona, thread))).await?;
    let run = replies::answer_anyway(&visit.gateway, &listed, Some(&message)).await?;
    Ok(Done::say(format!("The persona is answering it, to {}.", labels(&run.to))))
}

async fn take_over(visit: Visit, place: Place) -> Result<Done> {
    replies::take_over(&visit.gateway, &find(&visit, &place).await?).await?;
    Ok(Done::say("The persona is silent in this thread until you resume it."))
}

async fn resume(visit: Visit, place: Place) -> Result<Done> {
    replies::resume(&visit.gateway, &find(&visit, &place).await?).await?;
    Ok(Done::say("The persona answers the next message."))
}

/// Redirects to a message in its thread. The id may also be that of the message's reply.
async fn find_message(Visit { gateway, .. }: Visit, Path(id): Path<String>) -> Result<Redirect> {
    let message = gateway.hub.message_behind(&id).await?.unwrap_or(id);
    let (persona, thread, _) = gateway.hub.locate(&message).await?.ok_or(not_found("message any more"))?;
    Ok(Redirect::to(&format!("{}#{message}", thread_path(&persona, &thread))))
}

async fn judge(
    visit: Visit,
    Path((persona, thread, message)): Path<(String, String, String)>,
    as_spam: bool,
) -> Result<Done> {
    let listed = find(&visit, &Path((persona, thread))).await?;
    Ok(Done::say(spam::rule(&visit.gateway, &listed, Some(&message), as_spam).await?.describe()))
}
