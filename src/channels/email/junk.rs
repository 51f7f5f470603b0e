//! Where a mail came from, and whether a filter takes it for spam.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::Incoming;
use crate::gateway::Gateway;
use crate::store::Network;

/// Returns the host that delivered the mail to us or to our relay, or `None` if that is the operator's own server.
pub fn peer(gateway: &Gateway, raw: &[u8]) -> Option<IpAddr> {
    let is_own = |peer: &IpAddr| {
        [Ipv4Addr::LOCALHOST.into(), IpAddr::from(Ipv6Addr::LOCALHOST)].contains(peer)
            || gateway.config.senders.trusted_mtas.iter().any(|mta| mta.network.contains(peer))
    };
    postal::spam::peer(raw).filter(|peer| !is_own(peer))
}

/// Returns the peer's /24 or /48 network. Limits apply to the network, because one sender can easily control all of it.
pub fn network(gateway: &Gateway, peer: IpAddr) -> Network {
    let name = match peer {
        IpAddr::V4(ip) => format!("{}/24", Ipv4Addr::from_bits(ip.to_bits() >> 8 << 8)),
        IpAddr::V6(ip) => format!("{}/48", Ipv6Addr::from_bits(ip.to_bits() >> 80 << 80)),
    };
    Network { name, replies_per_hour: gateway.additions().limits.unproven_replies_per_hour }
}

pub async fn verdict(
    gateway: &Gateway,
    Incoming { mail_from, raw, .. }: &Incoming,
    peer: Option<IpAddr>,
) -> Option<String> {
    match postal::spam::marked(raw) {
        None => gateway.additions().spam.judge(&gateway.config.dns.servers, peer, mail_from.as_ref(), raw).await,
        marked => marked,
    }
}
