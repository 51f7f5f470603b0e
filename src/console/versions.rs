//! Earlier versions of a persona's files and settings, and restoring them.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Query};
use axum::routing::{get, post};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use crate::gateway::Gateway;
use crate::operations::editing::{self, Saving};
use crate::operations::not_found;

pub fn routes() -> Router {
    Router::new().route("/personas/{id}/versions", get(page)).route("/personas/{id}/versions/{version}", post(restore))
}

/// Saves a piece, and records both the previous and the typed text as versions, even if the save conflicts. Without
/// `base`, it overwrites the current version.
pub async fn save_with_versions(
    gateway: Arc<Gateway>,
    persona: &str,
    name: &str,
    base: Option<String>,
    text: String,
) -> Result<Saving> {
    let (persona, piece) = (gateway.personas.select(persona)?, name.parse()?);
    let (hub, id, current) = (gateway.hub.clone(), persona.id().to_owned(), editing::read(&gateway, &persona, &piece)?);
    let (base, typed) = (base.unwrap_or(current.version), text.clone());
    hub.keep_version(&id, name, current.text, false).await?;
    let saving = tokio::task::spawn_blocking(move || editing::save(&gateway, &persona, &piece, &base, &text)).await??;
    hub.keep_version(&id, name, typed, true).await?;
    Ok(saving)
}

#[derive(Deserialize)]
struct Named {
    piece: String,
}

async fn page(visit: Visit, Path(id): Path<String>, Query(Named { piece }): Query<Named>) -> Result<Markup> {
    let (gateway, editor) = (&*visit.gateway, format!("/personas/{id}"));
    let persona = gateway.personas.get(&id).ok_or(not_found("persona"))?;
    let (current, versions) =
        (editing::read(gateway, &persona, &piece.parse()?)?, gateway.hub.versions_of(&id, &piece).await?);
    let content = html! {
        (back(&link(&editor, &[("file", &piece)]), persona.profile.name()))
        (heading(&format!("Versions of {piece}"), "The latest 20 that this editor has saved or found in the file.", html! {}))
        div.stack {
            @for version in &versions {
                section.card.padded.stack {
                    div.line {
                        b.grow { @if version.typed { "Typed here, " } @else { "Found in the file, " } (time(version.at)) }
                        @if version.text == current.text {
                            (badge(Tone::Good, "In use"))
                        } @else {
                            (action(&link(&format!("{editor}/versions/{}", version.id), &[("piece", &piece)]), "Restore"))
                        }
                    }
                    pre { (version.text) }
                }
            }
            @if versions.is_empty() { div.card { (empty("No versions yet", "One is kept each time you edit it here.")) } }
        }
    };
    visit.page(Section::Personas, "Versions", content).await
}

async fn restore(
    Visit { gateway, .. }: Visit,
    Path((id, version)): Path<(String, i64)>,
    Query(Named { piece }): Query<Named>,
) -> Result<Done> {
    let kept = gateway.hub.versions_of(&id, &piece).await?.into_iter().find(|kept| kept.id == version);
    match save_with_versions(gateway, &id, &piece, None, kept.ok_or(not_found("version any more"))?.text).await? {
        Saving::Saved(_) => Ok(Done::say("Restored.").at(link(&format!("/personas/{id}"), &[("file", &piece)]))),
        Saving::Overtaken(_) => Err(anyhow::anyhow!("the file has just changed; look at it again").into()),
    }
}
