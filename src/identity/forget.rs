//! Erases a person from every file. An erasure that was cut short is finished by running it again.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::erasure::{Erasure, Forgotten, report, tests_about};
use crate::gateway::Gateway;
use crate::knowledge::Knowledge;
use crate::persona::KNOWLEDGE_FOLDER;
use crate::store::Record;
use crate::store::erasure::{Found, Plan, Traces};
use crate::store::identities::Identity;
use crate::store::memory::Wording;
use crate::workspace::{Workspace, contents};
use crate::{log_file, memory};

const LARGEST_FILE_SEARCHED: u64 = 32 << 20;

pub async fn forget(gateway: &Gateway, identity: &Identity) -> Result<Forgotten> {
    Ok(erase(gateway, identity).await?.forgotten)
}

/// Reports what [`erase`] would do now, without erasing anything.
pub(crate) async fn preview_erasure(gateway: &Gateway, identity: &Identity) -> Result<Erasure> {
    ensure_erasable(gateway, identity)?;
    gateway.hub.file_accepted(&gateway.histories, None).await?;
    let (traces, _) = trace(gateway, identity).await?;
    let mut erasure = report(gateway, identity, &traces, &plan(gateway, &traces).await?).await?;
    let folders: Vec<_> = gateway.histories.personas().iter().map(|id| gateway.workspace.attachments_of(id)).collect();
    erasure.forgotten.still_mentioned_in = mentions(gateway, &traces).await;
    // Attachments are erased or kept with their messages, so the preview does not list them.
    erasure.forgotten.still_mentioned_in.retain(|file| !folders.iter().any(|folder| file.starts_with(folder)));
    Ok(erasure)
}

pub(crate) async fn erase(gateway: &Gateway, identity: &Identity) -> Result<Erasure> {
    let Gateway { hub, workspace, .. } = gateway;
    ensure_erasable(gateway, identity)?;
    let withdrawn = stop_runs(gateway, &Traces::of(identity)?).await?;
    let (traces, reached) = trace(gateway, identity).await?;
    let plans = plan(gateway, &traces).await?;
    let mut erasure = report(gateway, identity, &traces, &plans).await?;
    let changed = plans.iter().flat_map(|(_, plan)| plan.erased.iter().chain(&plan.redacted));
    let runs = plans.iter().flat_map(|(_, plan)| plan.runs.clone()).collect();
    let changed =
        hub.begin_erasure(identity.id, reached, changed.map(|record| record.thread.clone()).collect(), runs).await?;

    remove_tests(gateway, &traces, &changed).await?;
    let found = found_in(&traces, &plans, withdrawn);
    let mut named: HashSet<_> = found.erased.iter().cloned().collect();
    named.extend(plans.iter().flat_map(|(_, plan)| plan.files.clone()));
    remove_files(gateway, &traces, &named)?;
    let swept = hub.erase_mail(&traces, found).await?;
    // A run or a delivery may have written more files before it saw that its message was gone.
    named.extend(swept.ids);
    remove_files(gateway, &traces, &named)?;
    for (persona, plan) in plans {
        let history = gateway.histories.of(&persona).await?;
        history.erase(&traces, plan).await?;
        history.rebuild().await?;
    }
    // Clean the log first: once the identity is gone, a second attempt would not know which addresses to look for.
    log_file::remove_lines(workspace, |line| traces.are_in(line))?;
    hub.erase_identity(identity.id, &traces, changed).await?;
    finish_erasures(gateway).await?;
    (erasure.forgotten.unsent_withdrawn, erasure.forgotten.still_mentioned_in) =
        (swept.unsent, mentions(gateway, &traces).await);
    Ok(erasure)
}

/// Runs the last steps of every erasure whose identity is already deleted. Returns false if there is no such erasure.
pub(crate) async fn finish_erasures(gateway: &Gateway) -> Result<bool> {
    let unfinished = gateway.hub.unfinished_erasures().await?.into_iter();
    let gone: Vec<_> = unfinished.filter(|(_, is_there)| !is_there).map(|(id, _)| id).collect();
    if gone.is_empty() {
        return Ok(false);
    }
    memory::refresh_active(gateway).await?;
    gateway
        .hub
        .rebuild()
        .await
        .context("they are erased, but may be left in memory/hub.db's unused space; run this again")?;
    gateway.hub.end_erasures(gone).await?;
    gateway.workspace.wake_gateway().map(|()| true)
}

fn ensure_erasable(gateway: &Gateway, identity: &Identity) -> Result<()> {
    ensure!(!identity.is_operator(), "{} is the owner; change `owner` in protege.toml first", identity.label());
    let persona = identity.agent_id.as_ref().and_then(|id| gateway.personas.get(id));
    ensure!(persona.is_none(), "{} is a persona; `protege persona delete` it first", identity.label());
    let is_listed = |contact: &&crate::contact::Contact| {
        contact.address().parse().is_ok_and(|address| gateway.additions().senders.forwarders.names(&address))
    };
    if let Some(forwarder) = identity.contacts().iter().find(is_listed) {
        anyhow::bail!(
            "{} is in senders.forwarders, and erasing it would erase the mail of everyone who wrote through it; \
             forget each of them, or take it off that list first",
            forwarder.address()
        );
    }
    Ok(())
}

