//! Public functions of release 0.1.0, which search any documents as memories are searched. No run uses them.

#![expect(deprecated)]

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{PATIENCE, search};
use crate::gateway::Gateway;
use crate::model::{Document, passages};
use crate::store::Result;
use crate::store::memory::{Note, Scope, Source, Tier};

const PASSAGES_FOUND: usize = 24;

/// Returns the passages relevant to `question`, best first, each named after its file.
#[deprecated = "a persona's knowledge is indexed by file, and searched for each run"]
pub async fn search_knowledge(
    gateway: &Gateway,
    persona: &str,
    documents: &[Document],
    question: &str,
) -> Result<Vec<Document>> {
    index_knowledge(gateway, persona, documents).await?;
    let hits = search(gateway, &Scope::knowledge(persona), question, PASSAGES_FOUND, PATIENCE).await?;
    let notes = hits.into_iter().map(|hit| hit.memory.note);
    Ok(notes
        .map(|note| Document {
            name: note.reference.unwrap_or_default().as_str().unwrap_or_default().into(),
            text: note.text,
        })
        .collect())
}

/// Updates the index if the documents have changed.
#[deprecated = "a persona's knowledge is indexed by file, and searched for each run"]
pub async fn index_knowledge(gateway: &Gateway, persona: &str, documents: &[Document]) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    documents.iter().for_each(|Document { name, text }| (name, text).hash(&mut hasher));
    let (key, version) = (format!("knowledge.{persona}"), hasher.finish());
    if gateway.hub.state(&key).await? == Some(version) {
        return Ok(());
    }
    let note = |name: &String, text| Note {
        text,
        tier: Tier::Knowledge,
        persona: Some(persona.into()),
        confidence: 1.0,
        source: Source { tool: "knowledge".into(), ..Source::default() },
        reference: Some(name.as_str().into()),
        ..Note::default()
    };
    let cut =
        documents.iter().flat_map(|Document { name, text }| passages(text).into_iter().map(|text| note(name, text)));
    gateway.hub.replace_knowledge(persona, cut.collect()).await?;
    gateway.hub.set_state(&key, version).await
}
