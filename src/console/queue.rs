//! What is still to be answered or delivered.

use anyhow::anyhow;
use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use maud::{Markup, html};

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use crate::gateway::Gateway;
use crate::operations::queue::{self, Action, Entries, Settled};
use crate::store::{Direction, QueueCounts, QueueEntry};
use crate::team::Need;

const SHOWN: u32 = 200;
/// How many of the most urgent entries are scanned for a member who is limited to some personas.
const SEARCHED: u32 = 5_000;

pub fn routes() -> Router {
    Router::new()
        .route("/queue", get(page))
        .route("/queue/retry", post(retry_all))
        .route("/held/release", post(release_held))
        .route("/held/drop", post(drop_held))
        .route("/queue/{id}/retry", post(retry))
        .route("/queue/{id}/drop", post(give_up))
}

async fn page(visit: Visit) -> Result<Markup> {
    let hub = &visit.gateway.hub;
    let (member, has_all) = (&visit.member, visit.member.personas.is_empty());
    let (mut entries, counts) =
        tokio::try_join!(hub.queue_by_urgency(if has_all { SHOWN } else { SEARCHED }), hub.queue_counts())?;
    entries.retain(|entry| member.may(Need::See, &entry.persona));
    entries.truncate(SHOWN as usize);
    let mut in_threads = Vec::new();
    for entry in &entries {
        in_threads.push((hub.message_behind(&entry.id).await?.is_some(), hub.subject_of(&entry.id).await?));
    }
    let QueueCounts { to_answer, to_send, held, failed } = counts;
    let about = format!("{to_answer} to answer, {to_send} to send, {held} held, {failed} failed.");
    let about = if has_all { about } else { "What waits for your personas.".into() };
    let content = html! {
        div #summary data-live {
            (heading("Queue", about, html! {
                @if member.is_admin() && entries.iter().any(QueueEntry::has_stumbled) { (action("/queue/retry", "Retry all")) }
                @if member.is_admin() && held > 1 {
                    (confirmed_action("/held/release", "Let all held through", "Answer all of it? Its senders may be forged."))
                    (confirmed_action("/held/drop", "Drop all held", "Give up on all of it? The messages stay stored."))
                }
            }))
        }
        div.card.rows #entries data-live {
            @for (entry, is_in_a_thread) in entries.iter().zip(in_threads) { (row(&visit.gateway, entry, is_in_a_thread)) }
            @if entries.is_empty() {
                (empty(
                    "All caught up",
                    "Every message is answered and every reply delivered. What has to wait or fails shows here.",
                ))
            }
            @if entries.len() == SHOWN as usize { p.more { (with_code("`protege queue list` shows more.")) } }
        }
    };
    visit.page_with(counts, Section::Queue, "Queue", content).await
}

fn row(gateway: &Gateway, entry: &QueueEntry, (is_in_a_thread, subject): (bool, Option<String>)) -> Markup {
    let way = if entry.direction == Direction::Outbound { "To " } else { "From " };
    html! {
        div.row.wrap data-steady={ (entry.id) (entry.contact.as_str()) } {
            div.grow {
                div.line.wrap { b { (way) (entry.contact.label()) } (state(&entry.state)) }
                @if let Some(subject) = subject { div.cut { bdi { (subject) } } }
                @if let Some(detail) = &entry.detail { div.plain { (explanation(detail)) } }
                div.muted.small {
                    (gateway.personas.name_of(&entry.persona)) " · since " (time(entry.queued_at))
                    @if is_in_a_thread { " · " a href={ "/find/" (entry.id) } { "Thread" } }
                    @if entry.attempts > 0 { " · " (counted(entry.attempts, "try", "tries")) }
                    @if let Some(next) = entry.next_attempt_at.filter(|_| entry.state == "waiting") {
                        " · next " (time(next))
                    }
                }
            }
            @if !entry.is_under_way() && entry.state != "sending" {
                div.line {
                    @if entry.state != "relayed" {
                        (action(
                            &format!("/queue/{}/retry", entry.id),
                            if entry.state == "held" { "Let through" } else { "Retry" },
                        ))
                    }
                    (confirmed_action(
                        &format!("/queue/{}/drop", entry.id),
                        "Drop",
                        "Give up on it? The message itself stays stored.",
                    ))
                }
            }
        }
    }
}

async fn settle(visit: Visit, action: Action, entries: Entries<'_>) -> Result<Settled> {
    Ok(queue::settle(&visit.gateway, &visit.member, action, entries).await?)
}

async fn settle_one(visit: Visit, action: Action, id: String, text: &str) -> Result<Done> {
    let is_done = settle(visit, action, Entries::Named(vec![id])).await?.missed.is_empty();
    Ok(is_done.then(|| Done::say(text)).ok_or(anyhow!("it is under way, or has left the queue"))?)
}

async fn retry(visit: Visit, Path(id): Path<String>) -> Result<Done> {
    settle_one(visit, Action::Retry, id, "Trying again.").await
}

async fn give_up(visit: Visit, Path(id): Path<String>) -> Result<Done> {
    settle_one(visit, Action::Drop, id, "Dropped.").await
}

async fn retry_all(visit: Visit) -> Result<Done> {
    let Settled { done, missed } = settle(visit, Action::Retry, Entries::Retryable).await?;
    let left = match missed.len() {
        0 => String::new(),
        refused => format!(" {} refused for good, and not sent again.", counted(refused, "was", "were")),
    };
    Ok(Done::say(format!("Trying {} again.{left} What is held stays held.", done.len())))
}

async fn release_held(visit: Visit) -> Result<Done> {
    Ok(Done::say(format!("{} let through.", settle(visit, Action::Retry, Entries::Held("")).await?.done.len())))
}

async fn drop_held(visit: Visit) -> Result<Done> {
    Ok(Done::say(format!("{} dropped.", settle(visit, Action::Drop, Entries::Held("")).await?.done.len())))
}
