//! Provider-independent types for a conversation with a model.

use postal::retry::Failure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The layers of the system prompt, stable ones first.
    pub system: Vec<String>,
    /// How many leading layers are the same in every run, and so are worth caching at the provider.
    pub stable_layers: usize,
    pub turns: Vec<Turn>,
    pub tools: Vec<ToolSpec>,
    /// Asks for an answer that is JSON of this shape.
    pub json_schema: Option<Value>,
    pub grounding: Grounding,
    /// Whether an empty answer is acceptable, because the model has already acted.
    pub may_be_empty: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Turn {
    User { text: String, images: Vec<Image> },
    Assistant { text: String, calls: Vec<ToolCall> },
    ToolResult { call_id: String, name: String, text: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

/// The only input of the small embedded models. Other models never see it.
#[derive(Clone, Debug, Default)]
pub struct Grounding {
    pub question: String,
    pub documents: Vec<Document>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// A JSON object, or the model's raw text if it wrote something else.
    pub arguments: Value,
    /// The model's reasoning, which has to be sent back to it with this call's result.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub echo: Value,
}

impl ToolCall {
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self { id: id.into(), name: name.into(), arguments, echo: Value::Null }
    }
}

/// A model's answer. It has text, tool calls or both, unless the request set `may_be_empty`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub usage: Usage,
}

/// Token counts, including cached and reasoning tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u32,
    pub output: u32,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The prompt is too long or an image was refused: the same request with less in it may succeed.
    #[error("{0}")]
    TooLarge(String),
    #[error(transparent)]
    Failed(#[from] Failure),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::TooLarge(detail) => Self::Permanent { detail },
            Error::Failed(failure) => failure,
        }
    }
}

/// Why a call gave no answer.
#[derive(Debug)]
pub(crate) enum CallError {
    /// The model stopped at the token limit. The partial answer is dropped, but its tokens are still billed.
    CutOff {
        detail: String,
        usage: Usage,
    },
    Error(Error),
}

impl<T: Into<Error>> From<T> for CallError {
    fn from(error: T) -> Self {
        Self::Error(error.into())
    }
}

impl CallError {
    pub fn into_error(self) -> Error {
        match self {
            Self::CutOff { detail, .. } => Failure::temporary(detail).into(),
            Self::Error(error) => error,
        }
    }
}

impl Response {
    /// Returns the JSON object in the text, without the code fence or prose that some models put around it.
    pub(crate) fn json_part(&self) -> &str {
        self.text
            .find('{')
            .zip(self.text.rfind('}'))
            .and_then(|(start, end)| self.text.get(start..=end))
            .unwrap_or_default()
    }
}
