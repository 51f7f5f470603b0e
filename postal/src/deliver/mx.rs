//! Delivering to the servers that each recipient's domain names (RFC 5321 §5.1).

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use futures_util::future::join_all;
use lettre::transport::smtp::client::{CertificateStore, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use rand::seq::{IteratorRandom, SliceRandom};
use serde::{Deserialize, Serialize};

use super::connection::{Connection, PATIENCE, reply_code};
use super::providers::{Open, Providers};
use super::sources::Sources;
use super::verify::Requirement;
use super::{DeliverySettings, Outcome, Source, StsPolicy};
use crate::address::Address;
use crate::dns::Resolver;
use crate::retry::{Backoff, Failure};
use crate::{net, wire};

/// These limits bound one delivery attempt, however many records a domain publishes.
const MAX_HOSTS: usize = 5;
const ADDRESSES_PER_HOST: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MxSettings {
    pub port: u16,
    /// Allows servers at private IP addresses. Off by default, as anyone can point an MX record into our network.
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
    delivery: DeliverySettings,
    backoff: Backoff,
    providers: Providers,
    sources: Sources,
}

/// One mail on its way to one domain.
struct Sending<'a> {
    domain: &'a str,
    from: Option<&'a Address>,
    raw: &'a [u8],
    /// The domain's MTA-STS policy, if the policy is enforced.
    policy: Option<&'a StsPolicy>,
    sources: &'a [Source],
}

impl Mx {
    pub fn new(resolver: Resolver, helo: &str, settings: MxSettings) -> Self {
        let (delivery, backoff, providers, sources) = Default::default();
        Self { resolver, helo: ClientId::Domain(helo.into()), settings, delivery, backoff, providers, sources }
    }

    /// Applies the delivery settings. `backoff` sets how long to pause mail to a provider after a 421 reply.
    pub fn with(self, delivery: DeliverySettings, backoff: Backoff) -> Self {
        Self { delivery, backoff, ..self }
    }

    /// Sends the mail and returns one outcome for each of `to`, in order.
    pub async fn send(&self, from: Option<&Address>, to: &[Address], raw: &[u8]) -> Vec<Outcome> {
        self.send_under(None, from, to, raw).await
    }

    /// Sends like [`Self::send`], to recipients whose domain has this MTA-STS policy.
    pub async fn send_under(
        &self,
        policy: Option<&StsPolicy>,
        from: Option<&Address>,
        to: &[Address],
        raw: &[u8],
    ) -> Vec<Outcome> {
        let (raw, policy) = (&wire::with_crlf(raw), policy.filter(|policy| policy.is_enforced));
        let sources = &self.sources.usable(&self.delivery.sources, &self.resolver).await;
        let mut domains = BTreeMap::<&str, Vec<Address>>::new();
        to.iter().for_each(|address| domains.entry(address.domain()).or_default().push(address.clone()));
        let deliver = |(domain, to)| self.deliver(Sending { domain, from, raw, policy, sources }, to);
        let deliveries: Vec<_> = domains.into_iter().map(deliver).collect();
        let outcomes: HashMap<Address, Outcome> = join_all(deliveries).await.into_iter().flatten().collect();
        to.iter().map(|address| outcomes[address].clone()).collect()
    }

    /// Tries the domain's servers in order. Recipients that one server defers are tried at the next server.
    async fn deliver(&self, sending: Sending<'_>, mut waiting: Vec<Address>) -> HashMap<Address, Outcome> {
        let servers = match self.servers(sending.domain, sending.sources).await {
            Ok(servers) => servers,
            Err(failure) => return waiting.into_iter().map(|address| (address, Err(failure.clone()))).collect(),
        };
        let (mut outcomes, mut has_answered) = (HashMap::new(), None);
        for server in servers {
            // Skip the other addresses of a host that has replied. They lead to the same server, which may even refuse
            // over IPv6 what it only deferred over IPv4.
            if has_answered.as_ref() == Some(&server.0) {
                continue;
            }
            let results = self.offer(&sending, &server, &waiting).await;
            let results = results.unwrap_or_else(|failure| vec![Err(failure); waiting.len()]);
            has_answered = results
                .iter()
                .any(|it| it.as_ref().err().is_none_or(|it| reply_code(it).is_some()))
                .then_some(server.0);
            outcomes.extend(waiting.iter().cloned().zip(results));
            waiting.retain(|address| matches!(outcomes[address], Err(Failure::Temporary { .. })));
            if waiting.is_empty() {
                break;
            }
        }
        outcomes
    }

