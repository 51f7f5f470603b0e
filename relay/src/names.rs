//! Which local parts may be claimed, and how a client's address is counted.

use std::net::IpAddr;

use postal::address::{Address, normalize_domain};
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

/// Returns the protocol's error code if the alias is invalid or reserved.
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

/// Role names that reach the relay's operator even at a customer's domain, as the operator answers for its sent mail.
const OPERATORS_EVERYWHERE: [&str; 4] = ["abuse", "dmarc", "mailer-daemon", "postmaster"];
const RESERVED: &str = "adobe airbnb amazon amex apple barclays binance chase citibank coinbase dhl docusign dropbox ebay \
    facebook fedex gmail google hmrc hsbc icloud instagram irs linkedin mastercard microsoft netflix office365 outlook paypal \
    revolut santander stripe telegram ups usps venmo visa wellsfargo whatsapp yahoo";

pub(crate) fn is_operators_everywhere(name: &str) -> bool {
    OPERATORS_EVERYWHERE.contains(&name)
}

/// Checks a claimed alias like [`fault`]: either a name at the shared domain, or `name@domain` at an account's own.
pub(crate) fn claim_fault(alias: &str) -> Option<&'static str> {
    let Some((name, domain)) = alias.split_once('@') else { return fault(alias) };
    match fault(name) {
        _ if normalize_domain(domain).is_none_or(|normal| normal != domain) => Some("invalid"),
        Some(_) if is_role(name) && !is_operators_everywhere(name) => None,
        fault => fault,
    }
}

/// Returns the alias under which the store keeps an address. Returns `None` for a quoted local part with an `@`, which
/// could be mistaken for an alias at another domain.
pub(crate) fn alias_of(address: &Address, shared_domain: &str) -> Option<String> {
    let (name, domain) = (address.name(), address.domain());
    (!name.contains('@')).then(|| if domain == shared_domain { name.into() } else { format!("{name}@{domain}") })
}

/// Returns whether `names` has a word of the alias, or the alias without punctuation. `*` stands for the built-in list.
pub(crate) fn is_reserved(alias: &str, names: &[String]) -> bool {
    let words = alias.split(['.', '-', '_']).map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
    let spellings: Vec<_> = words.map(String::from).chain([alias.into(), alias.replace(['.', '-', '_'], "")]).collect();
    let mut all = names.iter().flat_map(|name| if name.trim() == "*" { RESERVED } else { name }.split_whitespace());
    all.any(|name| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(name)))
}

/// Returns the client's network as text: the IPv4 address, or the /64 that one IPv6 subscriber holds.
pub fn network(ip: IpAddr) -> String {
    let client = postal::net::client_of(ip);
    format!("{client}{}", if client.is_ipv6() { "/64" } else { "" })
}

/// Returns the block list entries that would match an outside address.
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
    fn a_reserved_name_is_known_in_its_usual_disguises() {
        let names = ["*".into(), " Acme ".into()];
        for alias in ["paypal", "service.paypal", "paypal-24", "paypal1", "pay.pal", "acme_help"] {
            assert!(is_reserved(alias, &names), "{alias}");
        }
        assert!(!["groups", "pineapple", "support"].iter().any(|alias| is_reserved(alias, &names)));
    }

    #[test]
    fn one_subscriber_is_one_network() {
        assert_eq!(network("2001:db8:1:2:3:4:5:6".parse().unwrap()), "2001:db8:1:2::/64");
        assert_eq!(network("::ffff:192.0.2.1".parse().unwrap()), "192.0.2.1");
    }
}
