//! The DNS records that a relay needs, and whether they are published.

use std::net::IpAddr;

use postal::dkim::Signer;
use postal::dns::Resolver;
use postal::retry::Failure;
use postal::smtp::Transaction;
use serde::Serialize;

use crate::Config;

const SPF: &str = "v=spf1 mx -all";
const DMARC: &str = "v=DMARC1; p=reject";

#[derive(Serialize)]
pub struct Record {
    pub purpose: &'static str,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub value: String,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(PartialEq, Serialize)]
#[serde(tag = "status", content = "detail", rename_all = "snake_case")]
pub enum Finding {
    /// What is published does the job, though it may not be the text that we suggest.
    Ok,
    Missing,
    Wrong(String),
    /// The look-up failed.
    Unknown(String),
}

pub async fn check(config: &Config, signer: &Signer, resolver: &Resolver) -> Vec<Record> {
    let (domain, host) = (config.mail_domain.as_str(), config.hostname());
    let record = |purpose, name: &str, kind, value: &str, found: Result<Finding, Failure>| {
        let finding = found.unwrap_or_else(|failure| Finding::Unknown(failure.to_string()));
        Record { purpose, name: name.into(), kind, value: value.into(), finding }
    };
    let (addresses, dmarc_name) = (resolver.addresses(host).await, format!("_dmarc.{domain}"));
    let ips = addresses.clone().unwrap_or_default();
    let ip = ips.first().map_or("THIS-HOSTS-ADDRESS".into(), IpAddr::to_string);
    let kind = if ips.first().is_some_and(IpAddr::is_ipv6) { "AAAA" } else { "A" };
    // Behind a smarthost the mail leaves from addresses that only its provider knows.
    let (spf, senders) = match config.outbound.smtp {
        Some(_) => ("v=spf1 mx include:YOUR-SMARTHOSTS-SPF-DOMAIN -all", &[][..]),
        None => (SPF, &ips[..]),
    };
    let keys = signer.dns_records();
    let (mx_found, spf_found, dmarc_found, keys_found) = tokio::join!(
        check_mx(resolver, domain, host),
        check_spf(resolver, domain, host, senders),
        check_dmarc(resolver, &dmarc_name),
        futures_util::future::join_all(keys.iter().map(|(name, value)| check_dkim(resolver, name, value))),
    );
    let host_found = addresses.map(|found| if found.is_empty() { Finding::Missing } else { Finding::Ok });
    let mut records = vec![
        record("host", host, kind, &ip, host_found),
        record("MX", domain, "MX", &format!("10 {host}."), mx_found),
        record("SPF", domain, "TXT", spf, spf_found),
    ];
    records.extend(keys.iter().zip(keys_found).map(|((name, value), found)| record("DKIM", name, "TXT", value, found)));
    records.push(record("DMARC", &dmarc_name, "TXT", DMARC, dmarc_found));
    records
}

impl Record {
    /// As a line of a zone file, where one string holds at most 255 bytes (RFC 1035 §3.3).
    pub fn zone_line(&self) -> String {
        let quoted = |part: &[u8]| format!("\"{}\"", String::from_utf8_lossy(part));
        let value = match self.kind {
            "TXT" => self.value.as_bytes().chunks(255).map(quoted).collect::<Vec<_>>().join(" "),
            _ => self.value.clone(),
        };
        format!("{}. IN {} {value}", self.name, self.kind)
    }
}

async fn check_mx(resolver: &Resolver, domain: &str, host: &str) -> Result<Finding, Failure> {
    let hosts: Vec<_> = resolver.mx(domain).await?.into_iter().map(|(_, host)| host).collect();
    Ok(match () {
        () if hosts.is_empty() => Finding::Missing,
        () if hosts.iter().any(|found| found == host) => Finding::Ok,
        () => Finding::Wrong(format!("it names only {}.", hosts.join(". and "))),
    })
}

/// Evaluated as a receiver would, for mail from each of the host's addresses.
async fn check_spf(resolver: &Resolver, domain: &str, host: &str, senders: &[IpAddr]) -> Result<Finding, Failure> {
    if let Err(finding) = only(resolver.txt(domain).await?, "v=spf1") {
        return Ok(finding);
    }
    for &peer in senders {
        let mail_from = format!("postmaster@{domain}").parse().ok();
        let transaction = Transaction { peer, helo: host.into(), tls: false, mail_from, recipients: Vec::new() };
        if !postal::proof::verify(resolver, &transaction, b"\r\n", &[]).await.envelope_sender_verified {
            return Ok(Finding::Wrong(format!("it does not let {peer} send")));
        }
    }
    Ok(Finding::Ok)
}

async fn check_dkim(resolver: &Resolver, name: &str, ours: &str) -> Result<Finding, Failure> {
    let key = |record: &str| (tag(record, "k").unwrap_or("rsa".into()), tag(record, "p"));
    Ok(match only(resolver.txt(name).await?, "") {
        Ok(record) if key(&record) == key(ours) => Finding::Ok,
        Ok(_) => Finding::Wrong("it holds another key, or only a part of this one".into()),
        Err(finding) => finding,
    })
}

async fn check_dmarc(resolver: &Resolver, name: &str) -> Result<Finding, Failure> {
    let is_policy = |policy: String| ["none", "quarantine", "reject"].contains(&policy.to_lowercase().as_str());
    Ok(match only(resolver.txt(name).await?, "v=dmarc1") {
        Ok(record) if tag(&record, "p").is_some_and(is_policy) => Finding::Ok,
        Ok(_) => Finding::Wrong("it has no policy (p=)".into()),
        Err(finding) => finding,
    })
}

/// Receivers treat two records of a kind as an error (RFC 7208 §4.5, RFC 7489 §6.6.3).
fn only(mut records: Vec<String>, prefix: &str) -> Result<String, Finding> {
    records.retain(|record| record.to_lowercase().starts_with(prefix));
    match records.pop() {
        Some(record) if records.is_empty() => Ok(record),
        Some(_) => Err(Finding::Wrong("there is more than one".into())),
        None => Err(Finding::Missing),
    }
}

fn tag(record: &str, name: &str) -> Option<String> {
    let record: String = record.split_whitespace().collect();
    record.split(';').find_map(|tag| Some(tag.strip_prefix(name)?.strip_prefix('=')?.into()))
}
