//! Showing a memory with its provenance, and correcting it inline.

use axum::extract::Path;
use axum::routing::post;
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::parts::*;
use crate::gateway::Gateway;
use crate::memory::Statement;
use crate::operations::{memories, people};
use crate::store::IdentityId;
use crate::store::memory::{Memory, MemoryId, SURE, Tier};

const CHANNEL: &str = "console";

pub fn routes() -> Router {
    Router::new()
        .route("/memories/{id}/correct", post(correct))
        .route("/personas/{id}/memories", post(add_public))
        .route("/people/{id}/memories", post(add))
}

pub fn row(gateway: &Gateway, Memory { id, note, owner_name, superseded_by }: &Memory, with_owner: bool) -> Markup {
    let origin = match (note.source.tool.as_str(), note.tier) {
        _ if note.is_correction() => "Corrected by you".into(),
        ("operator", _) => "Entered by you".into(),
        (_, Tier::Episode) => "Said".into(),
        ("learner", _) => "Learned".into(),
        (tool, _) => format!("Stored by {tool}"),
    };
    html! {
        div.row.fact {
            div.grow {
                div.plain.superseded[superseded_by.is_some()] dir="auto" { (note.text) }
                div.muted.small {
                    @if with_owner {
                        @if let Some(owner) = note.owner {
                            a href={ "/people/" (owner) } { (owner_name.as_deref().unwrap_or("Someone")) }
                        } @else {
                            "Public"
                        }
                        " · "
                    }
                    (origin)
                    @if let (Some(channel), Some(_)) = (&note.source.channel, &note.source.message) {
                        " on " (channel_name(channel))
                    }
                    " · " (time(note.at))
                    @if let Some(persona) = &note.persona { " · known to " (gateway.personas.name_of(persona)) }
                    @if let Some(message) = &note.source.message { " · " a href={ "/find/" (message) } { "Source" } }
                    @if note.confidence < SURE { " " (badge(Tone::Warn, "Unverified")) }
                    @if superseded_by.is_some() { " " (badge(Tone::Plain, "Superseded")) }
                }
            }
            details.correction {
                summary.button { span { "Correct" } span { "Cancel" } }
                form.stack method="post" action={ "/memories/" (id) "/correct" } {
                    textarea id={ "memory-" (id) } name="text" rows="2" required dir="auto" aria-label="What is true" {
                        (editable(&note.text))
                    }
                    div.line {
                        button.primary { "Save" }
                        a.button.danger href={ "/memories/" (id) "/forget" } { "Forget it" }
                    }
                }
            }
        }
    }
}

#[derive(Deserialize)]
struct Fact {
    text: String,
}

async fn correct(
    Visit { gateway, .. }: Visit,
    Path(id): Path<MemoryId>,
    Form(Fact { text }): Form<Fact>,
) -> Result<Done> {
    let (_, withdrawn) = memories::correct_to(&gateway, id, text, None, CHANNEL).await?;
    Ok(Done::say(
        [vec!["Corrected. Later replies go by your words.".into()], withdrawn.consequences()].concat().join("\n"),
    ))
}

async fn add_public(
    Visit { gateway, .. }: Visit,
    Path(id): Path<String>,
    Form(Fact { text }): Form<Fact>,
) -> Result<Done> {
    let note = memories::operators_note("operator", CHANNEL, None, Some(gateway.personas.select(&id)?.id().into()));
    memories::add(&gateway, Statement { text, ..Statement::default() }, note).await?;
    Ok(Done::say("Remembered. Anyone who writes to this persona may be told."))
}

async fn add(
    Visit { gateway, .. }: Visit,
    Path(id): Path<IdentityId>,
    Form(Fact { text }): Form<Fact>,
) -> Result<Done> {
    if !people::get(&gateway, id).await?.gets_replies() {
        return Err(anyhow::anyhow!("no reply goes to it, so a fact about it would reach nobody").into());
    }
    let note = memories::operators_note("operator", CHANNEL, Some(id), None);
    memories::add(&gateway, Statement { text, ..Statement::default() }, note).await?;
    Ok(Done::say("Remembered."))
}
