//! What a tool is given, and what it gives back.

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
    /// What the model had read when it made the call.
    pub exposure: Exposure,
    /// A person has approved this very call.
    pub approved: bool,
    pub background: &'a Background,
    pub step: usize,
    pub input: Value,
}

impl Invocation<'_> {
    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T, Error> {
        arguments(&self.input)
    }

    /// The same when the call is made again after a crash, and for no other call.
    pub fn key(&self) -> String {
        self.run.id().name(Output::ToolCall(self.step))
    }
}

pub(super) fn arguments<T: DeserializeOwned>(input: &Value) -> Result<T, Error> {
    T::deserialize(input).map_err(|error| Error::refused(format!("bad arguments: {error}")))
}

/// The call is replayed to the model with `{}`, as providers demand, so the error quotes what it had written.
pub(super) fn ensure_well_formed(call: &ToolCall) -> Result<(), Error> {
    match &call.arguments {
        Value::Object(_) => Ok(()),
        other => {
            let written = other.as_str().map_or_else(|| other.to_string(), str::to_owned);
            Err(Error::refused(format!("bad arguments: they must be one JSON object, and were: {written:.300}")))
        }
    }
}

/// A call that has ended, as the journal keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Done {
    pub result: ToolResult,
    pub reply: Option<Reply>,
    pub hand_off: Option<HandOff>,
    pub ends_run: bool,
    /// Mail to others, for history.
    pub sent: Option<Record>,
    /// That mail, which is queued in the commit that journals the call.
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

    /// The result holds someone's history, memories or files.
    pub fn private(mut self) -> Self {
        self.result.exposure.private = true;
        self
    }

    /// The result holds text by someone other than the speaker.
    pub fn foreign(mut self) -> Self {
        self.result.exposure.foreign = true;
        self
    }

    /// The result may be a model's own text, so `web_fetch` takes no URL from it.
    pub fn self_made(mut self) -> Self {
        self.result.self_made = true;
        self
    }

    /// The model is not asked again. Unless a call has given a reply, there is none.
    pub fn ending_run(self) -> Self {
        Self { ends_run: true, ..self }
    }

    /// This is sent, and not the model's last text.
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
    /// The gateway's own trouble, which postpones the run.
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
