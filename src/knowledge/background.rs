//! Background work on knowledge: reads and embeds changed files, and syncs sites when they are due.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use super::library::{self, Library};
use super::{Knowledge, sites};
use crate::gateway::Gateway;
use crate::persona::Persona;
use crate::store::KnowledgeCache;

/// A debounce delay, since copying a folder or syncing a site causes many changes in a row.
const SETTLE: Duration = Duration::from_millis(200);
const NEWS_EVERY: Duration = Duration::from_secs(1);

pub async fn keep_current(gateway: Arc<Gateway>, stop: CancellationToken) {
    stop.run_until_cancelled(async { tokio::join!(keep_indexed(&gateway), sites::keep_synced(&gateway)) }).await;
}

async fn keep_indexed(gateway: &Gateway) {
    let (mut woken, mut failures, mut known) = (gateway.woken.subscribe(), 0, None);
    let mut unfinished = HashSet::new();
    loop {
        let mut personas = gateway.personas.all();
        let ids: Vec<_> = personas.iter().map(|persona| persona.id().to_owned()).collect();
        if known.replace(ids.clone()).as_ref() != Some(&ids) && gateway.personas.problems().is_empty() {
            library::forget_deleted();
            let _ = KnowledgeCache::forget_all_but(&gateway.workspace.memory(), ids).await;
        }
        personas.retain(|persona| gateway.has_model(persona));
        for persona in &personas {
            if Library::of(gateway, persona).take_change() {
                unfinished.insert(persona.id().to_owned());
                unfinished.extend(gateway.personas.deployments_of(persona).iter().map(|it| it.id().to_owned()));
            }
        }
        for persona in &personas {
            if unfinished.contains(persona.id()) && with_live_updates(gateway, index(gateway, persona)).await {
                unfinished.remove(persona.id());
            }
        }
        unfinished.retain(|id| gateway.personas.get(id).is_some());
        failures = if unfinished.is_empty() { 0 } else { failures + 1 };
        tokio::select! {
            _ = woken.changed() => {}
            () = library::CHANGED.notified() => {}
            () = tokio::time::sleep(gateway.config.retry.delay(failures)), if failures > 0 => {}
        }
        tokio::time::sleep(SETTLE).await;
    }
}

/// Runs `work`, and has the console's pages refresh periodically if it is slow.
async fn with_live_updates(gateway: &Gateway, work: impl Future<Output = bool>) -> bool {
    let (mut work, mut is_slow) = (std::pin::pin!(work), false);
    loop {
        let outcome = tokio::time::timeout(NEWS_EVERY, &mut work).await;
        is_slow |= outcome.is_err();
        if is_slow {
            gateway.woken.send_replace(());
        }
        if let Ok(outcome) = outcome {
            return outcome;
        }
    }
}

/// Reads and embeds the persona's changed files. Returns false if that must be retried.
async fn index(gateway: &Gateway, persona: &Persona) -> bool {
    let (knowledge, progress) = (Knowledge::at_hand(gateway, persona), ProgressBar::hidden());
    for library in &knowledge.libraries {
        library.refresh_if_stale(&progress).await;
    }
    // With synthesis off, embedding is not started automatically, but an index begun by `memory index` is kept current.
    if !gateway.config.memory.synthesis && !knowledge.has_vectors() {
        return true;
    }
    let embedded = knowledge.embed(gateway, &progress).await;
    embedded.inspect_err(|failure| tracing::warn!(%failure, "cannot embed knowledge; keywords still find it")).is_ok()
}
