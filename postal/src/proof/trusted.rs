//! Reading the Authentication-Results header (RFC 8601) of the operator's own, trusted MTA.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Check, Verdict};
use crate::wire;

pub(super) const RESULTS: &str = "Authentication-Results";
const MAX_HEADER: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrustedMta {
    /// Where the MTA connects from: one address, or a network such as `10.0.0.0/24`.
    #[serde(deserialize_with = "address_or_network")]
    pub network: IpNet,
    /// The name at the start of the MTA's Authentication-Results headers.
    pub authserv_id: String,
}

fn address_or_network<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IpNet, D::Error> {
    let text = String::deserialize(deserializer)?;
    let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| D::Error::custom("expected an IP address, or a network such as 10.0.0.0/24"))
}

#[derive(Default)]
pub(super) struct Report {
    pub spf: Option<Check>,
    pub dkim: Vec<Check>,
    pub dmarc: Option<Check>,
}

/// Returns the results that the MTA reported, or `None` if `peer` is not a trusted MTA.
pub(super) fn report(trusted: &[TrustedMta], peer: IpAddr, raw: &[u8]) -> Option<Report> {
    let mtas: Vec<_> = trusted.iter().filter(|mta| mta.network.contains(&peer.to_canonical())).collect();
    mtas.first()?;
    let is_its = |results: &Results| mtas.iter().any(|mta| mta.authserv_id.trim().eq_ignore_ascii_case(id(results)));
    let own = wire::values(raw, RESULTS).take(written_by_mta(raw)).map(read).filter(|it| !id(it).is_empty());
    Some(own.filter(is_its).collect())
}

/// The words of each clause of one header.
pub(super) type Results = Vec<Vec<String>>;

pub(super) fn read(header: &[u8]) -> Results {
    if header.len() <= MAX_HEADER { clauses(&String::from_utf8_lossy(header).to_lowercase()) } else { Vec::new() }
}

/// Returns the header's authserv-id, the first word, which names the server that wrote the header.
pub(super) fn id(results: &Results) -> &str {
    results.first().and_then(|words| words.first()).map_or("", String::as_str)
}

impl FromIterator<Results> for Report {
    fn from_iter<T: IntoIterator<Item = Results>>(headers: T) -> Self {
        let mut report = Self::default();
        for words in headers.into_iter().flatten() {
            report.spf = report.spf.or(result(&words, "spf", &["smtp.mailfrom"]));
            report.dkim.extend(result(&words, "dkim", &["header.d", "header.i"]));
            report.dmarc = report.dmarc.or(result(&words, "dmarc", &["header.from"]));
        }
        report
    }
}

/// Returns how many of the topmost Authentication-Results headers the MTA wrote; the sender could have forged the rest.
/// Each of the MTA's filters may add a header above the MTA's Received header, which is the second in the mail after
/// ours. If there are none above, the MTA is assumed to have written a single header below.
fn written_by_mta(raw: &[u8]) -> usize {
    let (mut received, mut results) = (0, 0);
    for (name, _) in wire::fields(raw) {
        received += usize::from(name.eq_ignore_ascii_case(b"Received"));
        results += usize::from(name.eq_ignore_ascii_case(RESULTS.as_bytes()));
        if received == 2 {
            return results.max(1);
        }
    }
    1
}

/// Parses a clause if it is about `method`. The domain comes from the first of `properties` that the clause has.
fn result(words: &[String], method: &str, properties: &[&str]) -> Option<Check> {
    let verdict = match value(words.first()?, method)? {
        "pass" => Verdict::Pass,
        "temperror" => Verdict::TempError,
        "none" | "neutral" | "bestguesspass" => Verdict::None,
        _ => Verdict::Fail,
    };
    let identity = properties.iter().find_map(|name| words.iter().find_map(|word| value(word, name)))?;
    Some(Check::new(verdict, identity.rsplit('@').next()?))
}

pub(super) fn value<'a>(word: &'a str, name: &str) -> Option<&'a str> {
    word.strip_prefix(name)?.strip_prefix('=')
}

/// Splits a header into clauses of words. Separators in comments and quoted strings are ignored, because the sender
/// controls that text.
pub(super) fn clauses(header: &str) -> Vec<Vec<String>> {
    let (mut clauses, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let (mut comment_depth, mut quoted) = (0, false);
    let mut chars = header.chars().chain([';']);
    while let Some(c) = chars.next() {
        match c {
            '\\' => word.extend(chars.next().filter(|_| comment_depth == 0)),
            '"' if comment_depth == 0 => quoted = !quoted,
            _ if quoted => word.push(c),
            '(' => comment_depth += 1,
            ')' if comment_depth > 0 => comment_depth -= 1,
            _ if comment_depth > 0 => {}
            ';' | ' ' | '\t' | '\r' | '\n' => {
                words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty()));
                if c == ';' {
                    clauses.push(std::mem::take(&mut words));
                }
            }
            _ => word.push(c),
        }
    }
    clauses
}
