//! "Why this reply": what the model was given, and what it did.

use std::collections::BTreeSet;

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
use crate::operations::reasons::{self, Reasons, ReplyState};
use crate::store::{LayerText, RunReport, Trace, TracedLayer};

pub fn routes() -> Router {
    Router::new().route("/messages/{persona}/{message}/why", get(page))
}

async fn page(visit: Visit, Path((persona, id)): Path<(String, String)>) -> Result<Markup> {
    let reasons = reasons::of(&visit.gateway, &persona, &id).await?;
    let (state, edited) = reasons::reply_state(&visit.gateway, &persona, &reasons).await?;
    let Reasons { answered, reply, run, trace, memories, calls } = reasons;
    let Trace { memories: recalled, summaries: threads, .. } = trace.clone().unwrap_or_default();
    let gone = recalled.iter().filter(|id| memories.iter().all(|memory| memory.id != **id)).count();
    let mut summaries = Vec::new();
    for thread in threads.into_iter().collect::<BTreeSet<_>>() {
        summaries.extend(visit.gateway.hub.stored_summaries(None, Some(thread), u32::MAX).await?);
    }
    let sources = trace.as_ref().map(crate::harness::sources::shown_in).unwrap_or_default();
    let name = visit.gateway.personas.name_of(&persona);
    let content = html! {
        (back(&format!("{}#{id}", thread_path(&persona, &answered.thread)), "Thread"))
        (heading("Why this reply", subject(&answered.message.subject), html! {}))
        @if let Some(run) = &run { (figures(run)) }
        div.columns {
            section.card.padded.stack {
                h3 { (answered.message.speaker.contact.label()) " wrote" } (plain(answered.message.own_words()))
            }
            section.card.padded.stack.ours { (outcome(&name, reply.as_deref(), &state, edited.as_deref())) }
        }
        h2 { "Sources" }
        div.card.padded.stack #sources {
            @for source in &sources {
                details.fold {
                    summary { (source.name) }
                    pre { (source.text) }
                    a.small href=(super::knowledge::file_path(&persona, &source.name)) { "The file as it is now" }
                }
            }
            @if sources.is_empty() { p.muted { "Its prompt had nothing from its knowledge." } }
        }
        h2 { "Memories recalled" }
        div.card.rows #memories data-live {
            @for memory in &memories { (facts::row(&visit.gateway, memory, true)) }
            @for summary in &summaries { (super::summaries::row(summary)) }
            @if !summaries.is_empty() { p.row.muted { "Summaries are shown as they are now." } }
            @if gone > 0 {
                p.row.muted { (counted(gone, "memory has", "memories have")) " been corrected or forgotten since." }
            }
            @if recalled.is_empty() && memories.is_empty() && summaries.is_empty() { p.row.muted { "None." } }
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

fn outcome(name: &str, reply: Option<&str>, state: &ReplyState, edited: Option<&str>) -> Markup {
    let mark = match state {
        ReplyState::Sent | ReplyState::None | ReplyState::Erased => None,
        ReplyState::Queued => Some(badge(Tone::Warn, "Not delivered yet")),
        ReplyState::Draft => Some(badge(Tone::Warn, "Waits for approval")),
        ReplyState::Rejected => Some(badge(Tone::Bad, "Rejected, and never sent")),
        ReplyState::Undelivered => Some(badge(Tone::Bad, "Never delivered")),
    };
    html! {
        div.line.wrap { h3 { (name) @if mark.is_some() || edited.is_some() { " wrote" } @else { " answered" } } (mark.unwrap_or_default()) }
        @match (state, reply) {
            (ReplyState::Erased, _) => p.muted { "Its reply was erased when somebody was forgotten." },
            (_, Some(reply)) => (markdown(reply)),
            (_, None) => p.muted { "It sent no reply." },
        }
        @if let Some(edited) = edited { h3 { "A person changed it to" } (markdown(edited)) }
    }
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
                    span.muted { (counted(tokens, "token", "tokens")) }
                }
                (content)
            }
        }
    };
    html! {
        @for TracedLayer { name, tokens, text } in &trace.layers {
            (layer(name, *tokens, match text {
                LayerText::Own(text) | LayerText::Shared(text) => html! { pre { (text) } },
                LayerText::NotKept if name == "errand" => html! {
                    p.muted { "The brief of its errand. Admins can read that on the page of errands." }
                },
                LayerText::NotKept => html! {
                    p.muted { "What is listed above. No copy is kept, so that forgetting leaves none." }
                },
            }))
        }
        (layer("conversation", trace.turn_tokens, html! {
            p.muted {
                (counted(trace.turns, "turn", "turns")) " of this thread that all its readers were party to."
            }
        }))
        p.muted.small { "These sizes are estimates. " a href={ "/personas/" (persona) } { "Edit the persona" } }
    }
}
