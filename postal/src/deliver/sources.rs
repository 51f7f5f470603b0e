//! Which of this host's addresses a mail leaves from.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use mail_auth::hickory_resolver::proto::rr::Name;
use tokio::sync::Mutex;

use super::Source;
use crate::dns::Resolver;
use crate::retry::Failure;

const CHECK_AGAIN_AFTER: Duration = Duration::from_secs(300);

impl Source {
    pub fn new(address: IpAddr, helo: &str) -> Self {
        Self { address, helo: helo.into() }
    }

    /// Returns the name of the address's PTR record.
    pub fn reverse_name(&self) -> String {
        Name::from(self.address).to_ascii().trim_end_matches('.').into()
    }

    /// Returns why receivers would distrust this source, if they would. The address's reverse DNS must give the EHLO
    /// name, and that name must resolve to the address (RFC 8601 §3).
    pub async fn fault(&self, resolver: &Resolver) -> Result<Option<String>, Failure> {
        let Self { address, helo } = self;
        let (names, addresses) = tokio::try_join!(resolver.names_of(*address), resolver.addresses(helo))?;
        Ok(match names.first() {
            None => Some(format!("{address} has no reverse DNS (PTR); it should be {helo}")),
            Some(name) if !names.contains(helo) => Some(format!("the reverse DNS of {address} is {name}, not {helo}")),
            Some(_) => (!addresses.contains(address)).then(|| format!("{helo} does not resolve to {address}")),
        })
    }
}

/// A cache of the usable sources, with the time of the last check.
#[derive(Default)]
pub(super) struct Sources(Mutex<Option<(Instant, Vec<Source>)>>);

impl Sources {
    /// Returns the sources whose DNS is correct. If there are none, returns all sources so that mail can still be sent.
    pub async fn usable(&self, all: &[Source], resolver: &Resolver) -> Vec<Source> {
        let mut checked = self.0.lock().await;
        if let Some((_, usable)) = checked.as_ref().filter(|(at, _)| at.elapsed() < CHECK_AGAIN_AFTER) {
            return usable.clone();
        }
        let mut usable = Vec::new();
        for (source, fault) in all.iter().zip(join_all(all.iter().map(|source| source.fault(resolver))).await) {
            match fault {
                Ok(Some(fault)) => tracing::warn!(fault, "receivers will doubt mail from one of delivery.sources"),
                Ok(None) | Err(_) => usable.push(source.clone()),
            }
        }
        checked.insert((Instant::now(), if usable.is_empty() { all.into() } else { usable })).1.clone()
    }
}
