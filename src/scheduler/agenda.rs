//! One persona's responsibilities, and when each is next due.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::{Folder, Responsibility, runs};
use crate::gateway::Gateway;
use crate::persona::Persona;
use crate::store::{self, ResponsibilityRow};

/// A run that starts at most this late still counts as on time, even with `catch_up: false`.
const GRACE: Duration = Duration::from_secs(120);
/// The most missed runs that are recorded after one outage. The oldest row gives the count of any earlier ones.
const MISSED_ROWS: usize = 100;
/// Bounds the catch-up work when the machine's clock jumps forward.
const LONGEST_ABSENCE: TimeDelta = TimeDelta::days(366);

pub struct Agenda {
    pub folder: Folder,
    /// For each responsibility, its first due time that has been neither run nor skipped.
    next: Vec<Option<DateTime<Utc>>>,
}

impl Agenda {
    /// Mirrors the folder in the persona's `responsibilities` table.
    pub async fn sync(gateway: &Gateway, persona: &Persona, folder: Folder, now: DateTime<Utc>) -> store::Result<Self> {
        let file_name = |file: &Path| file.strip_prefix(&persona.folder).unwrap_or(file).display().to_string();
        let row = |responsibility: &Responsibility| ResponsibilityRow {
            name: responsibility.name.clone(),
            file: file_name(&responsibility.file),
            schedule: responsibility.schedule.as_str().into(),
            timezone: responsibility.zone.name(),
            enabled: responsibility.enabled,
        };
        let rows = folder.responsibilities.iter().map(row).collect();
        let bad_files = folder.bad_files.iter().map(|bad| file_name(&bad.file)).collect();
        let covered = gateway.histories.of(persona.id()).await?.sync_responsibilities(rows, bad_files, now).await?;
        runs::hand_over(gateway, persona, &folder).await?;
        let next = folder
            .responsibilities
            .iter()
            .zip(covered)
            .map(|(responsibility, covered)| responsibility.next_after(covered.max(now - LONGEST_ABSENCE)));
        Ok(Self { next: next.collect(), folder })
    }

    pub fn next_due(&self) -> Option<DateTime<Utc>> {
        self.next.iter().flatten().min().copied()
    }

    /// Starts the runs that are due. It is safe to call again after an error.
    pub async fn advance(&mut self, gateway: &Gateway, persona: &Persona, now: DateTime<Utc>) -> store::Result<()> {
        if self.next_due().is_none_or(|due| due > now) {
            return Ok(());
        }
        // The rows are updated first, because they decide whether a new run would overlap an earlier one.
        runs::record_progress(gateway, persona.id()).await?;
        let (history, mut next) = (gateway.histories.of(persona.id()).await?, self.next.clone());
        for (responsibility, next) in self.folder.responsibilities.iter().zip(&mut next) {
            let Some(first) = next.filter(|first| *first <= now) else { continue };
            let Overdue { missed, run, latest } = overdue(responsibility, first, now);
            tracing::info!(persona = persona.id(), responsibility = responsibility.name, missed = missed.len(), "due");
            history.cover(&responsibility.name, missed, run, latest).await?;
            *next = responsibility.next_after(latest);
        }
        runs::hand_over(gateway, persona, &self.folder).await?;
        self.next = next;
        Ok(())
    }
}

struct Overdue {
    missed: Vec<(DateTime<Utc>, String)>,
    run: Option<DateTime<Utc>>,
    latest: DateTime<Utc>,
}

/// Sorts the due times from `first` to `now`. Only the latest runs, and only if it is within the catch-up window.
fn overdue(responsibility: &Responsibility, first: DateTime<Utc>, now: DateTime<Utc>) -> Overdue {
    let (mut times, mut unlisted) = (VecDeque::new(), 0);
    for due in std::iter::successors(Some(first), |due| responsibility.next_after(*due)).take_while(|due| *due <= now) {
        times.push_back(due);
        if times.len() > MISSED_ROWS {
            times.pop_front();
            unlisted += 1;
        }
    }
    let latest = times.back().copied().unwrap_or(first);
    let in_time = (now - latest).to_std().unwrap_or_default() <= responsibility.catch_up.max(GRACE);
    let run = times.pop_back_if(|_| in_time);
    let reason = |(index, due)| match unlisted {
        1.. if index == 0 => (due, format!("missed, as were {unlisted} before it")),
        _ if due == latest => (due, "missed by more than catch_up allows".into()),
        _ => (due, "missed, and a later run was due".into()),
    };
    Overdue { missed: times.into_iter().enumerate().map(reason).collect(), run, latest }
}
