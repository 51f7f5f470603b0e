//! `protege scheduler`: responsibilities, their runs, and follow-ups.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};
use clap::Subcommand;
use serde::Serialize;
use serde_json::json;

use super::output::{Output, listed, local_time};
use super::report::Report;
use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::persona::Persona;
use crate::scheduler::{self, Agenda, BadFile, Folder, Zone};
use crate::server::Instance;
use crate::store::ScheduledRun;

#[derive(clap::Args)]
pub struct Arguments {
    /// By default, every persona
    #[arg(long, global = true)]
    persona: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check and index the files in responsibilities/. A running gateway does this by itself
    Sync,
    /// List responsibilities and when each runs next
    List,
    /// Run a responsibility now, even if it is disabled
    Run { name: String },
    /// List runs, latest first
    History {
        /// Only those of this responsibility
        name: Option<String>,
        /// At most this many
        #[arg(long, default_value_t = 100)]
        limit: u32,
    },
    /// List the follow-ups that personas have set, soonest first
    FollowUps,
    /// Cancel a follow-up
    Cancel { id: String },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed<'a> {
    name: &'a str,
    persona: &'a str,
    file: String,
    schedule: &'a str,
    timezone: Option<&'a str>,
    enabled: bool,
    next_run_at: Option<DateTime<Utc>>,
    next_run: String,
    /// The audience of the responsibility's runs: `deliver_to`, and the recipients that its prompt names.
    recipients: Vec<Contact>,
}

#[derive(Serialize)]
struct Run {
    persona: String,
    #[serde(flatten)]
    run: ScheduledRun,
}

type Folders = [(Arc<Persona>, Folder)];

pub async fn run(Arguments { persona, command }: Arguments, gateway: &Gateway, out: Output) -> Result<()> {
    let chosen = persona.map(|selector| gateway.personas.select(&selector)).transpose()?;
    let chosen = chosen.map(|persona| persona.id().to_owned());
    let is_chosen = |id: &str| chosen.as_ref().is_none_or(|chosen| chosen == id);
    let mut folders = scheduler::folders(gateway);
    folders.retain(|(persona, _)| is_chosen(persona.id()));
    let with_history = || gateway.histories.personas().into_iter().filter(|id| is_chosen(id)).collect();
    match command {
        Command::Sync => sync(gateway, &folders, with_history(), out).await,
        Command::List => {
            bad_files(&folders).for_each(|bad| eprintln!("warning: {}", super::output::printable(&bad.to_string())));
            list(gateway, &folders, out)
        }
        Command::Run { name } => run_now(gateway, &folders, &name, out).await,
        Command::History { name, limit } => history(gateway, with_history(), name, limit, out).await,
        Command::FollowUps => follow_ups(gateway, chosen, out).await,
        Command::Cancel { id } => {
            let known = gateway.hub.remove_follow_up(&id.trim().to_lowercase()).await?;
            ensure!(known, "no follow-up {id:?} is waiting; `protege scheduler follow-ups` shows those that are");
            out.show(&json!({"cancelled": id}), || "Cancelled.".into())
        }
    }
}

pub fn examine(report: &mut Report, gateway: &Gateway) {
    for bad_file in bad_files(&scheduler::folders(gateway)) {
        report.fault("schedule", bad_file, "correct the file; docs/responsibilities.md has the format");
    }
    for (name, hook) in &gateway.config.hooks {
        let ready = crate::hooks::Receiver::new(name, hook, &gateway.workspace).map(|_| format!("{name} is set up"));
        report.judge("hooks", ready, "see docs/hooks.md");
    }
}

/// Returns the lines for `status`: one for the next run, and one for each invalid file.
pub fn summary(gateway: &Gateway) -> Vec<String> {
    let (folders, now) = (scheduler::folders(gateway), Utc::now());
    let all = folders.iter().flat_map(|(_, folder)| &folder.responsibilities);
    let due: Vec<_> =
        all.filter_map(|responsibility| Some((responsibility.next_after(now)?, responsibility))).collect();
    let next = due
        .iter()
        .min_by_key(|(at, _)| *at)
        .map(|(at, next)| format!("{} enabled; next is {}, {}", due.len(), next.name, next.zone.in_words(*at, now)));
    next.into_iter().chain(bad_files(&folders).map(ToString::to_string)).collect()
}

fn bad_files(folders: &Folders) -> impl Iterator<Item = &BadFile> {
    folders.iter().flat_map(|(_, folder)| &folder.bad_files)
}

