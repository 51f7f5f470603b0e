//! Imports one persona's threads and notes. Anything imported earlier is skipped, even if it has since been erased.

use std::fs;

use anyhow::{Context, Result};
use indicatif::ProgressBar;

use super::mail::{self, Translator};
use super::{Imported, Source};
use crate::gateway::Gateway;
use crate::model::passages;
use crate::operations::memories::operators_note;
use crate::persona::Persona;
use crate::store::identities::operator_contact;
use crate::store::import::OldHistory;
use crate::store::memory::Note;
use crate::store::snapshot::HISTORY_FILE;
use crate::{harness, identity};

pub async fn carry(
    gateway: &Gateway,
    source: &Source,
    persona: &Persona,
    imported: &mut Imported,
    progress: &ProgressBar,
) -> Result<()> {
    carry_notes(gateway, source, persona).await?;
    let (folder, scratch) =
        (source.0.join("memory").join(persona.id()), postal::scratch::Scratch::within(gateway.workspace.memory())?);
    if !folder.join(HISTORY_FILE).exists() {
        return Ok(());
    }
    // Work on a copy, because opening the original database could roll back its journal and so modify it.
    for name in ["", "-journal", "-wal"]
        .map(|suffix| format!("{HISTORY_FILE}{suffix}"))
        .iter()
        .filter(|name| folder.join(name).exists())
    {
        std::io::copy(&mut fs::File::open(folder.join(name))?, &mut fs::File::create(scratch.path().join(name))?)?;
    }
    let context = || folder.join(HISTORY_FILE).display().to_string();
    let old = OldHistory::open(&scratch.path().join(HISTORY_FILE)).with_context(context)?;
    let (key, threads) = (format!("imported {}", persona.id()), old.threads()?);
    let done: i64 = gateway.hub.state(&key).await?.unwrap_or(0);
    let mut latest = done;
    progress.inc_length(threads.len() as u64);
    for thread in progress.wrap_iter(threads.iter()) {
        let messages = old.messages(thread).with_context(context)?;
        let Some(first) = messages.first() else { continue };
        let mut translator = Translator::new(gateway, source, persona, mail::id_of(first));
        for message in messages.iter().filter(|message| message.row > done) {
            translator.add(message, old.calls(message).with_context(context)?);
            latest = latest.max(message.row);
        }
        imported.not_carried.append(&mut translator.lacking);
        imported.messages += file(gateway, persona, translator).await?;
    }
    let history = gateway.histories.of(persona.id()).await?;
    history.take_in_runs(old.runs()).await?;
    history.index_all().await?;
    if latest > done {
        imported.not_carried.push(format!(
            "thread summaries of {}: they do not say who may read them, and are made anew",
            persona.label()
        ));
    }
    Ok(gateway.hub.set_state(&key, latest).await?)
}

async fn file(
    gateway: &Gateway,
    persona: &Persona,
    Translator { messages, events, .. }: Translator<'_>,
) -> Result<usize> {
    let mut records: Vec<_> = messages.iter().map(|past| past.record.clone()).collect();
    gateway.hub.take_in(persona.id(), messages).await?;
    for record in records.iter_mut().filter(|record| !record.message.attachments.is_empty()) {
        harness::store_attachments(gateway, persona.id(), &record.id, &mut record.message.attachments, Some(false))
            .await?;
    }
    let (history, count) = (gateway.histories.of(persona.id()).await?, records.len());
    history.file(records).await?;
    history.file_tool_events(events).await?;
    Ok(count)
}

/// Imports the old `active.md`. It mixes all correspondents, so it becomes the owner's memory, which only admins see.
async fn carry_notes(gateway: &Gateway, source: &Source, persona: &Persona) -> Result<()> {
    let (file, key) =
        (source.0.join("memory").join(persona.id()).join("active.md"), format!("imported notes {}", persona.id()));
    if !file.exists() || gateway.hub.state::<bool>(&key).await?.is_some() {
        return Ok(());
    }
    let text = postal::files::read_text(&file).with_context(|| file.display().to_string())?;
    identity::mirror_files(gateway).await?;
    let owner = gateway
        .hub
        .identities_at(vec![crate::store::identities::Known { contact: operator_contact(), agent: None }])
        .await?;
    let owner = owner.into_iter().flatten().next().context("there is no owner's identity")?;
    let base = operators_note("import", "cli", Some(owner.id), Some(persona.id().into()));
    // The confidence is low because a model wrote these notes from strangers' mail.
    let note = |text| Note { text, confidence: crate::memory::DOUBTFUL_CONFIDENCE, ..base.clone() };
    gateway.hub.remember(passages(&text).into_iter().map(note).collect()).await?;
    Ok(gateway.hub.set_state(&key, true).await?)
}
