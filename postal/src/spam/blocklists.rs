//! DNS block lists (RFC 5782).

use std::net::{IpAddr, Ipv4Addr};

use crate::dns::Resolver;

/// The test address that every block list contains.
const ALWAYS_LISTED: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

pub async fn lists(resolver: &Resolver, zone: &str, peer: IpAddr) -> Result<bool, String> {
    let parts: Vec<_> = match peer {
        IpAddr::V4(ip) => ip.octets().iter().rev().map(u8::to_string).collect(),
        IpAddr::V6(ip) => format!("{:032x}", ip.to_bits()).chars().rev().map(String::from).collect(),
    };
    let answers = resolver.addresses(&format!("{}.{zone}", parts.join("."))).await;
    let answers = answers.map_err(|failure| format!("the block list {zone} does not answer: {failure}"))?;
    match answers.iter().find(|answer| !is_listing(answer)) {
        Some(answer) => {
            Err(format!("the block list {zone} refuses our queries ({answer}), as most do a public resolver's"))
        }
        None => Ok(!answers.is_empty()),
    }
}

pub async fn check(resolver: &Resolver, zone: &str) -> Result<(), String> {
    let works = lists(resolver, zone, ALWAYS_LISTED.into()).await?;
    works.then_some(()).ok_or_else(|| format!("the block list {zone} lacks the test entry that every list has"))
}

/// Returns whether a DNS answer is a real listing. Spamhaus refuses a query with 127.255.255.x, and other lists with
/// 127.0.0.1 or 127.0.0.255. A list whose domain has lapsed may return any address.
fn is_listing(answer: &IpAddr) -> bool {
    matches!(answer, IpAddr::V4(ip) if matches!(ip.octets(), [127, 0..=254, _, 2..=254]))
}
