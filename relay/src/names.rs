//! Which local parts may be claimed, and how a client's address is counted.

use std::net::IpAddr;

use postal::address::Address;
use postal::key::PublicKey;

/// RFC 2142's network and service roles, and the names by which a certificate authority checks who owns a domain.
const ROLES: &[&str] = &[
    "abuse",
    "admin",
    "administrator",
    "dmarc",
    "hostmaster",
    "mailer-daemon",
    "noc",
    "postmaster",
    "root",
    "security",
    "ssl-admin",
    "webmaster",
];

pub fn is_role(name: &str) -> bool {
    ROLES.contains(&name)
}

/// Why nobody can have this alias, as a protocol code.
pub fn fault(alias: &str) -> Option<&'static str> {
    let plain = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-_".contains(&b);
    if alias.len() > 64 || !alias.split('.').all(|part| !part.is_empty() && part.bytes().all(plain)) {
        Some("invalid")
    } else if is_role(alias) || alias.parse::<PublicKey>().is_ok() {
        Some("reserved")
    } else {
        None
    }
}

/// An IPv4 address, or the /64 that one IPv6 subscriber holds.
pub fn network(ip: IpAddr) -> String {
    let client = postal::net::client_of(ip);
    format!("{client}{}", if client.is_ipv6() { "/64" } else { "" })
}

/// The blocks that would cover an outside address.
pub fn block_targets(address: &Address) -> [String; 3] {
    [address.folded().into(), format!("{}@{}", address.name(), address.domain()), address.domain().into()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_is_plain_and_neither_a_role_nor_a_key() {
        assert_eq!(fault("first.last-2"), None);
        for alias in ["", "Support", "a+b", "a,b", "a..b", ".a", "süport", "a\nb"] {
            assert_eq!(fault(alias), Some("invalid"), "{alias:?}");
        }
        for alias in ["postmaster", "cep6474yx3wwbr5xwxgrc2wr5tpsyfxuk2vshsvnf5ib4vause3a"] {
            assert_eq!(fault(alias), Some("reserved"));
        }
    }

    #[test]
    fn one_subscriber_is_one_network() {
        assert_eq!(network("2001:db8:1:2:3:4:5:6".parse().unwrap()), "2001:db8:1:2::/64");
        assert_eq!(network("::ffff:192.0.2.1".parse().unwrap()), "192.0.2.1");
    }
}
