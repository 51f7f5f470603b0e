//! How often each topic's drafts were approved unchanged, and the offer to send its replies without approval.

use axum::Router;
use axum::extract::{Path, Query};
use axum::routing::{get, post};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use crate::rules::trust::{self, DRAFTS_JUDGED, USUAL_SAMPLE};

pub fn routes() -> Router {
    Router::new().route("/trust", get(page)).route("/personas/{id}/trust", post(grant))
}

async fn page(visit: Visit) -> Result<Markup> {
    let mut topics = trust::topics(&visit.gateway).await?;
    topics.sort_by_key(|it| {
        std::cmp::Reverse((it.has_lost_trust(), !it.is_trusted && it.has_earned_trust(), it.as_written))
    });
    let about = format!(
        "A label can be let through once all but one of its last {DRAFTS_JUDGED} drafts have gone out as written."
    );
    let content = html! {
        (super::reports::tabs("/trust"))
        (heading("Trust", about, html! {}))
        div.card.rows {
            @for topic in topics.iter().take(4 * PAGE as usize) {
                div.row.wrap {
                    div.grow {
                        b dir="auto" { (topic.label) } span.muted { " · " (visit.gateway.personas.name_of(&topic.persona)) }
                        div.muted.small { (topic.as_written) " of its last " (counted(topic.drafts, "draft", "drafts")) " went out as written" }
                        @if topic.has_lost_trust() {
                            p.notice { "Its drafts now need a person too often. To review them all again, remove its rule." }
                        }
                    }
                    @if topic.is_trusted {
                        (badge(if topic.has_lost_trust() { Tone::Warn } else { Tone::Good }, "Let through"))
                        a href={ "/personas/" (topic.persona) "#rules" } { "Change" }
                    } @else if topic.has_earned_trust() {
                        form method="post" action=(link(&format!("/personas/{}/trust", topic.persona), &[("label", &topic.label)]))
                            data-confirm={ "Send replies labelled “" (topic.label) "” without approval? " (USUAL_SAMPLE) "% will still wait for you." } {
                            button.primary { "Let it through" }
                        }
                    }
                }
            }
            @if topics.is_empty() { (empty("No topics yet", "Label threads, best by a rule, and settle their drafts. Each label is a topic here.")) }
        }
    };
    visit.page(Section::Overview, "Trust", content).await
}

#[derive(Deserialize)]
struct Chosen {
    label: String,
}

async fn grant(
    Visit { gateway, .. }: Visit,
    Path(id): Path<String>,
    Query(Chosen { label }): Query<Chosen>,
) -> Result<Done> {
    trust::grant(&*gateway.personas.select(&id)?, &label)?;
    Ok(Done::say(format!("Replies labelled “{label}” now leave by themselves. The rule is in `rules.toml`."))
        .at("/trust"))
}
