//! Replaces `local` in a build without the `embedded-models` feature. Every function fails with an explanation.

use anyhow::{Result, bail};

use super::{CallError, Choice, Grounding, Request, Response, Settings};

const LEFT_OUT: &str = "this protege was built without the embedded-models feature; \
    choose another provider, or install a full build";

#[derive(Default)]
pub struct Answerer {}

impl Answerer {
    pub async fn prepare(&self, _name: &str) -> Result<()> {
        bail!(LEFT_OUT)
    }

    pub async fn answer(&self, _settings: &Settings, _grounding: &Grounding) -> Result<Response> {
        bail!(LEFT_OUT)
    }
}

pub fn check(_name: &str) -> Result<(), String> {
    Err(LEFT_OUT.into())
}

pub use self::embed as embed_roughly;

pub async fn embed(_name: &str, _texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
    bail!(LEFT_OUT)
}

pub fn context(_choice: Choice<'_>) -> Result<Option<usize>> {
    bail!(LEFT_OUT)
}

pub async fn converse(_settings: &Settings, _context: usize, _request: &Request) -> Result<Response, CallError> {
    Err(postal::retry::Failure::temporary(LEFT_OUT).into())
}