async fn sync(gateway: &Gateway, folders: &Folders, mut emptied: Vec<String>, out: Output) -> Result<()> {
    emptied.retain(|id| folders.iter().all(|(persona, _)| persona.id() != id));
    let emptied = emptied.iter().filter_map(|id| Some((gateway.personas.get(id)?, Folder::default())));
    for (persona, folder) in folders.iter().cloned().chain(emptied) {
        Agenda::sync(gateway, &persona, folder, Utc::now()).await?;
    }
    gateway.workspace.wake_gateway()?;
    list(gateway, folders, out)?;
    let problems: Vec<_> = bad_files(folders).map(ToString::to_string).collect();
    ensure!(problems.is_empty(), "these files do not run until they are corrected:\n{}", problems.join("\n"));
    Ok(())
}

fn list(gateway: &Gateway, folders: &Folders, out: Output) -> Result<()> {
    let (mut rows, now) = (Vec::new(), Utc::now());
    for (persona, folder) in folders {
        for responsibility in &folder.responsibilities {
            let next_run_at = responsibility.next_after(now);
            let mut recipients = scheduler::named_recipients(gateway, persona, &responsibility.prompt);
            recipients.retain(|named| !responsibility.deliver_to.contains(named));
            rows.push(Listed {
                name: &responsibility.name,
                persona: persona.id(),
                file: responsibility.file.display().to_string(),
                schedule: responsibility.schedule.as_str(),
                timezone: responsibility.zone.name(),
                enabled: responsibility.enabled,
                next_run_at,
                next_run: next_run_at.map_or("disabled".into(), |at| responsibility.zone.in_words(at, now)),
                recipients: [responsibility.deliver_to.clone(), recipients].concat(),
            });
        }
    }
    let none = "No responsibilities. Each is a Markdown file in personas/ID/responsibilities/.";
    out.table(&rows, none, ["Name", "Persona", "Schedule", "Next run", "Writes to"], |row| {
        let recipients = listed(row.recipients.iter().map(Contact::label));
        [row.name.into(), gateway.personas.name_of(row.persona), row.schedule.into(), row.next_run.clone(), recipients]
    })
}

async fn run_now(gateway: &Gateway, folders: &Folders, name: &str, out: Output) -> Result<()> {
    let found: Vec<_> =
        folders.iter().filter_map(|(persona, folder)| Some((persona, folder, folder.named(name)?))).collect();
    let (persona, folder, responsibility) = match found[..] {
        [only] => only,
        [] => {
            let problems: String = bad_files(folders).map(|bad_file| format!("\n{bad_file}")).collect();
            bail!("no responsibility is named {name:?}; `protege scheduler list` shows them{problems}")
        }
        _ => bail!("add --persona, one of: {}", listed(found.iter().map(|(persona, ..)| persona.label()))),
    };
    let run = scheduler::run_now(gateway, persona, folder, &responsibility.name, Utc::now()).await?;
    gateway.workspace.wake_gateway()?;
    let when = if Instance::running(&gateway.workspace).is_some() { "" } else { " It runs when the gateway starts." };
    let text = || format!("Queued.{when} `protege scheduler history` shows how it ends.");
    out.show(&Run { persona: persona.id().into(), run }, text)
}

async fn history(
    gateway: &Gateway,
    personas: Vec<String>,
    name: Option<String>,
    limit: u32,
    out: Output,
) -> Result<()> {
    let mut rows = Vec::new();
    for persona in personas {
        scheduler::record_progress(gateway, &persona).await?;
        let runs = gateway.histories.of(&persona).await?.scheduled_runs(name.clone(), limit).await?;
        rows.extend(runs.into_iter().map(|run| Run { persona: persona.clone(), run }));
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.run.due_at));
    rows.truncate(limit as usize);
    out.table(&rows, "No runs yet.", ["Due", "Name", "Persona", "Status", "Thread", "Why"], |Run { persona, run }| {
        [
            local_time(run.due_at),
            run.responsibility.clone(),
            gateway.personas.name_of(persona),
            json!(run.status).as_str().unwrap_or_default().into(),
            run.message.clone().unwrap_or_default(),
            run.detail.clone().unwrap_or_default(),
        ]
    })
}

async fn follow_ups(gateway: &Gateway, persona: Option<String>, out: Output) -> Result<()> {
    let rows = gateway.hub.follow_ups(persona, u32::MAX).await?;
    out.table(&rows, "No follow-ups are waiting.", ["ID", "Due", "Persona", "For", "Note"], |row| {
        let due = Zone::System.in_words(row.due_at, Utc::now());
        [row.id.clone(), due, gateway.personas.name_of(&row.persona), row.speaker.address().into(), row.note.clone()]
    })
}
