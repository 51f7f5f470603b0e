//! Adding, listing, correcting and forgetting memories, and editing summaries.

use anyhow::{Context, Result, ensure};

use super::{NotFound, Page, not_found, number};
use crate::counting::counted;
use crate::gateway::Gateway;
use crate::memory::Statement;
use crate::store::IdentityId;
use crate::store::memory::{Edge, Memory, MemoryId, Node, Note, Source, Tier, Withdrawn, fold};

const OBJECT_CHARS: usize = 200;
const SUMMARY_CHARS: usize = 3000;

/// Returns the base of a note that the operator enters on `channel`. Such a note has full confidence.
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

/// Lists memories, newest first. A non-empty `personas` keeps only the memories that belong to one of those personas.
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

/// Replaces a memory with the operator's text, keeping its owner and persona.
pub async fn correct(gateway: &Gateway, id: MemoryId, text: String, channel: &str) -> Result<Memory> {
    Ok(correct_to(gateway, id, text, None, channel).await?.0)
}

/// Works like [`correct`], and also returns what was withdrawn. A fact keeps its subject and predicate; its new object
/// is `object`, or else is inferred from the text.
pub(crate) async fn correct_to(
    gateway: &Gateway,
    id: MemoryId,
    text: String,
    object: Option<String>,
    channel: &str,
) -> Result<(Memory, Withdrawn)> {
    let Memory { note: old, superseded_by, .. } = get(gateway, id).await?;
    ensure!(old.tier != Tier::Knowledge, "it comes from a file in knowledge/; correct it there");
    let mut statement = Statement { text, ..Statement::default() };
    if let Some(Edge { subject, predicate, object: before, single }) = &old.edge {
        statement.object = Some(object.unwrap_or_else(|| new_object(&old.text, &before.name, &statement.text)));
        statement.object_type =
            type_of(gateway, before).await?.or((old.tier == Tier::Relationship).then(|| "person".into()));
        if let Some(subject) = subject {
            (statement.subject, statement.subject_type) =
                (Some(subject.name.clone()), type_of(gateway, subject).await?);
        }
        (statement.predicate, statement.single) = (Some(predicate.clone()), Some(*single));
    }
    let mut base = operators_note("operator", channel, old.owner, old.persona).into_correction();
    // A superseded fact keeps its old time, so that correcting it does not supersede the current fact.
    base.at = superseded_by.map_or(base.at, |_| old.at);
    let (new, withdrawn) = gateway.hub.correct(id, statement.into_note(base)?).await?.ok_or(not_found("memory"))?;
    announce(gateway).await?;
    Ok((get(gateway, new).await?, withdrawn))
}

async fn type_of(gateway: &Gateway, node: &Node) -> Result<Option<String>> {
    let Some(id) = node.identity else { return Ok(None) };
    Ok(gateway.hub.identity(id).await?.map(|identity| identity.kind.to_string()))
}

/// Infers a corrected fact's object: the old object if the new text still has it, or else the words that replaced it.
fn new_object(old_text: &str, old_object: &str, new_text: &str) -> String {
    let split = |text| str::split_whitespace(text).map(|word| word.trim_matches(['.', ',', '!'])).collect::<Vec<_>>();
    let (old, object, new) = (split(old_text), split(old_object), split(new_text));
    let find = |words: &[&str]| {
        words.windows(object.len().max(1)).position(|part| fold(&part.join(" ")) == fold(&object.join(" ")))
    };
    if find(&new).is_some() {
        return old_object.into();
    }
    let (before, after) = find(&old).map_or((&old[..], &old[..]), |at| (&old[..at], &old[at + object.len()..]));
    let start = before.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let end = after.iter().rev().zip(new[start..].iter().rev()).take_while(|(old, new)| old == new).count();
    let last_word = &new[new.len().saturating_sub(1)..];
    let changed = Some(&new[start..new.len() - end]).filter(|changed| !changed.is_empty()).unwrap_or(last_word);
    changed.join(" ").chars().take(OBJECT_CHARS).collect()
}

/// Forgets the memories atomically, with what was derived from them. A dry run only reports what would change.
pub(crate) async fn forget(gateway: &Gateway, ids: Vec<MemoryId>, dry_run: bool) -> Result<Withdrawn> {
    let withdrawn = gateway.hub.withdraw(ids, dry_run).await?.map_err(|unknown| {
        let unknown = unknown.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        NotFound(format!("there is no memory {unknown}; `protege memory list` shows them"))
    })?;
    if !dry_run {
        announce(gateway).await?;
    }
    Ok(withdrawn)
}

/// Replaces a summary's text, or removes the summary with `None`. The messages it covered are not summarised again.
pub(crate) async fn edit_summary(gateway: &Gateway, id: i64, text: Option<&str>) -> Result<()> {
    let text = text.map(str::trim);
    ensure!(text != Some(""), "the text is empty");
    ensure!(
        text.is_none_or(|text| text.chars().count() <= SUMMARY_CHARS),
        "a summary has at most {SUMMARY_CHARS} characters"
    );
    ensure!(gateway.hub.edit_summary(id, text.unwrap_or_default().into()).await?, not_found("summary"));
    announce(gateway).await
}

/// Rewrites `active.md`, which lists summaries, and wakes the gateway, which may have summaries to regenerate.
async fn announce(gateway: &Gateway) -> Result<()> {
    crate::memory::refresh_active(gateway).await?;
    gateway.workspace.wake_gateway()
}

impl Withdrawn {
    /// Describes the side effects, in sentences that suit both a preview and a report afterwards.
    pub(crate) fn consequences(&self) -> Vec<String> {
        let (others, summaries, threads) = (self.also_from.len(), self.summaries.len(), self.threads.len());
        let lines = [
            (others, format!("It also goes from {}.", counted(others, "other memory", "other memories"))),
            (summaries, format!("It also goes from {}.", counted(summaries, "summary", "summaries"))),
            (threads, format!("The mail in {} stays as it was sent.", counted(threads, "thread", "threads"))),
        ];
        let lines = lines.into_iter().filter(|(count, _)| *count > 0).map(|(_, line)| line);
        lines.chain(self.restored.iter().map(|text| format!("“{text}” stands again."))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::new_object;

    #[test]
    fn the_new_object_is_what_stands_in_the_old_ones_place() {
        for (old, object, new, expected) in [
            ("Lives in Oslo.", "Oslo", "Lives in Bergen", "Bergen"),
            ("Lives in New York now", "New York", "Lives in New Delhi now", "New Delhi"),
            ("Lives in Oslo", "Oslo", "Has lived in oslo since May", "Oslo"),
            ("Wohnt in Rom", "Rome", "Wohnt in Bergen", "Bergen"),
            ("Is not allergic to gluten.", "none", "Is allergic to gluten.", "gluten"),
        ] {
            assert_eq!(new_object(old, object, new), expected);
        }
    }
}
