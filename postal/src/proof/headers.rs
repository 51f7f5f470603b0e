//! The few header values that sender proof reads.

use mail_parser::parsers::MessageStream;

use crate::address::Address;
use crate::wire;

/// Only this much of a value is parsed.
const MAX_VALUE: usize = 64 << 10;
const MAX_CLAIMED_DOMAINS: usize = 3;

/// Returns the address in From, or `None` unless there is exactly one. With several, a mail client might show an
/// address other than the one that was checked (RFC 7489 §6.6.1).
pub fn author(raw: &[u8]) -> Option<Address> {
    let from = only(wire::values(raw, "From"))?;
    only(mailboxes(from).into_iter())?.parse().ok()
}

/// Returns the first few domains that a lenient mail client could find in a From header without a single clear author.
pub fn claimed_domains(raw: &[u8]) -> Vec<String> {
    let mut domains = Vec::new();
    for written in wire::values(raw, "From").flat_map(leading_mailboxes) {
        let closed_up: String = written.split_whitespace().collect();
        let words = written.split(|c: char| c.is_whitespace() || c.is_control() || "':".contains(c));
        for address in words.chain([closed_up.as_str()]).filter_map(|word| word.parse::<Address>().ok()) {
            if !domains.iter().any(|known| known == address.domain()) {
                domains.push(address.domain().to_owned());
            }
            if domains.len() == MAX_CLAIMED_DOMAINS {
                return domains;
            }
        }
    }
    domains
}

/// Returns the addresses in a header value, or an empty list if the value is too long to parse in full.
pub fn mailboxes(value: &[u8]) -> Vec<String> {
    if value.len() <= MAX_VALUE { leading_mailboxes(value) } else { Vec::new() }
}

fn leading_mailboxes(value: &[u8]) -> Vec<String> {
    let line = [value[..value.len().min(MAX_VALUE)].trim_ascii_end(), b"\n"].concat();
    let parsed = MessageStream::new(&line).parse_address();
    let list = parsed.as_address().into_iter().flat_map(|list| list.iter());
    list.filter_map(|mailbox| mailbox.address()).map(String::from).collect()
}

/// Parses a Date header into seconds since 1970.
pub fn date(value: &[u8]) -> Option<i64> {
    MessageStream::new(value).parse_date().as_datetime().filter(|date| date.is_valid()).map(|date| date.to_timestamp())
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