/// Stops the runs that involve the person, and returns the ids of their jobs.
async fn stop_runs(gateway: &Gateway, traces: &Traces) -> Result<Vec<String>> {
    let withdrawn = gateway.hub.withdraw_jobs(traces).await?;
    for job in &withdrawn {
        gateway.histories.of(&job.persona).await?.bar(job.id.clone()).await?;
    }
    Ok(withdrawn.into_iter().map(|job| job.id).collect())
}

/// Returns the patterns that find the person in stored text, and the other threads whose runs have read their data.
async fn trace(gateway: &Gateway, identity: &Identity) -> Result<(Traces, BTreeSet<String>)> {
    let (traces, mut threads, mut words) = (Traces::of(identity)?, BTreeSet::new(), Wording::default());
    for persona in gateway.histories.personas() {
        let held = gateway.histories.of(&persona).await?.held_on(&traces).await?;
        for (Record { thread, message, .. }, _) in held.into_iter().filter(|(record, _)| traces.wrote(&record.message))
        {
            words.add(message.own_words());
            threads.insert(thread);
        }
    }
    let (reached, words) = gateway.hub.hearsay(identity.id, threads, words).await?;
    Ok((traces.with_hearsay(reached.clone(), words), reached))
}

/// Plans the erasure in each persona's history.
async fn plan(gateway: &Gateway, traces: &Traces) -> Result<Vec<(String, Plan)>> {
    let (admins, parents) = (gateway.hub.admin_contacts().await?, gateway.hub.thread_parents().await?);
    let mut plans = Vec::new();
    for persona in gateway.histories.personas() {
        let plan = gateway.histories.of(&persona).await?.plan_erasure_across(traces, &admins, parents.clone()).await?;
        plans.push((persona, plan));
    }
    Ok(plans)
}

fn found_in(traces: &Traces, plans: &[(String, Plan)], withdrawn: Vec<String>) -> Found {
    let mut found = Found { erased: withdrawn, ..Found::default() };
    for (_, plan) in plans {
        let theirs = plan.erased.iter().filter(|record| traces.wrote(&record.message));
        found.external_ids.extend(theirs.filter_map(|record| record.message.external_id.clone()));
        found.erased.extend(plan.erased.iter().map(|record| record.id.clone()));
        found.redacted.extend(plan.redacted.iter().map(|record| record.id.clone()));
    }
    found
}

/// Removes the saved tests that were made from one of `threads`, or that contain one of the person's addresses.
async fn remove_tests(gateway: &Gateway, traces: &Traces, threads: &[String]) -> Result<()> {
    for file in tests_about(gateway, traces, threads) {
        fs::remove_file(&file).with_context(|| file.display().to_string())?;
    }
    Ok(gateway.hub.drop_versions_of_tests(threads.into()).await?)
}

/// Removes the attachments and Maildir mail whose message or parcel is in `named`, and mail that mentions the person.
fn remove_files(gateway: &Gateway, traces: &Traces, named: &HashSet<String>) -> Result<()> {
    let workspace = &gateway.workspace;
    let is_named = |file: &Path| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        named.contains(&*name) || name.split(['.', '-']).next().is_some_and(|id| named.contains(id))
    };
    let personas = gateway.histories.personas();
    let attachments = personas.iter().flat_map(|persona| files(&workspace.attachments_of(persona)));
    let shows_them = |mail: &Path| fs::read(mail).is_ok_and(|raw| traces.are_in_mail(&raw));
    let mails = files(&workspace.maildir()).filter(|mail| is_named(mail) || shows_them(mail));
    for file in attachments.filter(|file| is_named(file)).chain(mails) {
        match fs::remove_file(&file) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error).context(file.display().to_string()),
            _ => {}
        }
    }
    Ok(())
}

async fn mentions(gateway: &Gateway, traces: &Traces) -> Vec<PathBuf> {
    let mut files = plain_mentions(&gateway.workspace, traces);
    // A byte search misses the words in a PDF or Word file, so search the converted text too.
    for persona in gateway.personas.all() {
        let articles =
            Knowledge::current(gateway, &persona).await.statuses().into_iter().filter_map(|file| file.article);
        let naming = articles.filter(|it| traces.are_in(it.text.as_bytes()) || traces.name_is_in(it.text.as_bytes()));
        files.extend(naming.map(|article| persona.folder.join(KNOWLEDGE_FOLDER).join(&article.name)));
    }
    files.sort();
    files.dedup();
    files
}

fn plain_mentions(workspace: &Workspace, traces: &Traces) -> Vec<PathBuf> {
    let is_searched = |file: &PathBuf| {
        let is_database = file.extension().is_some_and(|extension| extension.to_string_lossy().starts_with("db"));
        let is_for_replica = file.strip_prefix(workspace.root()).is_ok_and(contents::is_for_replica);
        !is_database && !is_for_replica && file.metadata().is_ok_and(|file| file.len() <= LARGEST_FILE_SEARCHED)
    };
    // The list in active.md is rebuilt from the summaries, so only the notes in that file are searched.
    let read = |file: &Path| match file
        .parent()
        .and_then(|folder| folder.strip_prefix(workspace.memory()).ok()?.to_str())
    {
        Some(persona) if file.ends_with("active.md") => memory::notes(workspace, persona).ok().map(String::into_bytes),
        _ => fs::read(file).ok(),
    };
    let shows_them = |file: &PathBuf| read(file).is_some_and(|text| traces.are_in(&text) || traces.name_is_in(&text));
    let places = [workspace.config_file(), workspace.personas(), workspace.memory()];
    places.iter().flat_map(|place| files(place)).filter(is_searched).filter(shows_them).collect()
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}
