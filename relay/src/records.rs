//! The DNS records that a relay needs, and whether they are published.

mod checks;

use std::net::IpAddr;

use futures_util::future::join_all;
use postal::deliver::Source;
use postal::dkim::Signer;
use postal::dns::Resolver;
use postal::retry::Failure;
use serde::Serialize;

use self::checks::{check_dkim, check_dmarc, check_mx, check_spf, only};
use crate::Config;
use crate::store::rules::hex_digest;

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

#[derive(Clone, PartialEq, Serialize)]
#[serde(tag = "status", content = "detail", rename_all = "snake_case")]
pub enum Finding {
    /// The published record works, though it may differ from the text that we suggest.
    Ok,
    Missing,
    Wrong(String),
    /// The look-up failed.
    Unknown(String),
}

/// A record to publish, and whether mail works without it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Advice {
    #[serde(flatten)]
    pub record: Record,
    pub required: bool,
    pub zone_line: String,
}

impl Advice {
    fn new(
        purpose: &'static str,
        name: &str,
        kind: &'static str,
        value: &str,
        found: Result<Finding, Failure>,
    ) -> Self {
        let finding = found.unwrap_or_else(|failure| Finding::Unknown(failure.to_string()));
        let record = Record { purpose, name: name.into(), kind, value: value.into(), finding };
        Self { zone_line: record.zone_line(), record, required: true }
    }

    pub(crate) fn optional(self, purpose: &'static str) -> Self {
        Self { record: Record { purpose, ..self.record }, required: false, ..self }
    }

    pub fn is_in_place(&self) -> bool {
        self.record.finding == Finding::Ok
    }

    pub(crate) fn fault(&self) -> Option<String> {
        if let Finding::Wrong(why) = &self.record.finding { Some(why.clone()) } else { None }
    }
}

/// Checks the records that the shared domain requires, including those for the DKIM keys of `signer`.
pub async fn check(config: &Config, signer: &Signer, resolver: &Resolver) -> Vec<Record> {
    let (mail, dkim) = tokio::join!(for_mail(config, resolver, &config.mail_domain), dkim(resolver, signer));
    in_order(mail, dkim).into_iter().filter(|advice| advice.required).map(|advice| advice.record).collect()
}

/// Inserts the DKIM records after the SPF record.
pub(crate) fn in_order(mut mail: Vec<Advice>, dkim: Vec<Advice>) -> Vec<Advice> {
    let place = mail.iter().position(|advice| advice.record.purpose == "SPF").map_or(0, |place| place + 1);
    mail.splice(place..place, dkim);
    mail
}

pub(crate) async fn dkim(resolver: &Resolver, signer: &Signer) -> Vec<Advice> {
    let check = async |(name, value): (String, String)| {
        Advice::new("DKIM", &name, "TXT", &value, check_dkim(resolver, &name, &value).await)
    };
    join_all(signer.dns_records().into_iter().map(check)).await
}

/// Checks the TXT record with which a customer proves ownership of a domain.
pub(crate) async fn proof(resolver: &Resolver, domain: &str, token: &str) -> Advice {
    let (name, value) = (format!("_protege.{domain}"), format!("protege={token}"));
    let found = resolver.txt(&name).await.map(|texts| texts.iter().any(|text| text.trim() == value));
    Advice::new(
        "proof of ownership",
        &name,
        "TXT",
        &value,
        found.map(|is_there| if is_there { Finding::Ok } else { Finding::Missing }),
    )
}

/// Returns this host's name and, in a cluster, the other hosts in the shared domain's MX records.
pub(crate) async fn own_hosts(config: &Config, resolver: &Resolver) -> Vec<String> {
    let published = resolver.mx(&config.mail_domain).await.unwrap_or_default().into_iter().map(|(_, host)| host);
    let mut hosts: Vec<_> =
        published.filter(|_| config.database.url.is_some()).chain([config.hostname().into()]).collect();
    hosts.sort();
    hosts.dedup();
    hosts
}

