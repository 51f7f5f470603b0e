//! Erases a person from every file. The identity goes last, so an erasure that was cut short can be run again.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use walkdir::WalkDir;

use crate::gateway::Gateway;
use crate::store::Record;
use crate::store::erasure::{Found, Plan, Traces};
use crate::store::identities::Identity;
use crate::workspace::Workspace;
use crate::{log_file, memory};

const LARGEST_FILE_SEARCHED: u64 = 32 << 20;

#[derive(Default, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Forgotten {
    pub messages_erased: usize,
    /// Others' messages, which keep their writers' own words.
    pub messages_redacted: usize,
    /// Mail for others that showed the person, and had not left yet.
    pub unsent_withdrawn: usize,
    /// Files that people or tools wrote, and that still hold their name or address.
    #[schema(value_type = Vec<String>)]
    pub still_mentioned_in: Vec<PathBuf>,
}

impl Forgotten {
    pub fn describe(&self, who: &str) -> String {
        let Self { messages_erased, messages_redacted, unsent_withdrawn, still_mentioned_in } = self;
        let mut lines = vec![format!(
            "Erased {who} and {messages_erased} messages, and took them out of {messages_redacted} messages by others."
        )];
        if *unsent_withdrawn > 0 {
            lines.push(format!("{unsent_withdrawn} mails for others showed them, and will not be sent."));
        }
        let review = |file: &PathBuf| format!("Still named in {}; review it yourself.", file.display());
        lines.extend(still_mentioned_in.iter().map(review));
        lines.join("\n")
    }
}

pub async fn forget(gateway: &Gateway, identity: &Identity) -> Result<Forgotten> {
    let Gateway { hub, workspace, .. } = gateway;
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

    let traces = Traces::of(identity)?;
    let (found, plans) = plan(gateway, &traces).await?;
    let mut forgotten = Forgotten::default();
    let mut named: HashSet<_> = found.erased.iter().cloned().collect();
    named.extend(plans.iter().flat_map(|(_, plan)| plan.files.clone()));
    remove_files(gateway, &traces, &named)?;
    let swept = hub.erase_mail(&traces, found).await?;
    // Again, for what a run or a delivery wrote before it could see that its message is gone.
    named.extend(swept.ids);
    remove_files(gateway, &traces, &named)?;
    let touched = plans.iter().flat_map(|(_, plan)| plan.erased.iter().chain(&plan.redacted));
    let threads = touched.map(|record| record.thread.clone()).collect();
    for (persona, plan) in plans {
        let history = gateway.histories.of(&persona).await?;
        forgotten.messages_erased += plan.erased.len();
        forgotten.messages_redacted += plan.redacted.len();
        history.erase(&traces, plan).await?;
        history.rebuild().await?;
    }
    hub.erase_identity(identity.id, &traces, threads).await?;
    log_file::remove_lines(workspace, |line| traces.are_in(line))?;
    memory::refresh_active(gateway).await?;
    hub.rebuild().await.context("they are erased, but may be left in memory/hub.db's unused space")?;
    workspace.wake_gateway()?;
    Ok(Forgotten { unsent_withdrawn: swept.unsent, still_mentioned_in: mentions(workspace, &traces), ..forgotten })
}

/// Stops the runs that concern them, and then reads each history.
async fn plan(gateway: &Gateway, traces: &Traces) -> Result<(Found, Vec<(String, Plan)>)> {
    let withdrawn = gateway.hub.withdraw_jobs(traces).await?;
    for job in &withdrawn {
        gateway.histories.of(&job.persona).await?.bar(job.id.clone()).await?;
    }
    let (admins, parents) = (gateway.hub.admin_contacts().await?, gateway.hub.thread_parents().await?);
    let mut found = Found { erased: withdrawn.into_iter().map(|job| job.id).collect(), ..Found::default() };
    let mut plans = Vec::new();
    for persona in gateway.histories.personas() {
        let plan = gateway.histories.of(&persona).await?.plan_erasure_across(traces, &admins, parents.clone()).await?;
        let is_theirs = |record: &&Record| traces.wrote(&record.message);
        let theirs = plan.erased.iter().filter(is_theirs);
        found.external_ids.extend(theirs.filter_map(|record| record.message.external_id.clone()));
        found.erased.extend(plan.erased.iter().map(|record| record.id.clone()));
        found.redacted.extend(plan.redacted.iter().map(|record| record.id.clone()));
        plans.push((persona, plan));
    }
    Ok((found, plans))
}

/// Attachments and mail in the Maildir are named after their message or parcel.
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

fn mentions(workspace: &Workspace, traces: &Traces) -> Vec<PathBuf> {
    let is_searched = |file: &PathBuf| {
        let is_database = file.extension().is_some_and(|extension| extension.to_string_lossy().starts_with("db"));
        !is_database && file.metadata().is_ok_and(|file| file.len() <= LARGEST_FILE_SEARCHED)
    };
    let shows_them = |file: &PathBuf| fs::read(file).is_ok_and(|text| traces.are_in(&text) || traces.name_is_in(&text));
    let places = [workspace.config_file(), workspace.personas(), workspace.memory()];
    places.iter().flat_map(|place| files(place)).filter(is_searched).filter(shows_them).collect()
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}
