//! "Why this reply": what the model was given, and what it did.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use indicatif::HumanCount;
use maud::{Markup, html};

use super::access::Visit;
use super::answers::Result;
use super::facts;
use super::frame::Section;
use super::parts::*;
use crate::operations::reasons::{self, Reasons};
use crate::store::{LayerText, RunReport, Trace, TracedLayer};

pub fn routes() -> Router {
    Router::new().route("/messages/{persona}/{message}/why", get(page))
}

async fn page(visit: Visit, Path((persona, id)): Path<(String, String)>) -> Result<Markup> {
    let Reasons { answered, reply, run, trace, memories, calls } = reasons::of(&visit.gateway, &persona, &id).await?;
    let Trace { memories: recalled, summaries, .. } = trace.clone().unwrap_or_default();
    let gone = (recalled.len() - memories.len()) as u64;
    let name = visit.gateway.personas.name_of(&persona);
    let content = html! {
        (back(&format!("{}#{id}", thread_path(&persona, &answered.thread)), "Thread"))
        (heading("Why this reply", subject(&answered.message.subject), html! {}))
        @if let Some(run) = &run { (figures(run)) }
        div.columns {
            section.card.padded.stack {
                h3 { (answered.message.speaker.contact.label()) " wrote" } (plain(answered.message.own_words()))
            }
            section.card.padded.stack.ours {
                h3 { (name) " answered" }
                @if let Some(reply) = &reply { (markdown(reply)) } @else { p.muted { "It sent no reply." } }
            }
        }
        h2 { "Memories recalled" }
        div.card.rows #memories data-live {
            @for memory in &memories { (facts::row(&visit.gateway, memory, true)) }
            @for thread in &summaries {
                a.row href=(thread_path(&persona, thread)) {
                    @if *thread == answered.thread {
                        "The summary of this thread"
                    } @else {
                        "The summary of an earlier thread"
                    }
                }
            }
            @if gone > 0 {
                p.row.muted { (counted(gone, "memory has", "memories have")) " been corrected or forgotten since." }
            }
            @if recalled.is_empty() && summaries.is_empty() { p.row.muted { "None." } }
        }
        h2 { "Tool calls" }
        div.card.padded.stack {
            @for call in &calls { (tool_call(call)) }
            @if calls.is_empty() { p.muted { "None." } }
        }
        h2 { "The prompt, by layer" }
        div.card.padded.stack {
            @if let Some(trace) = &trace {
                (layers(trace, &persona))
            } @else {
                p.muted { "No prompt is recorded for this message." }
            }
        }
    };
    visit.page(Section::Inbox, "Why this reply", content).await
}

fn figures(run: &RunReport) -> Markup {
    let figures = [
        ("Model", run.model.clone()),
        ("Calls", run.model_calls.to_string()),
        ("Tokens in", HumanCount(run.input_tokens.into()).to_string()),
        ("Tokens out", HumanCount(run.output_tokens.into()).to_string()),
        ("Time", duration(run.millis.into())),
    ];
    html! { dl.card.padded.figures { @for (name, value) in figures { div { dt { (name) } dd { (value) } } } } }
}

fn layers(trace: &Trace, persona: &str) -> Markup {
    let largest = trace.layers.iter().map(|layer| layer.tokens).fold(trace.turn_tokens, usize::max);
    let layer = |name: &str, tokens: usize, content: Markup| {
        html! {
            details.fold.layer {
                summary {
                    b { (capitalised(name)) }
                    meter value=(tokens) max=(largest) aria-hidden="true" {}
                    span.muted { (counted(tokens as u64, "token", "tokens")) }
                }
                (content)
            }
        }
    };
    html! {
        @for TracedLayer { name, tokens, text } in &trace.layers {
            (layer(name, *tokens, match text {
                LayerText::Own(text) | LayerText::Shared(text) => html! { pre { (text) } },
                LayerText::NotKept => html! {
                    p.muted { "What is listed above. No copy is kept, so that forgetting leaves none." }
                },
            }))
        }
        (layer("conversation", trace.turn_tokens, html! {
            p.muted {
                (counted(trace.turns as u64, "turn", "turns")) " of this thread that all its readers were party to."
            }
        }))
        p.muted.small { "These sizes are estimates. " a href={ "/personas/" (persona) } { "Edit the persona" } }
    }
}