/// Checks all records except DKIM, for the shared domain or an account's domain.
pub(crate) async fn for_mail(config: &Config, resolver: &Resolver, domain: &str) -> Vec<Advice> {
    let (host, is_shared) = (config.hostname(), domain == config.mail_domain);
    let (addresses, hosts) = tokio::join!(resolver.addresses(host), own_hosts(config, resolver));
    let (ips, hosts) = (addresses.clone().unwrap_or_default(), if is_shared { vec![host.into()] } else { hosts });
    let (spf, senders) = spf(config, domain, &ips);
    let reports_name = format!("_smtp._tls.{domain}");
    let (mx_found, spf_found, dmarc_found, reports_found) = tokio::join!(
        check_mx(resolver, domain, &hosts),
        check_spf(resolver, domain, host, &senders),
        check_dmarc(resolver, domain),
        resolver.txt(&reports_name),
    );
    let mut records = Vec::new();
    if is_shared {
        let ip = ips.first().map_or("THIS-HOSTS-ADDRESS".into(), IpAddr::to_string);
        let kind = if ips.first().is_some_and(IpAddr::is_ipv6) { "AAAA" } else { "A" };
        records.push(Advice::new("host", host, kind, &ip, addresses.map(any)));
    }
    records.extend(hosts.iter().map(|host| Advice::new("MX", domain, "MX", &format!("10 {host}."), mx_found.clone())));
    let reports_found = reports_found.map(|texts| only(texts, "v=tlsrptv1").err().unwrap_or(Finding::Ok));
    records.extend([
        Advice::new("SPF", domain, "TXT", &spf, spf_found),
        Advice::new(
            "DMARC",
            &format!("_dmarc.{domain}"),
            "TXT",
            &format!("v=DMARC1; p=reject; rua=mailto:dmarc@{domain}"),
            dmarc_found,
        ),
        Advice::new("", &reports_name, "TXT", &format!("v=TLSRPTv1; rua=mailto:dmarc@{domain}"), reports_found)
            .optional("TLS reports"),
    ]);
    if is_shared {
        records.extend(sts(config, resolver).await.into_iter().flatten().chain(reverse(config, resolver).await));
    }
    records
}

fn any(addresses: Vec<IpAddr>) -> Finding {
    if addresses.is_empty() { Finding::Missing } else { Finding::Ok }
}

/// Returns the SPF record to suggest, and the IP addresses that the published record must allow.
fn spf(config: &Config, domain: &str, own: &[IpAddr]) -> (String, Vec<IpAddr>) {
    let sources: Vec<_> = config.delivery.sources.iter().map(|source| source.address).collect();
    let listed: String = sources.iter().map(|ip| format!(" ip{}:{ip}", if ip.is_ipv4() { 4 } else { 6 })).collect();
    // Behind a smarthost the mail leaves from addresses that only its provider knows.
    let (mechanisms, senders) = match config.outbound.smtp {
        Some(_) => ("mx include:YOUR-SMARTHOSTS-SPF-DOMAIN".into(), Vec::new()),
        None => (format!("mx{listed}"), if sources.is_empty() { own.into() } else { sources }),
    };
    let mechanisms = if domain == config.mail_domain { mechanisms } else { format!("include:{}", config.mail_domain) };
    (format!("v=spf1 {mechanisms} -all"), senders)
}

async fn sts(config: &Config, resolver: &Resolver) -> Option<[Advice; 2]> {
    let (host, name) = (format!("mta-sts.{}", config.mail_domain), format!("_mta-sts.{}", config.mail_domain));
    let value = format!("v=STSv1; id={:.16}", hex_digest(&[&config.sts_policy()?]));
    let announced = resolver.txt(&name).await.map(|texts| match only(texts, "v=stsv1") {
        Ok(text) if text.replace(' ', "").trim_end_matches(';') == value.replace(' ', "") => Finding::Ok,
        Ok(_) => Finding::Wrong("its id is that of another policy".into()),
        Err(finding) => finding,
    });
    Some([
        Advice::new(
            "MTA-STS",
            &host,
            "CNAME",
            &format!("{}.", config.hostname()),
            resolver.addresses(&host).await.map(any),
        ),
        Advice::new("MTA-STS", &name, "TXT", &value, announced),
    ])
}

/// Checks the reverse DNS of each IP address that mail is sent from.
pub(crate) async fn reverse(config: &Config, resolver: &Resolver) -> Vec<Advice> {
    let sources = match &config.delivery.sources[..] {
        _ if config.outbound.smtp.is_some() => Vec::new(),
        [] => {
            let own = resolver.addresses(config.hostname()).await.unwrap_or_default().into_iter();
            own.filter(|ip| postal::net::is_public(*ip) && config.delivery.uses(*ip))
                .map(|ip| Source::new(ip, config.hostname()))
                .collect()
        }
        listed => listed.into(),
    };
    let check = async |source: Source| {
        let found = source.fault(resolver).await.map(|fault| fault.map_or(Finding::Ok, Finding::Wrong));
        Advice::new("", &source.reverse_name(), "PTR", &format!("{}.", source.helo), found)
            .optional("reverse DNS, which your host's provider sets")
    };
    join_all(sources.into_iter().map(check)).await
}

impl Record {
    /// Formats the record as a zone file line. TXT values are split into strings of at most 255 bytes (RFC 1035 §3.3).
    pub fn zone_line(&self) -> String {
        let quoted = |part: &[u8]| format!("\"{}\"", String::from_utf8_lossy(part));
        let value = match self.kind {
            "TXT" => self.value.as_bytes().chunks(255).map(quoted).collect::<Vec<_>>().join(" "),
            _ => self.value.clone(),
        };
        format!("{}. IN {} {value}", self.name, self.kind)
    }
}
