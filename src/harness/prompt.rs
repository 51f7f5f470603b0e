//! Everything that the model is given for one run.

use chrono::{DateTime, Utc};

use super::layers::{self, Layer};
use super::recollection::Recollection;
use super::sources::{PASSAGES, Sources};
use super::{Context, Run, conversation, procedures, tools};
use crate::config::Budgets;
use crate::model::{Grounding, Request, Turn, estimate_tokens};
use crate::store::memory::MemoryId;
use crate::store::{self, Direction, Exposure, LayerText, Record, ToolEvent, Trace, TracedLayer};

/// Bounds the read in a very long thread. In practice no history budget holds this many messages.
const HISTORY_MESSAGES: u32 = 60;

pub struct Prompt {
    pub layers: Vec<Layer>,
    pub turns: Vec<Turn>,
    /// Whether the history, summaries and memories bring private data or other people's text into the run.
    pub exposure: Exposure,
    grounding: Grounding,
    memories: Vec<MemoryId>,
    summaries: Vec<String>,
}

/// The messages and tool calls that precede a message.
#[derive(Default)]
pub struct Scene {
    pub history: Vec<Record>,
    pub events: Vec<ToolEvent>,
    /// Set when a past message is replayed. Anything remembered at or after this time is left out.
    pub until: Option<DateTime<Utc>>,
}

impl Scene {
    pub(super) async fn before(run: &Context<'_>) -> store::Result<Self> {
        let (history, events) = run.earlier(HISTORY_MESSAGES).await?;
        Ok(Self { history, events, until: None })
    }
}

impl Prompt {
    pub async fn compile(run: &Run<'_>, budgets: &Budgets, with_images: bool) -> store::Result<Self> {
        let run = &Context::load(run).await?;
        Self::compile_scene(run, &Scene::before(run).await?, budgets, with_images).await
    }

    pub(super) async fn compile_scene(
        run: &Context<'_>,
        Scene { history, events, until }: &Scene,
        budgets: &Budgets,
        with_images: bool,
    ) -> store::Result<Self> {
        let message = &run.envelope.message;
        let events: Vec<_> = events.iter().filter(|event| tools::is_visible(run, event)).cloned().collect();
        let images = if with_images { run.images.to_vec() } else { Vec::new() };
        let mut turns = conversation::turns(history, &events, message, images, budgets);
        if let Some(Turn::User { text, images }) = turns.last_mut().filter(|_| with_images) {
            for (name, photo) in run.earlier_photos(history).await {
                images.push(photo);
                *text += &format!(
                    "\n[Image {} is {:?}, from an earlier message.]",
                    images.len(),
                    conversation::defuse(&name)
                );
            }
        }

        let words = message.own_words().trim();
        let query = format!("{words}\n{}", message.subject);
        let sources = Sources::select(run, history, budgets.knowledge).await?;
        // An errand's run writes to both the principal and the outsider, so it gets no memories of either.
        let memory_budget = if run.outsiders_errand().is_some() { 0 } else { budgets.memory };
        let recollection = Recollection::gather(run, &query, &turns, memory_budget, *until).await?;
        let procedures = procedures::select(run, history).await;
        let is_foreign =
            |record: &Record| record.direction == Direction::Inbound && !run.is_by_speaker(&record.message);
        Ok(Self {
            layers: layers::compile(run, &sources, (&recollection.text, &procedures), run.unanswered().await?, budgets),
            turns,
            exposure: Exposure {
                private: recollection.private || sources.is_private || !history.is_empty(),
                foreign: recollection.foreign || history.iter().any(is_foreign),
            },
            memories: recollection.memories,
            summaries: recollection.summaries,
            grounding: Grounding {
                question: if words.is_empty() { &message.subject } else { words }.into(),
                documents: sources.documents.into_iter().chain(recollection.facts).collect(),
            },
        })
    }

    pub fn trace(&self) -> Trace {
        let traced = |Layer { name, text, tokens, stable }: &Layer| {
            let text = match *name {
                layers::MEMORY | layers::ERRAND => LayerText::NotKept,
                _ if *stable || [PASSAGES, layers::PROCEDURES].contains(name) => LayerText::Shared(text.clone()),
                _ => LayerText::Own(text.clone()),
            };
            TracedLayer { name: name.to_string(), tokens: *tokens, text }
        };
        let tokens =
            |(Turn::User { text, .. } | Turn::Assistant { text, .. } | Turn::ToolResult { text, .. }): &Turn| {
                estimate_tokens(text)
            };
        Trace {
            layers: self.layers.iter().map(traced).collect(),
            memories: self.memories.clone(),
            summaries: self.summaries.clone(),
            turns: self.turns.len(),
            turn_tokens: self.turns.iter().map(tokens).sum(),
        }
    }

    pub fn into_request(self) -> Request {
        Request {
            stable_layers: self.layers.iter().take_while(|layer| layer.stable).count(),
            system: self.layers.into_iter().map(|layer| layer.text).collect(),
            turns: self.turns,
            grounding: self.grounding,
            ..Request::default()
        }
    }
}
