//! Claims jobs and runs them, a bounded number at a time.

mod answer;
mod job;
mod notices;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{self, JoinError, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::gateway::Gateway;
use crate::store::{self, Claim, insist};

/// How long runs may go on after a request to stop. The rest resume at the next start.
const DRAIN_TIME: Duration = Duration::from_secs(8);
const PAUSE_AFTER_STORE_ERROR: Duration = Duration::from_secs(1);

struct Worker {
    gateway: Arc<Gateway>,
    tasks: JoinSet<()>,
    /// Job and persona ids.
    running: HashMap<task::Id, (String, String)>,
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
    let mut worker = Worker { gateway: gateway.clone(), tasks: JoinSet::new(), running: HashMap::new(), alone: false };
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
    /// Returns the time until a postponed job is due.
    async fn start_jobs(&mut self) -> store::Result<Option<Duration>> {
        let slots = self.gateway.config.limits.concurrent_runs.get();
        while self.running.len() < slots && !self.alone {
            // A quarter of the slots stays free of any one persona, whose model may be hanging.
            let share = slots - slots / 4;
            let (busiest, busy) = self.busiest();
            let except = busiest.filter(|_| busy >= share);
            let free = slots - self.running.len();
            let room = if except.is_some() { free } else { free.min(share - busy) };
            let Claim { jobs, alone, next_due } = self.gateway.hub.claim(room, except, self.running.is_empty()).await?;
            let exhausted = jobs.len() < room;
            self.alone = alone;
            for (id, persona) in jobs {
                let work = job::run(self.gateway.clone(), id.clone()).instrument(tracing::info_span!("message", id));
                self.running.insert(self.tasks.spawn(work).id(), (id, persona));
            }
            if exhausted {
                return Ok(next_due);
            }
        }
        Ok(None)
    }

    fn busiest(&self) -> (Option<String>, usize) {
        let mut counts = HashMap::<&String, usize>::new();
        for (_, persona) in self.running.values() {
            *counts.entry(persona).or_default() += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map_or((None, 0), |(id, count)| (Some(id.clone()), count))
    }

    async fn reap(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        self.alone = false;
        let job = self.running.remove(&ended.as_ref().map_or_else(JoinError::id, |(task, ())| *task));
        if let (Err(error), Some((id, _))) = (ended, job) {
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
