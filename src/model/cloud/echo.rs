//! A model's reasoning, which is stored with its tool call and sent back with the tool's result.

use genai::chat::ContentPart;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::request::Call;
use crate::model::{ToolCall, Turn};

/// What [`ToolCall::echo`] holds.
#[derive(Default, Serialize, Deserialize)]
pub struct Echo {
    pub model: String,
    /// The [`digest`] of the prompt that produced this reasoning.
    #[serde(default)]
    pub prompt: String,
    pub reasoning: Vec<ContentPart>,
    pub signatures: Option<Vec<String>>,
    /// Unsigned reasoning, which stays valid if the prompt changes.
    #[serde(default)]
    pub plain: Option<String>,
}

impl Echo {
    /// Returns the call's reasoning, or an empty one if the model has changed, since no model accepts another's.
    pub fn of(tool_call: &ToolCall, call: &Call<'_>) -> Self {
        Self::deserialize(&tool_call.echo).ok().filter(|echo| echo.model == call.choice.describe()).unwrap_or_default()
    }

    pub fn is_signed(&self) -> bool {
        !self.reasoning.is_empty() || self.signatures.is_some()
    }
}

/// Hashes the prompt up to `turns`. Anthropic ties a reasoning signature to its prompt, and refuses it with any other.
pub fn digest(call: &Call<'_>, turns: usize) -> String {
    let mut digest = Sha256::new();
    let mut add = |bytes: &[u8]| digest.update(Sha256::digest(bytes));
    call.request.system.iter().for_each(|layer| add(layer.as_bytes()));
    call.tools().for_each(|tool| add(format!("{} {} {}", tool.name, tool.description, tool.schema).as_bytes()));
    for turn in call.request.turns.iter().take(turns) {
        let (Turn::User { text, .. } | Turn::Assistant { text, .. } | Turn::ToolResult { text, .. }) = turn;
        add(text.as_bytes());
        match turn {
            Turn::User { images, .. } if call.takes_images() => images.iter().for_each(|image| add(&image.bytes)),
            Turn::Assistant { calls, .. } => calls.iter().for_each(|call| add(call.id.as_bytes())),
            _ => {}
        }
    }
    data_encoding::HEXLOWER.encode(&digest.finalize())
}
