//! DNS look-ups for mail, with a cache and timeouts. A name without records of the requested type gives an empty list.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use mail_auth::MessageAuthenticator;
use mail_auth::hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts};
use mail_auth::hickory_resolver::net::DnsHandle;
use mail_auth::hickory_resolver::net::runtime::TokioRuntimeProvider;
use mail_auth::hickory_resolver::proto::op::{DnsRequest, DnsRequestOptions, Query, ResponseCode};
use mail_auth::hickory_resolver::proto::rr::rdata::TLSA;
use mail_auth::hickory_resolver::proto::rr::{Name, RData, RecordType};
use mail_auth::hickory_resolver::system_conf::read_system_conf;
use mail_auth::hickory_resolver::{NameServerPool, PoolContext, TlsConfig, TokioResolver};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::retry::Failure;

/// The timeout for each of the two attempts at a query.
const TIMEOUT: Duration = Duration::from_secs(3);
const CACHED_ANSWERS: u64 = 2048;
const LONGEST_CACHED: Duration = Duration::from_secs(3600);
const LONGEST_CACHED_ABSENCE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Resolver(pub(crate) Arc<MessageAuthenticator>, Arc<Upstream>);

/// Uncached access to the name servers. The cache does not record whether an answer was validated with DNSSEC.
struct Upstream {
    pool: NameServerPool<TokioRuntimeProvider>,
    is_local: bool,
}

impl Resolver {
    /// Creates a resolver. If `servers` is empty, the system's name servers are used.
    pub fn new(servers: &[SocketAddr]) -> io::Result<Self> {
        let servers = if servers.is_empty() { system_servers() } else { servers.iter().map(name_server).collect() };
        let mut options = ResolverOpts::default();
        (options.timeout, options.attempts, options.cache_size) = (TIMEOUT, 1, CACHED_ANSWERS);
        (options.positive_max_ttl, options.negative_max_ttl) = (Some(LONGEST_CACHED), Some(LONGEST_CACHED_ABSENCE));
        options.use_hosts_file = ResolveHosts::Never;
        // We do not use DNS over TLS. Without this empty configuration, the resolver would load all system roots.
        let tls = ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
        let tls = tls.map_err(io::Error::other)?.with_root_certificates(RootCertStore::empty()).with_no_client_auth();
        let context = Arc::new(PoolContext::new(options.clone(), TlsConfig { config: tls.clone() }));
        let pool = NameServerPool::from_config(servers.clone(), context, Default::default());
        let upstream = Upstream { pool, is_local: servers.iter().all(|server| server.ip.is_loopback()) };
        let builder =
            TokioResolver::builder_with_config(ResolverConfig::from_name_servers(servers), Default::default());
        let inner = builder.with_options(options).with_tls_config(tls).build().map_err(io::Error::other)?;
        Ok(Self(Arc::new(MessageAuthenticator(inner)), upstream.into()))
    }

    /// Returns the TXT records, each with its strings joined.
    pub async fn txt(&self, name: &str) -> Result<Vec<String>, Failure> {
        let text = |data: &RData| match data {
            RData::TXT(txt) => Some(String::from_utf8_lossy(&txt.txt_data.concat()).into_owned()),
            _ => None,
        };
        self.look_up(name, RecordType::TXT, text).await
    }

    /// Returns each MX record's preference and host, in lower case without the final dot. A null MX has an empty host.
    pub async fn mx(&self, domain: &str) -> Result<Vec<(u16, String)>, Failure> {
        let host = |data: &RData| match data {
            RData::MX(mx) => Some((mx.preference, mx.exchange.to_ascii().trim_end_matches('.').to_lowercase())),
            _ => None,
        };
        self.look_up(domain, RecordType::MX, host).await
    }

    /// Returns the IPv4 and IPv6 addresses. If one look-up fails, addresses from the other are enough.
    pub async fn addresses(&self, host: &str) -> Result<Vec<IpAddr>, Failure> {
        let family = |kind| self.look_up(host, kind, RData::ip_addr);
        match tokio::join!(family(RecordType::A), family(RecordType::AAAA)) {
            (Ok(found), Err(_)) | (Err(_), Ok(found)) if !found.is_empty() => Ok(found),
            (v4, v6) => Ok([v4?, v6?].concat()),
        }
    }

