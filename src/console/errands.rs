//! The page of current and past errands.

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use maud::{Markup, html};

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use crate::operations::errands::{self, Entry};

pub fn routes() -> Router {
    Router::new().route("/errands", get(page)).route("/errands/{id}/cancel", post(cancel))
}

async fn page(visit: Visit) -> Result<Markup> {
    let (live, ended): (Vec<_>, Vec<_>) =
        errands::list(&visit.gateway, &visit.member, true).await?.into_iter().partition(Entry::is_live);
    let content = html! {
        (back("/personas", "Personas"))
        (heading("Errands", "Tasks with outsiders, who may be told the brief and nothing else.", html! {}))
        div.stack #errands data-live {
            @for errand in live.iter().chain(ended.iter().take(PAGE as usize)) { (card(errand)) }
            (and_more(ended.len().saturating_sub(PAGE as usize), "have ended."))
            @if live.is_empty() && ended.is_empty() {
                (empty("No errands yet", "Write to a persona: “Find a date with bob@example.org next week.”"))
            }
        }
    };
    visit.page(Section::Personas, "Errands", content).await
}

fn card(errand: &Entry) -> Markup {
    let with = errand.outsiders.join(", ");
    html! {
        div.card.padded.stack {
            div.line.wrap {
                b.grow { "With " (with) }
                (badge(if errand.is_live() { Tone::Warn } else { Tone::Plain }, errand.standing()))
                @if let Some(thread) = &errand.thread { a href=(thread_path(&errand.persona, thread)) { "Thread" } }
                @if errand.is_live() {
                    (confirmed_action(&format!("/errands/{}/cancel", errand.id), "Cancel", &format!("Cancel the errand with {with}? They are not told.")))
                }
            }
            p.muted.small {
                "For " (errand.principal) " · until " (time(errand.ends_at))
                @if !errand.tools.is_empty() { " · may use " (errand.tools.join(", ")) }
            }
            (plain(&errand.brief))
            @for answer in &errand.answers { p.muted.small { "Added in answer to a question" } (plain(answer)) }
            @if let Some(outcome) = &errand.outcome { p.muted.small { "Outcome" } (plain(outcome)) }
        }
    }
}

async fn cancel(Visit { gateway, member, .. }: Visit, Path(id): Path<String>) -> Result<Done> {
    let errand = errands::cancel(&gateway, &member, &id).await?;
    Ok(Done::say(format!("The errand with {} is cancelled.", errand.outsiders.join(", "))))
}
