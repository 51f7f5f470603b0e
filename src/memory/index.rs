//! Computes embedding vectors for new memories, and for all memories when the embedding model has changed.

use std::sync::Arc;

use postal::retry::Failure;
use tokio_util::sync::CancellationToken;

use crate::gateway::Gateway;
use crate::model::Embedder;
use crate::store::memory::Scope;

const BATCH: u32 = 32;

/// Embeds the memories that lack a vector, in `scope` if one is given. Returns how many there were.
pub async fn catch_up(gateway: &Gateway, scope: Option<&Scope>) -> Result<usize, Failure> {
    if !gateway.config.memory.vectors {
        return Ok(0);
    }
    // Every mail adds memories, so their speed matters most. Knowledge is embedded once, and stays exact.
    let embedder = Embedder::new(&gateway.config.memory.embeddings).rough();
    let (model, mut done) = (embedder.model_id(), 0);
    loop {
        let (ids, texts): (Vec<_>, Vec<_>) = gateway.hub.unembedded(scope, &model, BATCH).await?.into_iter().unzip();
        if ids.is_empty() {
            return Ok(done);
        }
        done += ids.len();
        let vectors = embed_all(&embedder, texts).await?;
        gateway.hub.set_vectors(&model, ids.into_iter().zip(vectors).collect()).await?;
    }
}

/// Embeds `texts`. If the model works but refuses one text, that one gets an empty vector and the rest go ahead.
pub(crate) async fn embed_all(embedder: &Embedder, texts: Vec<String>) -> Result<Vec<Vec<f32>>, Failure> {
    match embedder.embed(texts.clone()).await {
        Err(Failure::Permanent { .. }) if embedder.check().await.is_ok() => {}
        result => return result,
    }
    let mut vectors = Vec::new();
    for text in texts {
        vectors.push(match embedder.embed(vec![text]).await {
            Err(Failure::Permanent { .. }) => Vec::new(),
            result => result?.pop().unwrap_or_default(),
        });
    }
    Ok(vectors)
}

pub async fn keep_indexed(gateway: Arc<Gateway>, stop: CancellationToken) {
    if !gateway.config.memory.synthesis {
        return;
    }
    let (mut woken, mut failures) = (gateway.woken.subscribe(), 0);
    let work = async {
        loop {
            if let Err(failure) = catch_up(&gateway, None).await {
                tracing::warn!(%failure, "cannot embed memories; keywords still find them");
                failures += 1;
                tokio::time::sleep(gateway.config.retry.delay(failures)).await;
                continue;
            }
            failures = 0;
            tokio::select! {
                () = gateway.hub.new_memories.notified() => {}
                _ = woken.changed() => {}
            }
        }
    };
    stop.run_until_cancelled(work).await;
}