    async fn offer(
        &self,
        sending: &Sending<'_>,
        server: &(String, IpAddr),
        to: &[Address],
    ) -> Result<Vec<Outcome>, Failure> {
        let (host, provider) = (&server.0, self.providers.of(&server.0, &self.delivery));
        let requirement = self.requirement(sending, server).await?;
        let _turn = provider.turn().await?;
        let heed = |failure: &Failure| {
            if reply_code(failure) == Some(421) {
                provider.rest(failure, self.backoff);
            }
        };
        loop {
            let mut open = match provider.reuse(server) {
                Some(open) => open,
                None => Open {
                    connection: self.connect(server, sending.sources).await.inspect_err(heed)?,
                    server: server.clone(),
                    mails: 0,
                },
            };
            // A reused connection may have been opened for a domain with weaker TLS rules, so check for every mail.
            if let Err(why) = requirement.check(open.connection.certificates(), host, sending.domain) {
                open.connection.close();
                return Err(Failure::temporary(why));
            }
            let results = open.connection.send(sending.from, to, sending.raw).await;
            // The server may have closed the idle connection. That is not a failure, so try another connection.
            if open.mails > 0 && open.connection.was_stale() {
                continue;
            }
            results.iter().filter_map(|result| result.as_ref().err()).for_each(heed);
            provider.keep(Open { mails: open.mails + 1, ..open });
            return Ok(results);
        }
    }

    /// Returns the TLS requirement for a server. DANE takes precedence over MTA-STS (RFC 8461 §2).
    async fn requirement(&self, sending: &Sending<'_>, (host, ip): &(String, IpAddr)) -> Result<Requirement, Failure> {
        if self.delivery.dane.unwrap_or(self.resolver.is_local()) {
            let records = self.resolver.tlsa(sending.domain, host, self.settings.port, ip.is_ipv4()).await?;
            if !records.is_empty() {
                return Ok(Requirement::Dane(records));
            }
        }
        match sending.policy {
            Some(policy) if policy.names(host) => Ok(Requirement::Sts),
            Some(_) => {
                Err(Failure::temporary(format!("the MTA-STS policy of {} does not name {host}", sending.domain)))
            }
            None => Ok(Requirement::None),
        }
    }

    /// Returns the host names and IP addresses to try, in order. The list is never empty.
    async fn servers(&self, domain: &str, sources: &[Source]) -> Result<Vec<(String, IpAddr)>, Failure> {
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
            let has_source =
                |ip: &IpAddr| sources.is_empty() || sources.iter().any(|it| it.address.is_ipv4() == ip.is_ipv4());
            servers.retain(|(_, ip)| self.delivery.uses(*ip) && has_source(ip));
            let none =
                || Failure::temporary(format!("the mail servers of {domain} use only the IP version that we do not"));
            return Some(servers).filter(|servers| !servers.is_empty()).ok_or_else(none);
        }
        let found = found.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        Err(match (found.is_empty(), is_implicit) {
            (false, _) => Failure::permanent(format!("the mail servers of {domain} have only private addresses")),
            (true, true) => Failure::permanent(format!("{domain} has no mail server")),
            (true, false) => Failure::temporary(format!("the mail servers of {domain} have no address")),
        })
    }

    /// Connects, with STARTTLS if that works. Any certificate is accepted here; the caller checks DANE and MTA-STS.
    async fn connect(&self, (host, ip): &(String, IpAddr), sources: &[Source]) -> Result<Connection, Failure> {
        let source = sources.iter().filter(|source| source.address.is_ipv4() == ip.is_ipv4()).choose(&mut rand::rng());
        let (ip, helo) =
            (ip.to_string(), source.map_or(self.helo.clone(), |source| ClientId::Domain(source.helo.clone())));
        let open =
            || Connection::open_from(source.map(|it| it.address), (&ip, self.settings.port), &helo, None, PATIENCE);
        let mut connection = open().await?;
        if connection.offers_tls() {
            let tls = TlsParameters::builder(host.into()).certificate_store(CertificateStore::None);
            let tls = tls.dangerous_accept_invalid_certs(true).dangerous_accept_invalid_hostnames(true);
            let tls = tls.build().map_err(Failure::temporary)?;
            if let Err(failure) = connection.start_tls(tls, &helo).await {
                tracing::info!(%failure, "STARTTLS failed; connecting again without it");
                return open().await;
            }
        }
        Ok(connection)
    }
}