    /// Returns the names in an address's reverse DNS, in lower case and without the final dot.
    pub async fn names_of(&self, ip: IpAddr) -> Result<Vec<String>, Failure> {
        let (records, _) = self.ask_upstream(&Name::from(ip).to_ascii(), RecordType::PTR).await?;
        let name = |data: RData| match data {
            RData::PTR(name) => Some(name.to_ascii().trim_end_matches('.').to_lowercase()),
            _ => None,
        };
        Ok(records.into_iter().filter_map(name).collect())
    }

    /// Returns whether all name servers are on this host, so that nobody on the network can forge the AD bit.
    pub(crate) fn is_local(&self) -> bool {
        self.1.is_local
    }

    /// Returns a server's TLSA records, if DNSSEC covers them and each look-up from `domain` to them (RFC 7672 §2.2).
    pub(crate) async fn tlsa(&self, domain: &str, host: &str, port: u16, is_ipv4: bool) -> Result<Vec<TLSA>, Failure> {
        let address = (host, if is_ipv4 { RecordType::A } else { RecordType::AAAA });
        for (name, kind) in (host != domain).then_some((domain, RecordType::MX)).into_iter().chain([address]) {
            if !self.ask_upstream(name, kind).await?.1 {
                return Ok(Vec::new());
            }
        }
        let (records, is_validated) = self.ask_upstream(&format!("_{port}._tcp.{host}"), RecordType::TLSA).await?;
        let tlsa = |data| if let RData::TLSA(record) = data { Some(record) } else { None };
        Ok(records.into_iter().filter(|_| is_validated).filter_map(tlsa).collect())
    }

    /// Queries without the cache, and also returns whether the answer was validated with DNSSEC. The query sets the AD
    /// bit to ask for that information (RFC 6840 §5.7).
    async fn ask_upstream(&self, name: &str, kind: RecordType) -> Result<(Vec<RData>, bool), Failure> {
        let Ok(absolute) = Name::from_ascii(format!("{}.", name.trim_end_matches('.'))) else {
            return Ok(Default::default());
        };
        let mut request = DnsRequest::from_query(Query::query(absolute, kind), DnsRequestOptions::default());
        request.metadata.authentic_data = true;
        let failed = |why: String| Failure::temporary(format!("DNS look-up of {kind} {name}: {why}"));
        match self.1.pool.send(request).next().await.ok_or_else(|| failed("no answer".into()))? {
            Ok(answer) if matches!(answer.response_code, ResponseCode::NoError | ResponseCode::NXDomain) => {
                Ok((answer.answers.iter().map(|record| record.data.clone()).collect(), answer.authentic_data))
            }
            Ok(answer) => Err(failed(answer.response_code.to_string())),
            Err(error) if error.is_no_records_found() => Ok(Default::default()),
            Err(error) => Err(failed(error.to_string())),
        }
    }

    async fn look_up<T>(&self, name: &str, kind: RecordType, read: fn(&RData) -> Option<T>) -> Result<Vec<T>, Failure> {
        let Ok(absolute) = Name::from_ascii(format!("{}.", name.trim_end_matches('.'))) else { return Ok(Vec::new()) };
        match self.0.resolver().lookup(absolute, kind).await {
            Ok(found) => Ok(found.answers().iter().filter_map(|record| read(&record.data)).collect()),
            Err(error) if error.is_no_records_found() => Ok(Vec::new()),
            Err(error) => Err(Failure::temporary(format!("DNS look-up of {kind} {name}: {error}"))),
        }
    }
}

/// Returns the system's name servers. An offline machine may list none; then this falls back to localhost, as
/// resolv.conf(5) specifies, so that the program still starts.
fn system_servers() -> Vec<NameServerConfig> {
    let this_host = |_| vec![NameServerConfig::udp_and_tcp(Ipv4Addr::LOCALHOST.into())];
    read_system_conf().map_or_else(this_host, |(config, _)| config.name_servers)
}

fn name_server(address: &SocketAddr) -> NameServerConfig {
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    server.connections.iter_mut().for_each(|connection| connection.port = address.port());
    server
}
