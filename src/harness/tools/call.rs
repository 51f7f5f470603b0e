//! The input and the result of a tool call.

use std::fmt::Display;

use postal::retry::Failure;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::background::Background;
use crate::harness::{Context, HandOff, Reply};
use crate::ids::Output;
use crate::model::ToolCall;
use crate::store::{self, CallStatus, Exposure, Parcel, Record, ToolResult};

pub(crate) struct Invocation<'a> {
    pub run: &'a Context<'a>,
    /// The kinds of text that the model had read when it made the call.
    pub exposure: Exposure,
    /// True if a person has approved this call.
    pub approved: bool,
    pub background: &'a Background,
    pub step: usize,
    pub input: Value,
}

impl Invocation<'_> {
    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T, Error> {
        arguments(&self.input)
    }

    /// Returns the call's idempotency key, which is unique to the call and stays the same after a crash.
    pub fn key(&self) -> String {
        self.run.id().name(Output::ToolCall(self.step))
    }
}

pub(super) fn arguments<T: DeserializeOwned>(input: &Value) -> Result<T, Error> {
    T::deserialize(input).map_err(|error| Error::refused(format!("bad arguments: {error}")))
}

/// Rejects arguments that are not a JSON object. Providers require such a call to be replayed with `{}`, so the error
/// quotes what the model wrote.
pub(super) fn ensure_well_formed(call: &ToolCall) -> Result<(), Error> {
    match &call.arguments {
        Value::Object(_) => Ok(()),
        other => {
            let written = other.as_str().map_or_else(|| other.to_string(), str::to_owned);
            Err(Error::refused(format!("bad arguments: they must be one JSON object, and were: {written:.300}")))
        }
    }
}

/// The outcome of a finished call, as stored in the journal.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Done {
    pub result: ToolResult,
    pub reply: Option<Reply>,
    pub hand_off: Option<HandOff>,
    pub ends_run: bool,
    /// The history record of a mail that the call sent to others.
    pub sent: Option<Record>,
    /// The outgoing mail, which is queued in the same transaction that journals the call.
    #[serde(skip)]
    pub parcel: Option<Parcel>,
}

impl Done {
    pub fn text(text: impl Into<String>) -> Self {
        Self::with_status(CallStatus::Done, text)
    }

    pub fn with_status(status: CallStatus, text: impl Into<String>) -> Self {
        Self { result: ToolResult { status, text: text.into(), ..ToolResult::default() }, ..Self::default() }
    }

    pub fn failed(why: impl Display) -> Self {
        Self::with_status(CallStatus::Failed, format!("Error: {why}"))
    }

    pub fn unknown(why: impl Display) -> Self {
        let advice = "It may or may not have taken effect. Do not repeat it; check if you can, and say so.";
        Self::with_status(CallStatus::Unknown, format!("Error: outcome unknown: {why}. {advice}"))
    }

    /// Marks the result as containing someone's history, memories or files.
    pub fn private(mut self) -> Self {
        self.result.exposure.private = true;
        self
    }

    /// Marks the result as containing text by someone other than the speaker.
    pub fn foreign(mut self) -> Self {
        self.result.exposure.foreign = true;
        self
    }

    /// Marks the result as possibly written by a model, so that `web_fetch` accepts no URL from it.
    pub fn self_made(mut self) -> Self {
        self.result.self_made = true;
        self
    }

    /// Ends the run without asking the model again. No reply is sent unless a call has supplied one.
    pub fn ending_run(self) -> Self {
        Self { ends_run: true, ..self }
    }

    /// Sets the reply to send in place of the model's final text.
    pub fn replying(self, reply: Reply) -> Self {
        Self { reply: Some(reply), ..self }
    }

    pub fn handing_off(self, hand_off: HandOff) -> Self {
        Self { hand_off: Some(hand_off), ..self }
    }
}

pub enum Error {
    /// The model is told, and the run goes on.
    Refused(String),
    /// The call waits for a person, who is shown this description.
    NeedsApproval(String),
    /// A failure in the gateway itself, which postpones the run.
    Failed(Failure),
}

impl Error {
    pub fn refused(why: impl Display) -> Self {
        Self::Refused(format!("{why:#}"))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self::Failed(error.into())
    }
}
