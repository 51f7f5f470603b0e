//! What personas could not answer, and the articles that close those gaps.

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use crate::operations::gaps::{self, Group};

const THREADS_SHOWN: usize = 10;

pub fn routes() -> Router {
    Router::new()
        .route("/gaps", get(page))
        .route("/gaps/{id}/close", post(close))
        .route("/gaps/{id}/dismiss", post(dismiss))
        .route("/gaps/{id}/draft", post(draft))
}

async fn page(visit: Visit) -> Result<Markup> {
    let groups = gaps::list(&visit.gateway, &visit.member).await?;
    let content = html! {
        (super::reports::tabs("/gaps"))
        (heading("Gaps", "Questions that a persona could not answer, most asked first.", html! {}))
        div.stack {
            @for group in groups.iter().take(PAGE as usize) { (card(&visit.gateway.personas.name_of(&group.persona), group)) }
            (and_more(groups.len().saturating_sub(PAGE as usize), "follow as you close these."))
            @if groups.is_empty() { div.card { (empty("No gaps", "A question appears here when a persona's knowledge does not answer it.")) } }
        }
    };
    visit.page(Section::Overview, "Gaps", content).await
}

fn card(persona: &str, Group { id, question, asked, threads, persona: persona_id, .. }: &Group) -> Markup {
    html! {
        form.card.padded.stack method="post" action={ "/gaps/" (id) "/close" } {
            div.line.wrap { b.grow dir="auto" { (question) } (badge(Tone::Warn, format!("Asked in {}", counted(*asked, "thread", "threads")))) }
            div.line.wrap.small {
                span.muted { (persona) }
                @for (n, thread) in (1..).zip(threads.iter().rev().take(THREADS_SHOWN)) { a href=(thread_path(persona_id, thread)) { "Thread " (n) } }
            }
            textarea id={ "article-" (id) } name="article" rows="4" required dir="auto" data-kept aria-label="The article"
                placeholder="Write the answer. Anyone may be told it once you publish it." {}
            input name="contains" placeholder="Words to test for (optional)" aria-label="Words that a good reply has" autocomplete="off";
            div.line.wrap {
                button.primary { "Publish" }
                button formaction={ "/gaps/" (id) "/draft" } formnovalidate data-suggests { "Draft it from a colleague's answer" }
                button.quiet formaction={ "/gaps/" (id) "/dismiss" } formnovalidate data-confirm="Take this off the list, with no article?" { "Dismiss" }
            }
        }
    }
}

#[derive(Deserialize)]
struct Written {
    article: String,
    contains: String,
}

async fn close(
    Visit { gateway, member, .. }: Visit,
    Path(id): Path<i64>,
    Form(written): Form<Written>,
) -> Result<Done> {
    let contains = Vec::from_iter(given(&written.contains).map(String::from));
    let files = gaps::close(&gateway, &member, id, Some((&written.article, contains))).await?;
    Ok(Done::say(format!("Wrote {}.", files.join(" and "))).at("/gaps"))
}

async fn dismiss(Visit { gateway, member, .. }: Visit, Path(id): Path<i64>) -> Result<Done> {
    gaps::close(&gateway, &member, id, None).await?;
    Ok(Done::say("It is off the list.").at("/gaps"))
}

/// Drafts an article. The script puts the response's text into the text box.
async fn draft(Visit { gateway, member, .. }: Visit, Path(id): Path<i64>) -> Result<Done> {
    Ok(Done::say(gaps::draft(&gateway, &member, id).await?))
}
