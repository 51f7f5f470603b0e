//! A field that saves itself to a piece of a persona's files.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Form, Json, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::Result;
use super::parts::*;
use super::versions::save_with_versions;
use crate::operations::editing::{Content, Piece, Reader, Saving};

pub fn routes() -> Router {
    Router::new().route("/personas/{id}/save", post(save))
}

#[derive(Clone, Copy)]
pub enum Control {
    Line {
        placeholder: &'static str,
    },
    /// Free text, which is saved as the user types.
    Prose {
        rows: u8,
    },
    /// Structured text, which is saved only on blur, because a half-finished edit could be valid and take effect.
    Source,
    /// A slider, with the labels for its low and high ends.
    Slider(&'static str, &'static str),
    Choice(&'static [(&'static str, &'static str)]),
    Roles,
}

pub fn field(reader: &Reader, piece: &str, label: Markup, control: Control) -> Markup {
    let Content { text, version } = match piece.parse().and_then(|piece| reader.read(&piece)) {
        Ok(content) => content,
        // The page already reports a broken persona.json once, so just disable the field.
        Err(_) if !matches!(piece.parse(), Ok(Piece::File(_))) && reader.profile_fault().is_some() => {
            return html! { div.field { label.field { (label) input disabled; } } };
        }
        Err(error) => return html! { div.field { (label) p.notice { (explanation(&format!("{error:#}"))) } } },
    };
    let persona = reader.persona;
    let id = format!("{}/{piece}", persona.id());
    html! {
        div.field data-piece=(piece) data-version=(version) data-save={ "/personas/" (persona.id()) "/save" } {
            div.line { label.grow for=(id) { (label) } span.saved.small role="status" {}
                @if matches!(control, Control::Prose { .. } | Control::Source) {
                    a.small href=(link(&format!("/personas/{}/versions", persona.id()), &[("piece", piece)])) { "Versions" }
                }
            }
            @match control {
                Control::Line { placeholder } => {
                    input id=(id) value=(text) placeholder=(placeholder) autocomplete="off";
                }
                Control::Prose { rows } => {
                    textarea id=(id) rows=(rows) dir="auto" autocomplete="off" data-eager { (editable(&text)) }
                }
                Control::Source => {
                    textarea.source id=(id) rows="8" spellcheck="false" autocomplete="off" { (editable(&text)) }
                }
                Control::Slider(low, high) => div.slider {
                    span { (low) }
                    // An unset slider is shown at the middle, because neither adds anything to the prompt.
                    input id=(id) type="range" min="0" max="1" step="0.05" value=(given(&text).unwrap_or("0.5"))
                        autocomplete="off";
                    span { (high) }
                },
                Control::Choice(choices) => select id=(id) autocomplete="off" {
                    (options(&text, choices.iter().copied()))
                },
                Control::Roles => input id=(id) value=(text) list="roles" placeholder="Default" autocomplete="off";,
            }
        }
    }
}

/// Renders the notice that a field shows when its save conflicts with someone else's change.
pub fn conflict_template() -> Markup {
    html! {
        template #overtaken {
            div.notice.stack.overtaken role="alert" {
                b { "Someone changed this in the file while you were editing. Theirs reads:" }
                pre {}
                div.line {
                    button type="button" value="theirs" { "Use theirs" }
                    button type="button" value="mine" { "Keep mine" }
                }
            }
        }
    }
}

#[derive(Deserialize)]
struct Edit {
    piece: String,
    version: String,
    text: String,
}

async fn save(
    Visit { gateway, .. }: Visit,
    Path(id): Path<String>,
    Form(edit): Form<Edit>,
) -> Result<(StatusCode, Json<Content>)> {
    Ok(match save_with_versions(gateway, &id, &edit.piece, Some(edit.version), edit.text).await? {
        Saving::Saved(content) => (StatusCode::OK, Json(content)),
        Saving::Overtaken(theirs) => (StatusCode::CONFLICT, Json(theirs)),
    })
}
