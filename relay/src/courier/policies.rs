//! A cache of other domains' MTA-STS policies. A policy applies until it expires, even if its DNS record is gone.

use std::time::Duration;

use anyhow::Result;
use postal::db::{after, now, span};
use postal::deliver::{StsClient, StsPolicy};
use postal::rate::Limiter;
use tokio::sync::Mutex;

use crate::shared::Relay;
use crate::store::engine::run;
use crate::store::policies::{self, Kept};
use crate::store::rules::digest;

/// The minimum time before a failed policy fetch is retried (RFC 8461 §3.3).
const BETWEEN_FETCHES: Duration = Duration::from_secs(300);

pub struct Policies {
    client: StsClient,
    /// The rate limit on fetches, keyed by domain, policy id and the cached policy's expiry. A successful fetch changes
    /// the expiry, so it does not delay the next fetch.
    fetches: Limiter<(String, String, Option<i64>)>,
    /// Locks that make mail to a domain wait while its policy is fetched. A domain's hash selects its lock.
    turns: [Mutex<()>; 256],
}

impl Policies {
    pub fn new(Relay { config, resolver, .. }: &Relay) -> Self {
        let client = StsClient::new(resolver.clone(), config.mx, &config.delivery);
        Self { client, fetches: Limiter::new(1, BETWEEN_FETCHES), turns: std::array::from_fn(|_| Mutex::new(())) }
    }

    pub async fn of(&self, relay: &Relay, domain: &str) -> Result<Option<StsPolicy>> {
        let (engine, announced) = (&relay.admin.engine, self.client.announced(domain).await);
        let turn = &self.turns[usize::from(digest(&[domain])[0])];
        let _turn = if announced.is_some() { Some(turn.lock().await) } else { None };
        let kept = run!(look_up engine, policies::get(domain))?;
        let known = kept.as_ref().and_then(|kept| StsPolicy::parse(&kept.text));
        // Refresh the policy at half its lifetime, so that an attacker gains nothing by blocking one fetch.
        let is_fresh = kept.as_ref().zip(known.as_ref()).is_some_and(|(kept, policy)| {
            Some(&kept.id) == announced.as_ref() && span(now(), kept.expires_at) > policy.max_age / 2
        });
        let may_fetch =
            |id: &String| self.fetches.allow((domain.into(), id.clone(), kept.as_ref().map(|kept| kept.expires_at)));
        let Some(id) = announced.filter(|id| !is_fresh && may_fetch(id)) else { return Ok(known) };
        let fetched = self
            .client
            .fetch(domain)
            .await
            .inspect_err(|error| tracing::warn!(domain, %error, "cannot fetch an MTA-STS policy"));
        let Some((policy, text)) = fetched.ok().and_then(|text| Some((StsPolicy::parse(&text)?, text))) else {
            return Ok(known);
        };
        let kept = Kept { id, expires_at: after(policy.max_age.max(BETWEEN_FETCHES)), text };
        run!(write engine, policies::keep(domain, kept)).map(|()| Some(policy))
    }
}
