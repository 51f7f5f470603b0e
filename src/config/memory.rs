//! The `[memory]` table.

use std::time::Duration;

use serde::Deserialize;

use crate::model::{self, EmbeddingSettings};

#[derive(Deserialize)]
#[serde(from = "Table")]
pub struct Memory {
    /// Whether episodes, summaries, learning and indexing happen after a run.
    pub synthesis: bool,
    /// How long a conversation must be idle before it is summarised.
    pub quiet: Duration,
    /// `false` leaves search to keywords and the graph, and loads no embedding model.
    pub vectors: bool,
    pub embeddings: EmbeddingSettings,
}

/// `memory.model`, which summarises and learns in place of the model that answers.
#[derive(Default, Deserialize)]
#[serde(from = "Table")]
pub(crate) struct MemoryModel(pub Option<SummaryModel>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a model's name, or a table with the keys of [model]")]
pub(crate) enum SummaryModel {
    /// The name of a model at the same provider as `[model]`.
    Named(String),
    Elsewhere(model::Settings),
}

/// `[memory]` as it is written.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    synthesis: bool,
    #[serde(with = "humantime_serde")]
    quiet: Duration,
    vectors: bool,
    embeddings: EmbeddingSettings,
    model: Option<SummaryModel>,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            synthesis: true,
            quiet: Duration::from_secs(5),
            vectors: true,
            embeddings: Default::default(),
            model: None,
        }
    }
}

impl From<Table> for Memory {
    fn from(Table { synthesis, quiet, vectors, embeddings, .. }: Table) -> Self {
        Self { synthesis, quiet, vectors, embeddings }
    }
}

impl From<Table> for MemoryModel {
    fn from(table: Table) -> Self {
        Self(table.model)
    }
}

impl Default for Memory {
    fn default() -> Self {
        Table::default().into()
    }
}
