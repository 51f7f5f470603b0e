//! Tools for managing responsibilities. A responsibility runs with admin rights, so no grant opens them to non-admins.

use std::path::Path;

use chrono::Utc;
use schemars::JsonSchema;
use serde::Deserialize;

use super::background::is_copied_from;
use super::{Builtin, Done, Error, Invocation, NoArguments};
use crate::envelope::{Contact, Trust};
use crate::harness::Context;
use crate::scheduler::{Folder, Responsibility, edit};
use crate::workspace::read_or_empty;

const GROUP: Option<&str> = Some("responsibilities");
const NAME: &str = "set_responsibility";
const TASK_CHARS: usize = 4_000;

pub const LIST: Builtin = Builtin {
    group: GROUP,
    is_of_use: is_admins_message,
    ..Builtin::new::<NoArguments>("list_responsibilities", "List what you do on a schedule.", |call| {
        Box::pin(list(call))
    })
};

pub const SET: Builtin = Builtin {
    group: GROUP,
    is_of_use: is_admins_message,
    ..Builtin::new::<Setting>(
        NAME,
        "Do something again and again on a schedule, as for \"send me a digest every morning\", or change such a task. \
         What you write then goes to the sender.",
        |call| Box::pin(set(call)),
    )
};

pub const END: Builtin = Builtin {
    group: GROUP,
    guarded: true,
    once: true,
    is_of_use: is_admins_message,
    ..Builtin::new::<Named>("end_responsibility", "Stop a scheduled task for good.", |call| Box::pin(end(call)))
};

fn is_admins_message(run: &Context<'_>) -> bool {
    run.standing().is_admin() && !run.envelope.scheduled
}

async fn folder(run: &Context<'_>) -> Result<Folder, Error> {
    if !run.standing().is_admin() || run.envelope.responsibility().is_some() || !run.is_in_private().await? {
        return Err(Error::refused("only an admin's own message, with no other readers, can see or change these."));
    }
    Ok(Folder::read_for(run.persona, run.config.owner_contact.as_ref()))
}

fn describe(it: &Responsibility) -> String {
    let next =
        it.next_after(Utc::now()).map_or("it is switched off".into(), |at| format!("next on {}", it.zone.in_full(at)));
    let to = it.deliver_to.iter().map(Contact::label).collect::<Vec<_>>().join(", ");
    format!("{:?}: {next}; goes to {}. Task: {:?}\n", it.name, if to.is_empty() { "nobody" } else { &to }, it.prompt)
}

async fn list(call: &Invocation<'_>) -> Result<Done, Error> {
    let text: String = folder(call.run).await?.responsibilities.iter().map(describe).collect();
    Ok(Done::text(if text.is_empty() { "There are none.".into() } else { text }).private())
}

#[derive(Deserialize, JsonSchema)]
struct Setting {
    /// Such as morning-digest. The name of an existing one changes what you give here, and keeps the rest.
    name: String,
    /// Five cron fields, such as 0 8 * * 1-5 for weekdays at 08:00.
    schedule: Option<String>,
    /// What to do each time, best in the sender's own sentences. You will not see this conversation then.
    task: Option<String>,
    /// Such as Europe/Oslo, if it is not the usual one.
    timezone: Option<String>,
    /// False pauses it.
    enabled: Option<bool>,
}

async fn set(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Setting { name, schedule, task, timezone, enabled }, run) = (call.arguments()?, call.run);
    let file = edit::file_of(run.persona, &folder(run).await?, &name).map_err(Error::refused)?;
    if !file.exists() && (schedule.is_none() || task.is_none()) {
        return Err(Error::refused("there is none of that name, and a new one needs a schedule and a task."));
    } else if task.as_ref().is_some_and(|task| task.chars().count() > TASK_CHARS) {
        return Err(Error::refused(format!("the task may have {TASK_CHARS} characters.")));
    }
    // The task will run with admin rights, so it needs approval if somebody else's text may have shaped it.
    let is_steered =
        |task: &&String| call.exposure.foreign && !is_copied_from(task, &call.background.speakers_words(run));
    if let Some(task) =
        task.as_ref().filter(is_steered).filter(|_| !call.approved && run.persona.grants().needs_approval(NAME, GROUP))
    {
        let when = schedule.as_deref().unwrap_or("as before");
        let why = "the run has read somebody else's text, and these are not your own words";
        return Err(Error::NeedsApproval(format!("{NAME} ({why})\nName: {name}\nSchedule: {when}\n\n{task}")));
    }
    let speaker = &run.envelope.message.speaker;
    let reader = if speaker.trust == Trust::Operator { "owner" } else { speaker.contact.label() };
    let defaults = [("deliver_to", Some(reader.into())), ("timezone", run.persona.zone().name().map(Into::into))];
    let keys = [("schedule", schedule), ("timezone", timezone), ("enabled", enabled.map(|it| it.to_string()))];
    let given =
        |all: &[(&'static str, Option<String>)]| all.iter().filter_map(|(key, it)| Some((*key, it.clone()?))).collect();
    keep_version(run, &file).await?;
    let saved =
        edit::save(run.persona, run.config.owner_contact.as_ref(), &file, [given(&keys), given(&defaults)], task);
    Ok(Done::text(format!("Saved. {}", describe(&saved.map_err(Error::refused)?))).private())
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    /// As `list_responsibilities` gives it.
    name: String,
}

async fn end(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Named { name }, folder) = (call.arguments()?, folder(call.run).await?);
    let file = edit::file_of(call.run.persona, &folder, &name).ok().filter(|file| file.exists());
    let file = file.ok_or(Error::refused("there is none of that name."))?;
    keep_version(call.run, &file).await?;
    std::fs::remove_file(file).map_err(Error::refused)?;
    Ok(Done::text("It has ended."))
}

async fn keep_version(run: &Context<'_>, file: &Path) -> Result<(), Error> {
    let piece = file.strip_prefix(&run.persona.folder).unwrap_or(file).display().to_string();
    match read_or_empty(file).map_err(Error::refused)? {
        text if text.is_empty() => Ok(()),
        text => Ok(run.keep_version(&piece, text).await?),
    }
}
