//! The system prompt. Stable layers come first and stay byte-identical, so that providers can cache them.

use serde::Serialize;

use super::Context;
use super::budget::fit;
use super::sources::Sources;
use crate::config::Budgets;
use crate::identity;
use crate::model::{Document, estimate_tokens};

pub const KNOWLEDGE: &str = "knowledge";
pub const PASSAGES: &str = "passages";
pub const MEMORY: &str = "memory";
const DIRECTIVES: &str = include_str!("directives.md");

#[derive(Serialize)]
pub struct Layer {
    pub name: &'static str,
    pub text: String,
    pub tokens: usize,
    /// The same for every sender on this channel.
    pub stable: bool,
}

impl Layer {
    fn new(name: &'static str, text: &str, budget: usize, stable: bool) -> Self {
        let text = fit(text, budget);
        Self { name, tokens: estimate_tokens(&text), text, stable }
    }
}

pub fn compile(
    run: &Context<'_>,
    sources: &Sources,
    recollection: &str,
    unanswered: u32,
    budgets: &Budgets,
) -> Vec<Layer> {
    let (persona, profile) = (run.persona, &run.persona.profile);
    let overlay = profile.channel_persona(&run.envelope.message.channel).unwrap_or_default();
    let notes = run.notes().unwrap_or_else(|error| {
        tracing::warn!(error = format!("{error:#}"), "the notes are left out");
        String::new()
    });
    let traits = identity::persona_guidance(profile);
    let personality = fit(&persona.personality(), budgets.persona.saturating_sub(estimate_tokens(&traits) + 1));
    let layers = [
        Layer::new("directives", &DIRECTIVES.replace("{name}", profile.name()), budgets.directives, true),
        Layer::new("persona", &format!("{personality}\n\n{traits}"), budgets.persona, true),
        Layer::new("files", &persona.extra_files().iter().map(wrap).collect::<String>(), budgets.files, true),
        Layer::new(KNOWLEDGE, &sources.stable, budgets.knowledge, true),
        Layer::new("notes", &notes, budgets.notes, true),
        Layer::new("channel", overlay, budgets.channel, true),
        Layer::new(PASSAGES, &sources.chosen, budgets.knowledge.saturating_add(budgets.directives), false),
        Layer::new(MEMORY, recollection, budgets.memory, false),
        Layer::new("speaker", &run.standing().guidance, budgets.directives, false),
        Layer::new("situation", &situation(run, unanswered), budgets.directives, false),
    ];
    layers.into_iter().filter(|layer| !layer.text.is_empty()).collect()
}

pub(super) fn wrap(Document { name, text }: &Document) -> String {
    format!("<knowledge file={name:?}>\n{}\n</knowledge>\n\n", text.trim())
}

/// Holds nothing that a sender chose.
fn situation(run: &Context<'_>, unanswered: u32) -> String {
    let now = chrono::Local::now().format("%A, %-d %B %Y, %H:%M (UTC%:z)");
    let readers = match run.envelope.reply_recipients().len() {
        0 => "Nothing that you write is sent back to this sender.".into(),
        1 => "Your reply goes to one address.".into(),
        several => format!("Your reply goes to {several} addresses."),
    };
    let admin = if run.standing().is_admin() { " The latest message is proven to be from your admin." } else { "" };
    let burst = match unanswered {
        0 => String::new(),
        _ => format!(
            " The last {} messages have no reply yet. Answer them together; a later one overrides an earlier.",
            unanswered + 1
        ),
    };
    format!("It is {now}. {readers}{admin}{burst}")
}
