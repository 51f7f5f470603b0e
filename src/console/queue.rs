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
use crate::store::{self, Direction, QueueCounts, QueueEntry};
use crate::team::Need;

const SHOWN: u32 = 200;
/// For a member of some personas only, this many of the most urgent are looked through.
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

fn settled(done: bool, text: &str) -> Result<Done> {
    Ok(done.then(|| Done::say(text)).ok_or(anyhow!("it is under way, or has left the queue"))?)
}

async fn retry(Visit { gateway, .. }: Visit, Path(id): Path<String>) -> Result<Done> {
    settled(gateway.hub.retry(&id).await?, "Trying again.")
}

async fn give_up(Visit { gateway, .. }: Visit, Path(id): Path<String>) -> Result<Done> {
    settled(gateway.hub.drop_entry(&id).await?, "Dropped.")
}

async fn retry_all(Visit { gateway, .. }: Visit) -> Result<Done> {
    let ids = gateway.hub.stumbled().await?;
    let retried = count_done(&ids, |id| gateway.hub.retry_unless_refused(id)).await?;
    let left = match ids.len() - retried {
        0 => String::new(),
        refused => format!(" {} refused for good, and not sent again.", counted(refused, "was", "were")),
    };
    Ok(Done::say(format!("Trying {retried} again.{left} What is held stays held.")))
}

async fn release_held(Visit { gateway, .. }: Visit) -> Result<Done> {
    let count = count_done(&gateway.hub.held("").await?, |id| gateway.hub.retry(id)).await?;
    Ok(Done::say(format!("{count} let through.")))
}

async fn drop_held(Visit { gateway, .. }: Visit) -> Result<Done> {
    let count = count_done(&gateway.hub.held("").await?, |id| gateway.hub.drop_entry(id)).await?;
    Ok(Done::say(format!("{count} dropped.")))
}

async fn count_done<'a, F: Future<Output = store::Result<bool>>>(
    ids: &'a [String],
    act: impl Fn(&'a str) -> F,
) -> Result<usize> {
    let mut done = 0;
    for id in ids {
        done += usize::from(act(id).await?);
    }
    Ok(done)
}
