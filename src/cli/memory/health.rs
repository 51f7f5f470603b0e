//! Memory's part of `status` and `doctor`.

use crate::cli::report::Report;
use crate::gateway::Gateway;
use crate::memory;
use crate::model::Embedder;
use crate::store::Result;
use crate::store::memory::MemoryCounts;

pub async fn counts(gateway: &Gateway) -> Result<MemoryCounts> {
    let settings = &gateway.config.memory;
    let counts = gateway.hub.memory_counts(&Embedder::new(&settings.embeddings).model_id()).await?;
    Ok(MemoryCounts { to_embed: if settings.vectors { counts.to_embed } else { 0 }, ..counts })
}

pub fn describe(MemoryCounts { memories, summaries, to_synthesise, to_embed, dropped }: &MemoryCounts) -> String {
    let pending = [(to_synthesise, "to summarise"), (to_embed, "to embed"), (dropped, "dropped by the learner")];
    let pending = pending.iter().filter(|(count, _)| **count > 0).map(|(count, what)| format!(", {count} {what}"));
    format!("{memories} memories, {summaries} summaries{}", pending.collect::<String>())
}

pub async fn check(report: &mut Report, gateway: &Gateway) {
    for persona in gateway.personas.all() {
        if let Err(error) = memory::notes(&gateway.workspace, persona.id()) {
            report.fault("memory", error, "save it as UTF-8 text");
        }
        for fault in persona.unusable_extra_files() {
            report.fault("personas", fault, "list text files by their path within the persona's folder");
        }
    }
    let settings = &gateway.config.memory;
    let embedder = Embedder::new(&settings.embeddings);
    if !settings.vectors || !settings.synthesis {
        return report.ok("memory", "nothing is embedded in the background");
    }
    match embedder.check().await {
        Ok(()) => report.ok("memory", format!("searched by keywords and by {}", embedder.model_id())),
        Err(error) => report.warn(
            "memory",
            format!("the embedding model is not available, so search is by keywords alone: {error}"),
            "let it download, or set [memory.embeddings]; see docs/memory.md",
        ),
    }
}
