//! The state that all mail to one provider shares: rate limits, idle connections and back-off.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::DeliverySettings;
use super::connection::Connection;
use crate::rate::Limiter;
use crate::retry::{Backoff, Failure};

const MINUTE: Duration = Duration::from_secs(60);
const LONGEST_IDLE: Duration = Duration::from_secs(5);
/// Some servers end a connection after a number of mails.
const MAILS_PER_CONNECTION: u32 = 50;

#[derive(Default)]
pub struct Providers(Mutex<HashMap<String, Arc<Provider>>>);

pub struct Provider {
    name: String,
    connections: usize,
    turns: Semaphore,
    rate: Limiter<()>,
    between_mails: Duration,
    state: Mutex<State>,
}

struct State {
    idle: Vec<(Instant, Open)>,
    used_at: Instant,
    rest: Option<Cooldown>,
}

struct Cooldown {
    until: Instant,
    /// The number of consecutive back-offs, including this one.
    number: u32,
    reason: String,
}

pub struct Open {
    pub connection: Connection,
    pub server: (String, IpAddr),
    pub mails: u32,
}

impl Providers {
    /// Returns the provider of an MX host. All hosts under one registered domain count as one provider.
    pub fn of(&self, host: &str, settings: &DeliverySettings) -> Arc<Provider> {
        let (name, mut all) = (psl::domain_str(host).unwrap_or(host), self.0.lock());
        if all.len() == all.capacity() {
            all.retain(|_, provider| Arc::strong_count(provider) > 1 || provider.remembers_anything());
        }
        let new = || {
            let (connections, per_minute) = settings.limits_of(name);
            Arc::new(Provider {
                name: name.into(),
                connections: connections as usize,
                turns: Semaphore::new(connections as usize),
                rate: Limiter::new(per_minute, MINUTE),
                between_mails: MINUTE / per_minute,
                state: Mutex::new(State { idle: Vec::new(), used_at: Instant::now(), rest: None }),
            })
        };
        all.entry(name.into()).or_insert_with(new).clone()
    }
}

impl Provider {
    fn remembers_anything(&self) -> bool {
        let state = self.state.lock();
        state.used_at.elapsed() < MINUTE || state.rest.as_ref().is_some_and(|rest| rest.until.elapsed() < MINUTE)
    }

    /// Waits for a permit to send one mail, first come, first served. Fails while we are backing off from the provider.
    pub async fn turn(&self) -> Result<SemaphorePermit<'_>, Failure> {
        let turn = self.turns.acquire().await.map_err(Failure::temporary)?;
        loop {
            if let Some(Cooldown { until, reason, .. }) =
                self.state.lock().rest.as_ref().filter(|it| it.until > Instant::now())
            {
                let detail = format!("all mail to {} waits, since it has said: {reason}", self.name);
                return Err(Failure::Temporary { detail, retry_after: Some(*until - Instant::now()) });
            }
            if self.rate.allow(()) {
                self.state.lock().used_at = Instant::now();
                return Ok(turn);
            }
            tokio::time::sleep(self.between_mails).await;
        }
    }

    /// Starts a back-off after a 421 reply. Further 421 replies during the back-off do not extend it.
    pub fn rest(&self, reason: &Failure, backoff: Backoff) {
        let rest = &mut self.state.lock().rest;
        if rest.as_ref().is_none_or(|rest| rest.until <= Instant::now()) {
            let number = rest.as_ref().map_or(1, |rest| rest.number + 1);
            tracing::warn!(provider = self.name, %reason, "backing off");
            *rest =
                Some(Cooldown { until: Instant::now() + backoff.delay(number), number, reason: reason.to_string() });
        }
    }

    /// Takes an idle connection to `server`. If there is none, closes other idle connections to make room.
    pub fn reuse(&self, server: &(String, IpAddr)) -> Option<Open> {
        let idle = &mut self.state.lock().idle;
        if let Some(place) = idle.iter().position(|(_, open)| open.server == *server) {
            return Some(idle.remove(place).1);
        }
        let busy = self.connections - self.turns.available_permits();
        let excess = (idle.len() + busy).saturating_sub(self.connections).min(idle.len());
        idle.drain(..excess).for_each(|(_, open)| open.connection.close());
        None
    }

    /// Keeps a connection for the next mail, for a few seconds.
    pub fn keep(self: &Arc<Self>, open: Open) {
        let mut state = self.state.lock();
        state.rest.take_if(|rest| rest.until <= Instant::now() && open.connection.is_reusable());
        if !open.connection.is_reusable() || open.mails >= MAILS_PER_CONNECTION {
            return open.connection.close();
        }
        state.idle.push((Instant::now(), open));
        let provider = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(LONGEST_IDLE).await;
            let idle = &mut provider.state.lock().idle;
            idle.extract_if(.., |(since, _)| since.elapsed() >= LONGEST_IDLE)
                .for_each(|(_, open)| open.connection.close());
        });
    }
}
