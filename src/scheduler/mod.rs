//! Queues messages when they are due: scheduled responsibilities, one-off follow-ups, and runs that chase errands.

mod agenda;
mod arrival;
pub(crate) mod edit;
mod responsibility;
mod runs;
mod schedule;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio_util::sync::CancellationToken;

pub use self::agenda::Agenda;
pub use self::arrival::named_recipients;
pub use self::responsibility::{BadFile, Folder, Responsibility};
pub use self::runs::{record_progress, run_now};
use crate::envelope::Arrival;
use crate::gateway::{Gateway, Notice};
use crate::outgoing::verbatim;
use crate::persona::Persona;
use crate::store;
pub use crate::zone::Zone;

/// Sleeps are capped, because timers stop while the machine is suspended and do not notice the clock being set.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const PAUSE_AFTER_STORE_ERROR: Duration = Duration::from_secs(5);

/// The scheduler's state. It has no clock of its own: each method is passed the current time.
pub struct Scheduler {
    gateway: Arc<Gateway>,
    /// The agendas by persona id, for personas that have had a responsibility.
    agendas: HashMap<String, Agenda>,
}

pub async fn run(gateway: Arc<Gateway>, stop: CancellationToken) {
    let mut woken = gateway.woken.subscribe();
    let (mut scheduler, mut stale) = (Scheduler::new(gateway.clone()), true);
    while !stop.is_cancelled() {
        stale = stale && !scheduler.reload(Utc::now()).await;
        let next_due = scheduler.advance(Utc::now()).await;
        let wait = next_due.map(|due| (due - Utc::now()).to_std().unwrap_or_default().min(LONGEST_SLEEP));
        let wait = wait.into_iter().chain(stale.then_some(PAUSE_AFTER_STORE_ERROR)).min();
        tokio::select! {
            () = stop.cancelled() => {}
            _ = woken.changed() => stale = true,
            () = gateway.hub.new_follow_ups.notified() => {}
            () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => {}
        }
    }
}

/// Returns each persona that has responsibility files, with their contents. It opens no database.
pub fn folders(gateway: &Gateway) -> Vec<(Arc<Persona>, Folder)> {
    let read = |persona: Arc<Persona>| {
        let folder = Folder::read_for(&persona, gateway.config.owner_contact.as_ref());
        (folder != Folder::default()).then_some((persona, folder))
    };
    gateway.personas.all().into_iter().filter_map(read).collect()
}

impl Scheduler {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self { gateway, agendas: HashMap::new() }
    }

    /// Reloads all responsibility files. Returns false if a store failed and the reload should be retried.
    pub async fn reload(&mut self, now: DateTime<Utc>) -> bool {
        let gateway = self.gateway.clone();
        let Ok(folders) = tokio::task::spawn_blocking(move || folders(&gateway)).await else { return false };
        let mut wanted: HashMap<_, _> = self.agendas.keys().map(|id| (id.clone(), Folder::default())).collect();
        wanted.extend(folders.into_iter().map(|(persona, folder)| (persona.id().into(), folder)));
        let mut complete = true;
        for (id, folder) in wanted {
            if let Err(error) = self.take_in(&id, folder, now).await {
                tracing::error!(persona = id, %error, "cannot sync responsibilities");
                complete = false;
            }
        }
        complete
    }

    async fn take_in(&mut self, id: &str, folder: Folder, now: DateTime<Utc>) -> store::Result<()> {
        if self.agendas.get(id).is_some_and(|agenda| agenda.folder == folder) {
            return Ok(());
        }
        let reported = self.agendas.remove(id).map(|agenda| agenda.folder.bad_files).unwrap_or_default();
        let Some(persona) = self.gateway.personas.get(id) else { return Ok(()) };
        for bad_file in folder.bad_files.iter().filter(|bad_file| !reported.contains(bad_file)) {
            tracing::error!(problem = %bad_file, "a responsibility cannot be read");
            self.gateway.notify(unreadable(id, bad_file)).await?;
        }
        self.agendas.insert(id.into(), Agenda::sync(&self.gateway, &persona, folder, now).await?);
        Ok(())
    }

    /// Starts everything that is due, and returns when to call again.
    pub async fn advance(&mut self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let or_soon = |next: store::Result<_>| {
            next.unwrap_or_else(|error| {
                tracing::error!(%error, "cannot start what is due");
                Some(Utc::now() + PAUSE_AFTER_STORE_ERROR)
            })
        };
        let mut next_due = or_soon(self.start_follow_ups(now).await);
        next_due = next_due.into_iter().chain(or_soon(crate::errands::advance(&self.gateway, now).await)).min();
        for (id, agenda) in &mut self.agendas {
            let Some(persona) = self.gateway.personas.get(id) else { continue };
            let next = agenda.advance(&self.gateway, &persona, now).await.map(|()| agenda.next_due());
            next_due = next_due.into_iter().chain(or_soon(next)).min();
        }
        next_due
    }

    /// Starts the due follow-ups.
    /// Each is accepted and then removed; after a crash in between, `accept` deduplicates it.
    async fn start_follow_ups(&self, now: DateTime<Utc>) -> store::Result<Option<DateTime<Utc>>> {
        let Gateway { hub, .. } = &*self.gateway;
        while let Some(follow_up) = hub.follow_ups(None, 1).await?.pop() {
            if follow_up.due_at > now {
                return Ok(Some(follow_up.due_at));
            }
            let (envelopes, fingerprint) = (vec![follow_up.envelope], follow_up.id.clone().into());
            let arrival = Arrival { envelopes, fingerprint, thread: Some(follow_up.thread), ..Arrival::default() };
            self.gateway.accept(arrival).await?;
            hub.remove_follow_up(&follow_up.id).await?;
        }
        Ok(None)
    }
}

fn unreadable(persona: &str, bad_file: &BadFile) -> Notice {
    Notice {
        topic: format!("responsibility file {}", bad_file.file.display()),
        quiet: Duration::from_secs(3600),
        persona: Some(persona.into()),
        subject: "A responsibility cannot be read".into(),
        text: format!(
            "{}\nIt does not run until the file is corrected. The others do.",
            verbatim(&bad_file.to_string())
        ),
    }
}
