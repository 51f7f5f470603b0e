//! Hybrid search: keywords, vectors and one hop in the graph.

use std::time::Duration;

use serde::Serialize;
use tokio::sync::Mutex;

use super::query::Query;
use super::rank::{Evidence, rank};
use crate::gateway::Gateway;
use crate::model::Embedder;
use crate::store::memory::{Memory, Scope, Term};
use crate::store::{Error, Result};

/// How long a run waits for the query's embedding before it falls back to keyword search.
pub const PATIENCE: Duration = Duration::from_secs(3);

/// More memories than this are ranked on a blocking thread, so that other people's mail does not wait.
const RANKED_INLINE: usize = 2000;

/// Searches across everybody's memories run one at a time, so that they never use up the hub's read connections.
static WIDE_SEARCH: Mutex<()> = Mutex::const_new(());

#[derive(Serialize)]
pub struct Hit {
    #[serde(flatten)]
    pub memory: Memory,
    pub score: f32,
}

/// Returns the best `limit` memories in `scope` for `text`. The query is embedded only if the scope has vectors.
pub async fn search(
    gateway: &Gateway,
    scope: &Scope,
    text: &str,
    limit: usize,
    patience: Duration,
) -> Result<Vec<Hit>> {
    let embedder = Embedder::new(&gateway.config.memory.embeddings);
    search_with(gateway, scope, text, limit, |text| embed(embedder, text, patience)).await
}

/// As [`search`], with the query's vector from `embed`.
pub async fn search_with<F: Future<Output = Option<Vec<f32>>>>(
    gateway: &Gateway,
    scope: &Scope,
    text: &str,
    limit: usize,
    embed: impl FnOnce(String) -> F,
) -> Result<Vec<Hit>> {
    let (hub, settings) = (&gateway.hub, &gateway.config.memory);
    let model = Embedder::new(&settings.embeddings).model_id();
    let has_vectors = match settings.vectors {
        true => hub.has_vectors(scope, &model).await?,
        false => hub.has_memories(scope).await?.then_some(false),
    };
    let Some(has_vectors) = has_vectors else { return Ok(Vec::new()) };

    let query = Query::parse(text);
    let terms = |term: fn(&str) -> Term| query.keywords.iter().map(|word| term(word)).collect();
    let voices = hub.postings(scope, terms(Term::voice)).await?;
    let names: Vec<_> =
        query.keywords.iter().zip(&voices).filter(|(_, lines)| !lines.is_empty()).map(|(name, _)| name).collect();

    let vector = if has_vectors { embed(query.without(&names)).await } else { None };
    let turn = if scope.is_everyones() { Some(WIDE_SEARCH.lock().await) } else { None };
    let candidates = hub.candidates(scope, &model, vector.as_deref()).await?;
    let keywords = match scope.is_everyones() {
        true => hub.postings_among(candidates.iter().map(|it| it.id).collect(), terms(Term::word)).await?,
        false => hub.postings(scope, terms(Term::word)).await?,
    };
    let (is_large, evidence) = (candidates.len() > RANKED_INLINE, Evidence { keywords, voices, period: query.period });
    let ranking = move || rank(&candidates, &evidence, limit);
    let ranked = match is_large {
        true => tokio::task::spawn_blocking(ranking).await.map_err(|error| Error::NotCommitted(error.to_string()))?,
        false => ranking(),
    };
    drop(turn);
    let memories = hub.recall(scope, ranked.iter().map(|(id, _)| *id).collect()).await?;
    let scores: std::collections::HashMap<_, _> = ranked.into_iter().collect();
    Ok(memories.into_iter().map(|memory| Hit { score: scores[&memory.id], memory }).collect())
}

async fn embed(embedder: Embedder, text: String, patience: Duration) -> Option<Vec<f32>> {
    if text.trim().is_empty() {
        return None;
    }
    embed_in_time(embedder, vec![text], patience).await?.pop()
}

pub(crate) async fn embed_in_time(embedder: Embedder, texts: Vec<String>, patience: Duration) -> Option<Vec<Vec<f32>>> {
    // Spawn a task, so that a model that is still loading at the timeout is ready for the next search.
    let embedding = tokio::spawn(async move { embedder.embed(texts).await });
    let fault = match tokio::time::timeout(patience, embedding).await {
        Ok(Ok(Ok(vectors))) => return Some(vectors),
        Ok(Ok(Err(failure))) => failure.to_string(),
        _ => "the embedding model did not answer in time".into(),
    };
    tracing::warn!(fault, "searching by keywords alone");
    None
}
