//! The header of a mail or of one of its parts. Fields are decoded only when asked for.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use mail_parser::parsers::MessageStream;

use super::{Mailbox, Refusal, encoded_words, text};

pub const MAX_BYTES: usize = 1024 * 1024;
pub const MAX_FIELDS: usize = 1_000;
pub const MAX_ID_BYTES: usize = 900;
const MAX_REFERENCES: usize = 100;
const MAX_TEXT_BYTES: usize = 8 * 1024;
const MAX_ADDRESS_BYTES: usize = 64 * 1024;

pub struct Field<'a> {
    pub name: &'a [u8],
    /// The raw value, still folded and encoded.
    pub value: &'a [u8],
}

pub struct Head<'a> {
    pub fields: Vec<Field<'a>>,
}

/// Returns the position of the colon if `line` starts a field. A space before it is obsolete but legal (RFC 5322 §4.5).
fn colon(line: &[u8]) -> Option<usize> {
    let colon = memchr::memchr(b':', line)?;
    let name = line[..colon].trim_ascii_end();
    (!name.is_empty() && name.iter().all(u8::is_ascii_graphic)).then_some(colon)
}

impl<'a> Head<'a> {
    /// Splits `raw` into header and body. Stray lines are skipped between fields, and are body after the last one.
    pub fn split(raw: &'a [u8]) -> Result<(Self, &'a [u8]), Refusal> {
        let raw = raw.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(raw);
        let mut fields: Vec<Field> = Vec::new();
        let (mut at, mut value_start, mut end) = (0, 0, 0);
        for line in raw.split_inclusive(|&byte| byte == b'\n') {
            let next = at + line.len();
            if matches!(line, b"\n" | b"\r\n" | b"\r\r\n") {
                end = if end == at { next } else { end };
                break;
            }
            if let Some(colon) = colon(line) {
                (value_start, end) = (at + colon + 1, next);
                fields.push(Field { name: line[..colon].trim_ascii_end(), value: &raw[value_start..end] });
            } else if let Some(field) = fields.last_mut() {
                if end == at && matches!(line[0], b' ' | b'\t') {
                    end = next;
                    field.value = &raw[value_start..end];
                }
            } else if !line.starts_with(b"From ") && !line.starts_with(b">From ") {
                break; // Neither a field nor an mbox separator: there is no header.
            }
            if end > MAX_BYTES {
                return Err(Refusal::HeaderSize);
            }
            if fields.len() > MAX_FIELDS {
                return Err(Refusal::HeaderFields);
            }
            at = next;
        }
        Ok((Self { fields }, &raw[end..]))
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.fields.iter().filter(|field| field.name.eq_ignore_ascii_case(name.as_bytes())).map(|field| field.value)
    }

    pub fn raw(&self, name: &str) -> Option<&'a [u8]> {
        self.all(name).next()
    }

    /// Returns the field as one line, with its encoded words decoded.
    pub fn text(&self, name: &str) -> Option<String> {
        let value = self.raw(name)?;
        let line = terminated(&value[..value.len().min(MAX_TEXT_BYTES)]);
        Some(text::one_line(MessageStream::new(&line).parse_unstructured().as_text().unwrap_or_default()))
    }

    /// Returns the field's first word in lower case, without parameters or comments.
    pub fn keyword(&self, name: &str) -> Option<String> {
        Some(self.text(name)?.split([' ', ';', '(']).next()?.trim_matches('"').to_ascii_lowercase())
    }

    pub fn date(&self) -> Option<DateTime<Utc>> {
        date(self.raw("Date")?)
    }

    /// Returns the display names and addresses as written, whether valid or not.
    pub fn addresses(&self, name: &str) -> Vec<(Option<String>, String)> {
        let mut found = Vec::new();
        let mut budget = MAX_ADDRESS_BYTES;
        for mut value in self.all(name) {
            if value.len() > budget {
                // Truncate at a comma, because half an address could be someone else's address.
                value = &value[..memchr::memrchr(b',', &value[..budget]).unwrap_or(0)];
            }
            budget -= value.len();
            let line = terminated(value);
            let parsed = MessageStream::new(&line).parse_address();
            for entry in parsed.as_address().into_iter().flat_map(|list| list.iter()) {
                let name = entry.name().map(text::one_line).filter(|name| !name.is_empty());
                match entry.address() {
                    Some(address) => found.push((name, addr_spec(address))),
                    None => found.extend(name.filter(|name| !name.contains(['@', ' '])).map(|local| (None, local))),
                }
            }
        }
        // An unquoted `Doe, Jane <jane@example.org>` leaves a stray `Doe`, which must not come first.
        found.sort_by_key(|(_, address)| !address.contains('@'));
        found
    }

    pub fn mailboxes(&self, name: &str) -> Vec<Mailbox> {
        let valid = |(name, address): (_, String)| Some(Mailbox { name, address: address.parse().ok()? });
        self.addresses(name).into_iter().filter_map(valid).collect()
    }

    pub fn ids(&self, name: &str) -> impl Iterator<Item = String> {
        self.all(name).flat_map(ids)
    }

    /// Returns the thread's first id and its latest ids, oldest first (RFC 5537 §3.4.4).
    pub fn references(&self) -> Vec<String> {
        let mut ids: Vec<String> = self.ids("References").chain(self.ids("In-Reply-To")).collect();
        let Some(root) = ids.first().cloned() else { return ids };
        let mut seen = HashSet::from([root.clone()]);
        ids = ids.into_iter().rev().filter(|id| seen.insert(id.clone())).take(MAX_REFERENCES - 1).collect();
        ids.push(root);
        ids.reverse();
        ids
    }
}

pub fn date(value: &[u8]) -> Option<DateTime<Utc>> {
    let date = MessageStream::new(&terminated(value)).parse_date().into_datetime().filter(|date| date.is_valid())?;
    DateTime::from_timestamp(date.to_timestamp(), 0)
}

/// Prepares a value for the field parsers, which drop a value that has no line end.
pub fn terminated(value: &[u8]) -> Vec<u8> {
    [&*encoded_words::joined(value.trim_ascii_end()), b"\n"].concat()
}

/// Drops a source route, and whatever follows an address without a comma.
fn addr_spec(written: &str) -> String {
    let written = text::one_line(written);
    if written.starts_with('"') {
        return written;
    }
    let route_end = written.split_once(':').filter(|(route, _)| route.starts_with('@'));
    let address = route_end.map_or(written.as_str(), |(_, address)| address);
    let whole = address.split(' ').find(|word| word.trim_matches('@').contains('@'));
    whole.map_or_else(|| address.replace(' ', ""), |word| word.trim_matches('\'').to_owned())
}

/// Returns the ids in a field's value. It tolerates ids that are folded in the middle or lack their brackets.
pub fn ids(value: &[u8]) -> Vec<String> {
    let value = String::from_utf8_lossy(value);
    let bracketed = |id: &str| {
        let id: String = id.chars().filter(|c| !c.is_whitespace() && !c.is_control()).collect();
        (1..=MAX_ID_BYTES).contains(&id.len()).then(|| format!("<{id}>"))
    };
    if value.contains('<') {
        return value.split('<').skip(1).filter_map(|rest| bracketed(rest.split_once('>')?.0)).collect();
    }
    let whole = value.trim().len();
    let is_id = |word: &&str| !word.contains('>') && (word.contains('@') || word.len() == whole);
    value.split_whitespace().filter(is_id).filter_map(bracketed).collect()
}
