//! The few header values that sender proof reads.

use mail_parser::parsers::MessageStream;

use crate::address::Address;
use crate::wire;

/// A longer value is not parsed.
const MAX_VALUE: usize = 32 << 10;

/// With several, a reader might be shown another than the one that was checked (RFC 7489 §6.6.1).
pub fn author(raw: &[u8]) -> Option<Address> {
    let from = only(wire::values(raw, "From"))?;
    only(mailboxes(from).into_iter())?.parse().ok()
}

pub fn mailboxes(value: &[u8]) -> Vec<String> {
    let parsed = (value.len() <= MAX_VALUE).then(|| MessageStream::new(value).parse_address());
    let list = parsed.as_ref().and_then(|parsed| parsed.as_address());
    list.iter().flat_map(|list| list.iter()).filter_map(|mailbox| mailbox.address()).map(String::from).collect()
}

/// In seconds since 1970.
pub fn date(value: &[u8]) -> Option<i64> {
    MessageStream::new(value).parse_date().as_datetime().filter(|date| date.is_valid()).map(|date| date.to_timestamp())
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
