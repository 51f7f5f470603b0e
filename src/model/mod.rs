//! Language and embedding models. Nothing here knows of mail, personas or the store.

mod chat;
mod cloud;
mod embedder;
mod endpoint;
#[cfg_attr(not(feature = "embedded-models"), path = "left_out.rs")]
mod local;
mod settings;
mod text;

pub use chat::{Document, Error, Grounding, Image, Request, Response, ToolCall, ToolSpec, Turn, Usage};
pub use embedder::{Embedder, EmbeddingSettings};
#[cfg(feature = "embedded-models")]
pub use local::{continue_text, leave_a_core_free};
use postal::retry::Failure;
pub use settings::{Provider, Settings};
pub use text::{estimate_tokens, passages};

/// The embedded models that are used unless another is named.
const WRITER: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// Every model that a gateway uses. Nothing is built or loaded before its first use.
#[derive(Default)]
pub struct Models {
    embedded: local::Answerer,
}

impl Models {
    pub fn new() -> Self {
        Self::default()
    }

    /// Downloads and converts the embedded model, so that the first mail does not wait for it.
    pub async fn prepare(&self, settings: &Settings) -> anyhow::Result<()> {
        if settings.is_embedded() {
            self.embedded.prepare(settings.model_name()).await?;
        }
        Ok(())
    }

    /// One call to the model. Retrying is the caller's job.
    pub async fn complete(&self, settings: &Settings, request: &Request) -> Result<Response, Error> {
        if settings.is_embedded() {
            return Ok(self.embedded.answer(settings, &request.grounding).await.map_err(Failure::temporary)?);
        }
        cloud::complete(settings, request).await
    }
}
