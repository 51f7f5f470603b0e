//! Everything that the model is given for one run.

use super::layers::{self, Layer};
use super::{Run, conversation};
use crate::config::Budgets;
use crate::model::{Grounding, Request, Turn};
use crate::store;

/// More than any history budget holds in practice; it bounds the read in a very long thread.
const HISTORY_MESSAGES: u32 = 60;

pub struct Prompt {
    pub layers: Vec<Layer>,
    pub turns: Vec<Turn>,
    grounding: Grounding,
}

impl Prompt {
    pub async fn compile(run: &Run<'_>, budgets: &Budgets, with_images: bool) -> store::Result<Self> {
        let message = &run.envelope.message;
        let mut history = Vec::new();
        // A thread is named after its first message, which has no history to read.
        if run.thread != run.id {
            let store = run.gateway.histories.of(run.persona.id()).await?;
            history = store.turns(run.thread, &run.standing.audience, HISTORY_MESSAGES).await?;
            history.retain(|record| record.id != run.id);
        }
        let documents = run.persona.knowledge();
        let images = if with_images { run.images.clone() } else { Vec::new() };
        let question = Some(message.own_words().trim()).filter(|words| !words.is_empty()).unwrap_or(&message.subject);
        Ok(Self {
            layers: layers::compile(run, &documents, budgets),
            turns: conversation::turns(&history, message, images, budgets),
            grounding: Grounding { question: question.into(), documents },
        })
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
