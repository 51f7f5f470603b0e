//! The system prompt. Stable layers come first and stay byte-identical, so that providers can cache them.

use serde::Serialize;

use super::Run;
use super::budget::fit;
use crate::config::Budgets;
use crate::model::{Document, estimate_tokens};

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

pub fn compile(run: &Run<'_>, knowledge: &[Document], budgets: &Budgets) -> Vec<Layer> {
    let profile = &run.persona.profile;
    let overlay = profile.channel_persona(&run.envelope.message.channel).unwrap_or_default();
    let layers = [
        Layer::new("directives", &DIRECTIVES.replace("{name}", profile.name()), budgets.directives, true),
        Layer::new("persona", &run.persona.personality(), budgets.persona, true),
        Layer::new("knowledge", &knowledge_text(knowledge), budgets.knowledge, true),
        Layer::new("channel", overlay, budgets.channel, true),
        Layer::new("situation", &situation(run), budgets.directives, false),
    ];
    layers.into_iter().filter(|layer| !layer.text.is_empty()).collect()
}

fn knowledge_text(documents: &[Document]) -> String {
    let wrap =
        |Document { name, text }: &Document| format!("<knowledge file={name:?}>\n{}\n</knowledge>\n\n", text.trim());
    documents.iter().map(wrap).collect()
}

/// Holds nothing that a sender chose.
fn situation(run: &Run<'_>) -> String {
    let now = chrono::Local::now().format("%A, %-d %B %Y, %H:%M (UTC%:z)");
    let readers = match run.envelope.reply_recipients().len() {
        0 => "Nothing that you write is sent back to this sender.".into(),
        1 => "Your reply goes to one address.".into(),
        several => format!("Your reply goes to {several} addresses."),
    };
    let admin = if run.standing.is_admin() { " The latest message is proven to be from your admin." } else { "" };
    format!("It is {now}. {readers}{admin}")
}
