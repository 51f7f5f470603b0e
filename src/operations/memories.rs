use anyhow::{Context, Result, ensure};

use super::{Page, not_found, number};
use crate::gateway::Gateway;
use crate::memory::Statement;
use crate::store::IdentityId;
use crate::store::memory::{Memory, MemoryId, Note, Source, Tier};

/// What the operator says is sure. `channel` is where they said it.
pub fn operators_note(tool: &str, channel: &str, owner: Option<IdentityId>, persona: Option<String>) -> Note {
    let source = Source { tool: tool.into(), channel: Some(channel.into()), ..Source::default() };
    Note { owner, persona, at: chrono::Utc::now(), confidence: 1.0, source, ..Note::default() }
}

pub async fn add(gateway: &Gateway, statement: Statement, base: Note) -> Result<Memory> {
    let id = gateway
        .hub
        .remember(vec![statement.into_note(base)?])
        .await?
        .pop()
        .flatten()
        .context("the identity is gone")?;
    gateway.workspace.wake_gateway()?;
    get(gateway, id).await
}

pub async fn get(gateway: &Gateway, id: MemoryId) -> Result<Memory> {
    Ok(gateway.hub.memories_by_id(vec![id]).await?.pop().ok_or(not_found("memory"))?)
}

/// Newest first. With `personas`, only what one of them has been told.
pub async fn list(
    gateway: &Gateway,
    owner: Option<IdentityId>,
    personas: Vec<String>,
    cursor: Option<&str>,
    limit: u32,
) -> Result<Page<Memory>> {
    let memories = gateway.hub.memories_before(owner, personas, number(cursor)?, limit + 1).await?;
    Ok(Page::of(memories, limit, |memory| memory.id.to_string()))
}

/// The operator's words take its place, for the same person and persona.
pub async fn correct(gateway: &Gateway, id: MemoryId, text: String, channel: &str) -> Result<Memory> {
    let Memory { note, .. } = get(gateway, id).await?;
    ensure!(note.tier != Tier::Knowledge, "it comes from a file in knowledge/; correct it there");
    let base = operators_note("operator", channel, note.owner, note.persona);
    let new = add(gateway, Statement { text, ..Statement::default() }, base).await?;
    if new.id != id {
        gateway.hub.forget_memories(vec![id]).await?;
    }
    Ok(new)
}
