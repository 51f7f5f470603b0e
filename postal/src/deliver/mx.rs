//! Delivering to the servers that each recipient's domain names (RFC 5321 §5.1).

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use futures_util::future::join_all;
use lettre::transport::smtp::client::{CertificateStore, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use parking_lot::Mutex;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::Outcome;
use super::connection::{Connection, PATIENCE};
use crate::address::Address;
use crate::dns::Resolver;
use crate::retry::Failure;
use crate::{net, wire};

const CONNECTIONS_PER_DOMAIN: usize = 5;
/// These bound one attempt, whatever a domain publishes.
const MAX_HOSTS: usize = 5;
const ADDRESSES_PER_HOST: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MxSettings {
    pub port: u16,
    /// Anyone can publish an MX record that points into our own network.
    pub allow_private: bool,
}

impl Default for MxSettings {
    fn default() -> Self {
        Self { port: 25, allow_private: false }
    }
}

pub struct Mx {
    resolver: Resolver,
    helo: ClientId,
    settings: MxSettings,
    turns: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Mx {
    pub fn new(resolver: Resolver, helo: &str, settings: MxSettings) -> Self {
        Self { resolver, helo: ClientId::Domain(helo.into()), settings, turns: Mutex::default() }
    }

    /// One outcome for each of `to`, in order.
    pub async fn send(&self, from: Option<&Address>, to: &[Address], raw: &[u8]) -> Vec<Outcome> {
        let raw = wire::with_crlf(raw);
        let mut domains = BTreeMap::<&str, Vec<Address>>::new();
        to.iter().for_each(|address| domains.entry(address.domain()).or_default().push(address.clone()));
        let deliveries: Vec<_> = domains.into_iter().map(|(domain, to)| self.deliver(domain, from, to, &raw)).collect();
        let outcomes: HashMap<Address, Outcome> = join_all(deliveries).await.into_iter().flatten().collect();
        to.iter().map(|address| outcomes[address].clone()).collect()
    }

    /// Whoever one server defers is offered to the next.
    async fn deliver(
        &self,
        domain: &str,
        from: Option<&Address>,
        mut waiting: Vec<Address>,
        raw: &[u8],
    ) -> HashMap<Address, Outcome> {
        let turns = self.turns_of(domain);
        let _turn = turns.acquire().await;
        let servers = match self.servers(domain).await {
            Ok(servers) => servers,
            Err(failure) => return waiting.into_iter().map(|address| (address, Err(failure.clone()))).collect(),
        };
        let mut outcomes = HashMap::new();
        for (host, ip) in servers {
            let results = match self.connect(&host, ip).await {
                Ok(mut connection) => {
                    let results = connection.send(from, &waiting, raw).await;
                    connection.close();
                    results
                }
                Err(failure) => vec![Err(failure); waiting.len()],
            };
            outcomes.extend(waiting.iter().cloned().zip(results));
            waiting.retain(|address| matches!(outcomes[address], Err(Failure::Temporary { .. })));
            if waiting.is_empty() {
                break;
            }
        }
        outcomes
    }

    /// Names and addresses in the order to try them: at least one.
    async fn servers(&self, domain: &str) -> Result<Vec<(String, IpAddr)>, Failure> {
        if domain.starts_with('[') {
            return Err(Failure::permanent("mail is not sent to a bare IP address"));
        }
        let mut hosts = self.resolver.mx(domain).await?;
        let is_implicit = hosts.is_empty();
        if is_implicit {
            hosts.push((0, domain.into()));
        }
        hosts.retain(|(_, host)| !host.is_empty());
        if hosts.is_empty() {
            return Err(Failure::permanent(format!("{domain} accepts no mail (null MX, RFC 7505)")));
        }
        hosts.shuffle(&mut rand::rng());
        hosts.sort_by_key(|(preference, _)| *preference);
        hosts.truncate(MAX_HOSTS);
        let look_ups: Vec<_> = hosts.iter().map(|(_, host)| self.resolver.addresses(host)).collect();
        let found = join_all(look_ups).await;
        let mut servers = Vec::new();
        for ((_, host), addresses) in hosts.iter().zip(&found) {
            let allowed = addresses.iter().flatten().filter(|ip| self.settings.allow_private || net::is_public(**ip));
            let (v4, v6): (Vec<IpAddr>, _) = allowed.partition(|ip| ip.is_ipv4());
            let chosen = [v4, v6].into_iter().flat_map(|family| family.into_iter().take(ADDRESSES_PER_HOST));
            servers.extend(chosen.map(|ip| (host.clone(), ip)));
        }
        if !servers.is_empty() {
            return Ok(servers);
        }
        let found = found.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        Err(match (found.is_empty(), is_implicit) {
            (false, _) => Failure::permanent(format!("the mail servers of {domain} have only private addresses")),
            (true, true) => Failure::permanent(format!("{domain} has no mail server")),
            (true, false) => Failure::temporary(format!("the mail servers of {domain} have no address")),
        })
    }

    /// Any certificate is better than no encryption, and no encryption better than no delivery (RFC 7435).
    async fn connect(&self, host: &str, ip: IpAddr) -> Result<Connection, Failure> {
        let ip = ip.to_string();
        let open = || Connection::open((&ip, self.settings.port), &self.helo, None, PATIENCE);
        let mut connection = open().await?;
        if connection.offers_tls() {
            let tls = TlsParameters::builder(host.into()).certificate_store(CertificateStore::None);
            let tls = tls.dangerous_accept_invalid_certs(true).dangerous_accept_invalid_hostnames(true);
            let tls = tls.build().map_err(Failure::temporary)?;
            if let Err(failure) = connection.start_tls(tls, &self.helo).await {
                tracing::info!(%failure, "STARTTLS failed; sending unencrypted");
                return open().await;
            }
        }
        Ok(connection)
    }

    fn turns_of(&self, domain: &str) -> Arc<Semaphore> {
        let mut domains = self.turns.lock();
        domains.get(domain).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turns = Arc::new(Semaphore::new(CONNECTIONS_PER_DOMAIN));
            domains.retain(|_, turns| turns.strong_count() > 0);
            domains.insert(domain.into(), Arc::downgrade(&turns));
            turns
        })
    }
}
