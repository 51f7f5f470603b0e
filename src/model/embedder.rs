//! Turns texts into vectors whose dot product measures how similar their meanings are.

use postal::retry::Failure;
use serde::{Deserialize, Deserializer, Serialize};

use super::endpoint::Endpoint;
use super::settings::given;
use super::{ENCODER, Provider, cloud, local};

/// Texts are cut to this length, which is more than MiniLM reads and within OpenAI's limit.
const MAX_CHARS: usize = 3000;

/// The `[memory.embeddings]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EmbeddingSettings {
    #[serde(deserialize_with = "embedding_provider")]
    pub provider: Provider,
    pub name: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
}

fn embedding_provider<'de, D: Deserializer<'de>>(input: D) -> Result<Provider, D::Error> {
    match Provider::try_from(String::deserialize(input)?) {
        Ok(provider @ (Provider::Embedded | Provider::OpenAi)) => Ok(provider),
        _ => Err(serde::de::Error::custom("use `embedded`, or `openai` with the base_url of any compatible server")),
    }
}

/// Embeds texts, loading the model on first use. All embedders in a process share one copy of a model.
#[derive(Clone, Debug)]
pub struct Embedder {
    settings: EmbeddingSettings,
    is_rough: bool,
}

impl Embedder {
    pub fn new(settings: &EmbeddingSettings) -> Self {
        Self { settings: settings.clone(), is_rough: false }
    }

    /// Lets the embedded model compute in 8 bits, which is quicker. The vectors stay comparable with exact ones.
    pub(crate) fn rough(self) -> Self {
        Self { is_rough: true, ..self }
    }

    /// Identifies the model. Two vectors are comparable only if they come from the same model id.
    pub fn model_id(&self) -> String {
        format!("{}:{}", self.settings.provider, self.name())
    }

    /// Returns one unit vector for each text, in order. Long texts are truncated.
    pub async fn embed(&self, mut texts: Vec<String>) -> Result<Vec<Vec<f32>>, Failure> {
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        for text in &mut texts {
            text.truncate(text.char_indices().nth(MAX_CHARS).map_or(text.len(), |(at, _)| at));
        }
        if self.settings.provider == Provider::Embedded {
            let vectors = match self.is_rough {
                true => local::embed_roughly(self.name(), texts).await,
                false => local::embed(self.name(), texts).await,
            };
            return vectors.map_err(Failure::temporary);
        }
        cloud::embed(&self.endpoint().map_err(Failure::temporary)?, self.name(), &texts).await
    }

    /// Embeds one word, which downloads the model or calls its server.
    pub async fn check(&self) -> Result<(), String> {
        if self.settings.provider != Provider::Embedded {
            self.endpoint()?.check()?;
        }
        self.embed(vec!["check".into()]).await.map(drop).map_err(|failure| failure.to_string())
    }

    fn name(&self) -> &str {
        let embedded = self.settings.provider == Provider::Embedded;
        given(&self.settings.name).unwrap_or(if embedded { ENCODER } else { "text-embedding-3-small" })
    }

    fn endpoint(&self) -> Result<Endpoint, String> {
        Endpoint::new(self.settings.provider, given(&self.settings.base_url), given(&self.settings.api_key_env))
    }
}
