//! Talking to a persona as any sender. The page holds the conversation; the gateway keeps none of it.

use axum::extract::Path;
use axum::routing::post;
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::parts::*;
use crate::contact::Contact;
use crate::operations::trial::{self, Exchange};
use crate::persona::Persona;

const A_STRANGER: &str = "stranger@example.org";

pub fn routes() -> Router {
    Router::new()
        .route("/personas/{id}/try", post(ask))
        .route("/personas/{id}/try/again", post(async |_: Visit| Done::show(conversation("", &[], html! {}))))
}

pub fn pane(persona: &Persona) -> Markup {
    let path = format!("/personas/{}/try", persona.id());
    html! {
        aside #try {
            h2 { "Try it" }
            form.card.padded.stack method="post" action=(path) {
                label.field { "Write as" input name="from" value=(A_STRANGER) required autocomplete="off"; }
                (conversation("", &[], html! {}))
                textarea #trial-text name="text" rows="3" required dir="auto" aria-label="Your message"
                    placeholder="What are your opening hours?" {}
                div.line {
                    button.primary { "Ask" } button.quiet formaction={ (path) "/again" } formnovalidate { "Start over" }
                }
            }
        }
    }
}

/// Renders the trial so far. Hidden fields carry `sender` and `exchanges` to the next request.
fn conversation(sender: &str, exchanges: &[Exchange], latest: Markup) -> Markup {
    html! {
        div.stack #trial aria-live="polite" {
            input type="hidden" name="earlier_from" value=(sender);
            input type="hidden" name="earlier" value=(serde_json::json!(exchanges).to_string());
            @for Exchange { said, answer } in exchanges {
                div.bubble { (plain(said)) }
                div.bubble.ours {
                    @if answer.is_empty() { p.muted { "It stays silent." } } @else { (markdown(answer)) }
                }
            }
            @if exchanges.is_empty() {
                p.muted {
                    "It answers as it would answer that address, or a user such as telegram:4242. Nothing is sent or \
                     learned."
                }
            }
            (latest)
        }
    }
}

#[derive(Deserialize)]
struct Question {
    from: String,
    earlier: String,
    #[serde(default)]
    earlier_from: String,
    text: String,
}

async fn ask(Visit { gateway, .. }: Visit, Path(id): Path<String>, Form(question): Form<Question>) -> Result<Done> {
    let (persona, mut exchanges) = (gateway.personas.select(&id)?, serde_json::from_str::<Vec<_>>(&question.earlier)?);
    let from: Contact = question.from.parse()?;
    if from.as_str() != question.earlier_from {
        exchanges.clear();
    }
    let rehearsal = trial::ask(&gateway, &persona, &from, &exchanges, &question.text).await?;
    exchanges.push(Exchange { said: question.text, answer: rehearsal.reply.unwrap_or_default() });
    let tokens = u64::from(rehearsal.run.input_tokens) + u64::from(rehearsal.run.output_tokens);
    let latest = html! {
        @for call in &rehearsal.calls { pre { (call) } }
        p.muted.small { (counted(tokens, "token", "tokens")) " in " (duration(rehearsal.run.millis.into())) }
    };
    Ok(Done::show(conversation(from.as_str(), &exchanges, latest)))
}
