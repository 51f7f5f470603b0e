//! Claims jobs and runs them, a bounded number at a time.

mod answer;
mod burst;
mod commit_builder;
mod job;
mod notices;
mod send;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{self, JoinError, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::gateway::Gateway;
use crate::store::{self, Claim, insist};

/// How long runs may continue after a request to stop. Unfinished ones resume at the next start.
const DRAIN_TIME: Duration = Duration::from_secs(8);
const PAUSE_AFTER_STORE_ERROR: Duration = Duration::from_secs(1);
/// Jobs that need no model have their own slots, so that a hung model cannot delay them.
const SLOTS_WITHOUT_MODEL: usize = 16;

struct Worker {
    gateway: Arc<Gateway>,
    tasks: JoinSet<()>,
    /// The job and persona ids of the model runs,
    /// and of a job that is running alone because it is suspected of crashes.
    running: HashMap<task::Id, (String, String)>,
    /// The ids of the jobs that need no model.
    others: HashMap<task::Id, String>,
    alone: bool,
}

/// Counts a crash against the jobs that the last process left running.
pub async fn recover(gateway: &Gateway) -> store::Result<()> {
    let quarantined = gateway.hub.count_crash(None).await?;
    for (id, persona) in quarantined {
        gateway.notify(notices::quarantined(&id, persona)).await?;
    }
    Ok(())
}

pub async fn run(gateway: Arc<Gateway>, stop: CancellationToken) {
    let mut woken = gateway.woken.subscribe();
    let (tasks, running, others) = Default::default();
    let mut worker = Worker { gateway: gateway.clone(), tasks, running, others, alone: false };
    while !stop.is_cancelled() {
        let next_due = worker.start_jobs().await.unwrap_or_else(|error| {
            tracing::error!(%error, "cannot claim jobs");
            Some(PAUSE_AFTER_STORE_ERROR)
        });
        tokio::select! {
            () = stop.cancelled() => {}
            () = gateway.hub.new_work.notified() => {}
            _ = woken.changed() => {}
            () = tokio::time::sleep(next_due.unwrap_or_default()), if next_due.is_some() => {}
            Some(ended) = worker.tasks.join_next_with_id() => worker.reap(ended).await,
        }
        while let Some(ended) = worker.tasks.try_join_next_with_id() {
            worker.reap(ended).await;
        }
    }
    worker.drain().await;
}

impl Worker {
    /// Starts as many jobs as there are free slots, and returns the time until the next postponed job is due.
    async fn start_jobs(&mut self) -> store::Result<Option<Duration>> {
        let slots = self.gateway.config.limits.concurrent_runs.get();
        loop {
            // No persona may take the last quarter of the slots, because its model may be hanging.
            let share = slots - slots / 4;
            let (busiest, busy) = self.busiest();
            let except = busiest.filter(|_| busy >= share);
            let free = if self.alone { 0 } else { slots - self.running.len() };
            let room = if except.is_some() { free } else { free.min(share - busy) };
            let (is_idle, other_room) = (self.running.is_empty(), SLOTS_WITHOUT_MODEL - self.others.len());
            let (Claim { jobs, alone, next_due }, others) =
                self.gateway.hub.claim_apart(room, except, is_idle, other_room).await?;
            let is_done = jobs.len() < room || jobs.len() >= free || alone;
            self.alone |= alone;
            for (id, persona) in jobs {
                let task = self.spawn(&id);
                self.running.insert(task, (id, persona));
            }
            for (id, _) in others {
                let task = self.spawn(&id);
                self.others.insert(task, id);
            }
            if is_done {
                return Ok(next_due);
            }
        }
    }

    fn spawn(&mut self, id: &str) -> task::Id {
        self.tasks.spawn(job::run(self.gateway.clone(), id.into()).instrument(tracing::info_span!("message", id))).id()
    }

    fn busiest(&self) -> (Option<String>, usize) {
        let mut counts = HashMap::<&String, usize>::new();
        for (_, persona) in self.running.values() {
            *counts.entry(persona).or_default() += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map_or((None, 0), |(id, count)| (Some(id.clone()), count))
    }

    async fn reap(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        let task = ended.as_ref().map_or_else(JoinError::id, |(task, ())| *task);
        let job = self.running.remove(&task).map(|(id, _)| id).or_else(|| self.others.remove(&task));
        self.alone &= !self.running.is_empty();
        if let (Err(error), Some(id)) = (ended, job) {
            tracing::error!(id, %error, "the run crashed");
            for (id, persona) in insist(|| self.gateway.hub.count_crash(Some(id.clone()))).await {
                insist(|| self.gateway.notify(notices::quarantined(&id, persona.clone()))).await;
            }
        }
    }

    async fn drain(mut self) {
        let _ = tokio::time::timeout(DRAIN_TIME, async { while self.tasks.join_next().await.is_some() {} }).await;
        self.tasks.shutdown().await;
        if let Err(error) = self.gateway.hub.release_running_jobs().await {
            tracing::error!(%error, "cannot hand back unfinished jobs; the next start does");
        }
    }
}
