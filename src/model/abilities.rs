//! What a model supports, learned from its own description or from requests that its server has refused.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Choice, Request, ToolSpec, Turn, estimate_tokens};

/// Learned abilities expire, because the server may be restarted with another model or a larger context.
const LIFETIME: Duration = Duration::from_hours(1);
/// The most tokens that are reserved for the answer when `max_output_tokens` is not set.
const MOST_KEPT_FOR_ANSWER: usize = 4096;
/// The tokens that a chat template adds around each message.
const TOKENS_PER_TURN: usize = 6;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Abilities {
    /// The context size in tokens, for prompt and answer together, if it is known.
    pub context: Option<usize>,
    pub lacks_tools: bool,
    /// The tools that the provider has refused, each with its reason.
    pub refused_tools: Vec<(ToolSpec, String)>,
    /// Whether the server refuses any tool call without `reasoning_content`, even one made for an earlier mail.
    pub(super) demands_reasoning: bool,
    /// Present if the server speaks Ollama's own API.
    pub(super) ollama: Option<Ollama>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Ollama {
    pub sees: bool,
    pub thinks: bool,
}

impl Abilities {
    /// Returns the `tools` that can be sent to this model.
    pub fn usable<'a>(&'a self, tools: &'a [ToolSpec]) -> impl Iterator<Item = &'a ToolSpec> {
        tools.iter().filter(|tool| !self.lacks_tools && self.refused_tools.iter().all(|(refused, _)| refused != *tool))
    }

    /// Estimates whether the request and an answer fit the context. Returns true if the context size is unknown.
    pub fn has_room_for(&self, choice: Choice<'_>, request: &Request) -> bool {
        let Some(context) = self.context else { return true };
        let of_turn = |turn: &Turn| match turn {
            Turn::User { text, .. } | Turn::ToolResult { text, .. } => estimate_tokens(text),
            Turn::Assistant { text, calls } => {
                let calls = calls.iter().map(|call| estimate_tokens(&call.arguments.to_string()));
                estimate_tokens(text) + calls.sum::<usize>()
            }
        };
        let of_tool = |tool: &ToolSpec| estimate_tokens(&tool.description) + estimate_tokens(&tool.schema.to_string());
        let parts = request.system.iter().map(|layer| estimate_tokens(layer));
        let parts = parts.chain(request.turns.iter().map(of_turn)).chain(self.usable(&request.tools).map(of_tool));
        let answer = choice.max_output_tokens.map_or(MOST_KEPT_FOR_ANSWER.min(context / 5), |most| most as usize);
        parts.map(|tokens| tokens + TOKENS_PER_TURN).sum::<usize>() + answer <= context
    }
}

#[derive(Default)]
pub(super) struct Known(Mutex<HashMap<String, (Instant, Abilities)>>);

impl Known {
    pub fn get(&self, choice: Choice<'_>) -> Option<Abilities> {
        let known = self.0.lock();
        known.get(&key(choice)).filter(|(since, _)| since.elapsed() < LIFETIME).map(|(_, known)| known.clone())
    }

    pub fn put(&self, choice: Choice<'_>, abilities: Abilities) {
        self.0.lock().insert(key(choice), (Instant::now(), abilities));
    }

    pub fn forget(&self, choice: Choice<'_>) {
        self.0.lock().remove(&key(choice));
    }
}

pub(super) fn key(choice: Choice<'_>) -> String {
    format!("{} {:?} {:?}", choice.describe(), choice.base_url, choice.tuning)
}
