use std::time::Duration;

use serde::Deserialize;

use crate::model::EmbeddingSettings;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Memory {
    /// Episodes, summaries, learning and indexing after a run.
    pub synthesis: bool,
    /// How long a conversation must rest before it is summarised.
    #[serde(with = "humantime_serde")]
    pub quiet: Duration,
    /// `false` leaves search to keywords and the graph, and loads no embedding model.
    pub vectors: bool,
    pub embeddings: EmbeddingSettings,
}

impl Default for Memory {
    fn default() -> Self {
        Self { synthesis: true, quiet: Duration::from_secs(5), vectors: true, embeddings: Default::default() }
    }
}
