//! The `protege thread` commands for a thread's status, assignee, priority, labels and notes.

use std::time::Duration;

use anyhow::{Context, Result};
use chrono::Utc;
use clap::Subcommand;
use serde_json::json;

use super::select;
use crate::cli::output::{Output, listed, local_time};
use crate::gateway::Gateway;
use crate::operations::desk::{self, Change};
use crate::store::{DeskState, Priority, Status};
use crate::team;

#[derive(Subcommand)]
pub enum Command {
    /// Give a thread to a member, who is sent its waiting draft
    Assign {
        thread: String,
        /// Their address or name, or `nobody`
        member: String,
    },
    /// Mark a thread as done, until new mail comes
    Resolve { thread: String },
    /// Mark a thread as needing a person
    Reopen { thread: String },
    /// Put a thread aside until that time has passed, or new mail comes
    Snooze {
        thread: String,
        /// Such as 3h or 2d
        #[arg(value_parser = humantime_serde::re::humantime::parse_duration)]
        duration: Duration,
    },
    /// Add labels to a thread
    Label {
        thread: String,
        #[arg(required = true, value_delimiter = ',')]
        labels: Vec<String>,
        /// Take them off instead
        #[arg(long)]
        remove: bool,
    },
    /// Set a thread's priority
    Priority {
        thread: String,
        #[arg(ignore_case = true)]
        priority: Priority,
    },
    /// Add a note for the team, which no persona reads. `@name` tells that member
    Note { thread: String, text: String },
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    let (owner, none) = (team::owner(gateway), Change::default());
    let (thread, change) = match command {
        Command::Assign { thread, member } => (thread, Change { assignee: Some(member), ..none }),
        Command::Resolve { thread } => (thread, Change { status: Some(Status::Resolved), ..none }),
        Command::Reopen { thread } => (thread, Change { status: Some(Status::Open), ..none }),
        Command::Snooze { thread, duration } => {
            let until = chrono::TimeDelta::from_std(duration).ok().and_then(|span| Utc::now().checked_add_signed(span));
            (thread, Change { snooze_until: Some(until.context("that is too long")?), ..none })
        }
        Command::Label { thread, labels, remove: true } => (thread, Change { remove_labels: labels, ..none }),
        Command::Label { thread, labels, .. } => (thread, Change { add_labels: labels, ..none }),
        Command::Priority { thread, priority } => (thread, Change { priority: Some(priority), ..none }),
        Command::Note { thread, text } => {
            let told = desk::note(gateway, &owner, &select(gateway, None, &thread).await?, &text).await?;
            let text =
                || if told.is_empty() { "Noted.".into() } else { format!("Noted. A link goes to {}.", listed(&told)) };
            return out.show(&json!({"mentioned": told}), text);
        }
    };
    let state = desk::change(gateway, &owner, &select(gateway, None, &thread).await?, change).await?;
    out.show(&state, || format!("It is {}.", described(&state)))
}

pub fn described(DeskState { status, snoozed_until, assignee, priority, labels }: &DeskState) -> String {
    let until = snoozed_until.map(|until| format!(" until {}", local_time(until))).unwrap_or_default();
    let parts = [
        Some(format!("{status:?}{until}").to_lowercase()),
        assignee.as_ref().map(|assignee| format!("assigned to {assignee}")),
        (*priority != Priority::Normal).then(|| format!("of {priority:?} priority").to_lowercase()),
        (!labels.is_empty()).then(|| format!("labelled {}", listed(labels))),
    ];
    listed(parts.into_iter().flatten())
}
