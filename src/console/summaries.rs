//! Showing a conversation's summary, and editing or removing it inline.

use axum::extract::Path;
use axum::routing::post;
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::parts::*;
use crate::operations::memories;
use crate::store::memory::{StoredSummary, Summary};

pub fn routes() -> Router {
    Router::new().route("/summaries/{id}/edit", post(edit)).route("/summaries/{id}/remove", post(remove))
}

pub fn row(StoredSummary { id, summary, edited }: &StoredSummary) -> Markup {
    let Summary { conversation, text, at, .. } = summary;
    let readers: Vec<_> = conversation.readers.iter().map(|reader| reader.label()).collect();
    html! {
        div.row.fact {
            div.grow {
                div.plain dir="auto" { (text) }
                div.muted.small {
                    "Summary of " a href=(thread_path(&conversation.persona, &conversation.thread)) { (subject(&summary.subject)) }
                    " · with " (readers.join(", ")) " · " (time(*at))
                    @if *edited { " · edited by you" }
                }
            }
            details.correction {
                summary.button { span { "Edit" } span { "Cancel" } }
                form.stack method="post" action={ "/summaries/" (id) "/edit" } {
                    textarea id={ "summary-" (id) } name="text" rows="4" required dir="auto" aria-label="The summary" {
                        (editable(text))
                    }
                    div.line {
                        button.primary { "Save" }
                        button.danger formaction={ "/summaries/" (id) "/remove" } formnovalidate
                            data-confirm="Remove this summary? Its mail, and what was learned from that, stay." { "Remove it" }
                    }
                }
            }
        }
    }
}

#[derive(Deserialize)]
struct Edit {
    text: String,
}

async fn edit(Visit { gateway, .. }: Visit, Path(id): Path<i64>, Form(Edit { text }): Form<Edit>) -> Result<Done> {
    memories::edit_summary(&gateway, id, Some(&text)).await?;
    Ok(Done::say("Saved. Later messages are added to your text."))
}

async fn remove(Visit { gateway, .. }: Visit, Path(id): Path<i64>) -> Result<Done> {
    memories::edit_summary(&gateway, id, None).await?;
    Ok(Done::say("Removed. Only later messages are summarised."))
}
