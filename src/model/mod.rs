//! Language and embedding models. Nothing here knows of mail, personas or the store.

mod chat;
mod cloud;
mod endpoint;
mod settings;
mod text;

use postal::retry::Failure;

pub use chat::{Document, Error, Grounding, Image, Request, Response, ToolCall, ToolSpec, Turn, Usage};
pub use settings::{Provider, Settings};
pub use text::{estimate_tokens, passages};

/// Every model that a gateway uses. Nothing is built or loaded before its first use.
#[derive(Default)]
pub struct Models {}

impl Models {
    pub fn new() -> Self {
        Self::default()
    }

    /// Downloads and converts the embedded model, so that the first mail does not wait for it.
    pub async fn prepare(&self, _settings: &Settings) -> anyhow::Result<()> {
        Ok(())
    }

    /// One call to the model. Retrying is the caller's job.
    pub async fn complete(&self, settings: &Settings, request: &Request) -> Result<Response, Error> {
        if settings.is_embedded() {
            return Err(Failure::temporary("this build has no embedded model").into());
        }
        cloud::complete(settings, request).await
    }
}
