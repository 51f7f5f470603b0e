//! Language and embedding models. This module does not depend on mail, personas or the store.

mod abilities;
mod chat;
mod cloud;
pub(crate) mod discovery;
mod embedder;
mod endpoint;
mod health;
#[cfg_attr(not(feature = "embedded-models"), path = "left_out.rs")]
mod local;
mod settings;
mod text;
mod tuning;

pub(crate) use abilities::Abilities;
pub(crate) use chat::CallError;
pub use chat::{Document, Error, Grounding, Image, Request, Response, ToolCall, ToolSpec, Turn, Usage};
pub(crate) use cloud::split_fix;
pub use embedder::{Embedder, EmbeddingSettings};
pub(crate) use health::Health;
#[cfg(feature = "embedded-models")]
pub use local::{continue_text, leave_a_core_free};
use postal::retry::Failure;
pub use settings::{Provider, Settings};
pub use text::{estimate_tokens, passages};
pub(crate) use text::{pieces, sections};
pub(crate) use tuning::{Choice, Tuning};

/// The default embedded models.
const WRITER: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub(crate) const MULTILINGUAL_ENCODER: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
/// The embedded model that is large enough to be given the full prompt.
pub(crate) const LARGE_WRITER: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";

/// Every model that a gateway uses. Nothing is built or loaded before its first use.
#[derive(Default)]
pub struct Models {
    embedded: local::Answerer,
    known: abilities::Known,
    calls: health::Calls,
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

    /// Asks the model for one answer. Retrying after a failure is up to the caller.
    pub async fn complete(&self, settings: &Settings, request: &Request) -> Result<Response, Error> {
        self.ask(settings.into(), request).await.map_err(CallError::into_error)
    }

    /// Asks for one answer. If a refusal shows that the model lacks a feature, the request is repeated without it.
    pub(crate) async fn ask(&self, choice: Choice<'_>, request: &Request) -> Result<Response, CallError> {
        let mut abilities = self.abilities(choice).await?;
        let call = self.calls.begin(choice);
        let answer = self.ask_with(choice, &mut abilities, request).await;
        // An oversized prompt or a cut-off answer does not make the model unhealthy.
        call.end(if let Err(CallError::Error(Error::Failed(failure))) = &answer {
            Some(failure.to_string())
        } else {
            None
        });
        answer
    }

    pub(crate) fn health(&self, choice: Choice<'_>) -> Health {
        self.calls.health(choice)
    }

    async fn ask_with(
        &self,
        choice: Choice<'_>,
        abilities: &mut Abilities,
        request: &Request,
    ) -> Result<Response, CallError> {
        if choice.is_embedded() {
            return match abilities.context {
                Some(context) => local::converse(&choice, context, request).await,
                None => Ok(self.embedded.answer(&choice, &request.grounding).await.map_err(Failure::temporary)?),
            };
        }
        let before = abilities.clone();
        let answer = cloud::Server::new(choice)?.answer(abilities, request).await;
        if *abilities != before {
            self.known.put(choice, abilities.clone());
        }
        answer
    }

    /// Returns the model's known abilities. An embedded model has a `context` only if it gets the full prompt.
    pub(crate) async fn abilities(&self, choice: Choice<'_>) -> Result<Abilities, Error> {
        if choice.is_none() {
            return Err(Failure::permanent("this persona has no model; docs/models.md says how to give it one").into());
        }
        if let Some(known) = self.known.get(choice) {
            return Ok(known);
        }
        let abilities = match choice.is_embedded() {
            true => {
                let context = local::context(choice).map_err(Failure::temporary)?;
                Abilities { context, lacks_tools: true, ..Abilities::default() }
            }
            false => {
                let call = self.calls.begin(choice);
                let described = async { cloud::Server::new(choice)?.abilities().await }.await;
                described.inspect_err(|error: &Error| call.end(Some(error.to_string())))?
            }
        };
        self.known.put(choice, abilities.clone());
        Ok(abilities)
    }

    /// Drops the model's cached abilities, so that the next call discovers them again.
    pub(crate) fn forget(&self, choice: Choice<'_>) {
        self.known.forget(choice);
    }
}
