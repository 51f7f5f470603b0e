//! Checks that the published DNS records work, even if they differ from the text that we suggest.

use std::net::IpAddr;

use postal::dns::Resolver;
use postal::retry::Failure;
use postal::smtp::Transaction;

use super::Finding;

pub async fn check_mx(resolver: &Resolver, domain: &str, ours: &[String]) -> Result<Finding, Failure> {
    let hosts: Vec<_> = resolver.mx(domain).await?.into_iter().map(|(_, host)| host).collect();
    Ok(match () {
        () if hosts.is_empty() => Finding::Missing,
        () if hosts.iter().any(|found| ours.contains(found)) => Finding::Ok,
        () => Finding::Wrong(format!("it names only {}.", hosts.join(". and "))),
    })
}

/// Evaluates the SPF record as a receiver would, for mail from each of `senders`.
pub async fn check_spf(resolver: &Resolver, domain: &str, host: &str, senders: &[IpAddr]) -> Result<Finding, Failure> {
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

pub async fn check_dkim(resolver: &Resolver, name: &str, ours: &str) -> Result<Finding, Failure> {
    let key = |record: &str| (tag(record, "k").unwrap_or("rsa".into()), tag(record, "p"));
    Ok(match only(resolver.txt(name).await?, "") {
        Ok(record) if key(&record) == key(ours) => Finding::Ok,
        Ok(_) => Finding::Wrong("it holds another key, or only a part of this one".into()),
        Err(finding) => finding,
    })
}

/// Checks the DMARC record. A subdomain without a record of its own inherits the record of a parent domain.
pub async fn check_dmarc(resolver: &Resolver, domain: &str) -> Result<Finding, Failure> {
    let (mut found, mut name) = (Err(Finding::Missing), domain);
    while found == Err(Finding::Missing)
        && let Some((_, above)) = name.split_once('.')
    {
        (found, name) = (only(resolver.txt(&format!("_dmarc.{name}")).await?, "v=dmarc1"), above);
    }
    let is_policy = |policy: String| ["none", "quarantine", "reject"].contains(&policy.to_lowercase().as_str());
    Ok(match found {
        Ok(record) if tag(&record, "p").is_some_and(is_policy) => Finding::Ok,
        Ok(_) => Finding::Wrong("it has no policy (p=)".into()),
        Err(finding) => finding,
    })
}

/// Returns the only record that starts with `prefix`. Receivers treat duplicates as an error (RFC 7208 §4.5,
/// RFC 7489 §6.6.3).
pub fn only(mut records: Vec<String>, prefix: &str) -> Result<String, Finding> {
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
