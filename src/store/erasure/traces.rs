//! Finds a person's addresses and names in stored text, and redacts them from other people's messages.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use regex::bytes::Regex;
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;

use crate::envelope::{AttachedFile, Contact, EMAIL, Message};
use crate::store::identities::{Identity, name_words};
use crate::store::memory::Wording;

const BLANK: &[u8] = b"[forgotten]";
/// The shortest part of a name to search for, in bytes. Anything shorter is an initial or a particle.
const SHORTEST_NAME: usize = 3;

#[derive(Clone)]
pub struct Traces {
    pub contacts: Vec<Contact>,
    addresses: Option<Regex>,
    /// The person's full names. Others may share them, so a match alone does not mark anything as the person's.
    names: Option<Regex>,
    /// Each word of the person's names. A match is even weaker evidence.
    name_parts: Option<Regex>,
    /// The threads whose runs have read the person's data, and the words that reveal a reply that repeats it.
    hearsay: Arc<(BTreeSet<String>, Wording)>,
}

impl Traces {
    pub fn of(identity: &Identity) -> Result<Self, regex::Error> {
        let contacts = identity.contacts();
        let addresses = contacts.iter().map(|it| if it.channel() == EMAIL { it.address() } else { it.as_str() });
        let names = identity.full_name.iter().chain([&identity.name]).filter(|name| name_words(name).len() > 1);
        let given = identity.full_name.iter().chain([&identity.name]).filter(|name| !name.contains('@'));
        let parts = given.flat_map(|name| name.split(|c: char| !c.is_alphanumeric()));
        Ok(Self {
            name_parts: any_of(parts.filter(|part| part.len() >= SHORTEST_NAME), name_pattern)?,
            hearsay: Arc::default(),
            addresses: any_of(addresses, address_pattern)?,
            names: any_of(names.map(String::as_str), name_pattern)?,
            contacts,
        })
    }

    pub(crate) fn with_hearsay(self, threads: BTreeSet<String>, words: Wording) -> Self {
        Self { hearsay: Arc::new((threads, words)), ..self }
    }

    /// Returns the person's words that a reply in this thread may have taken from memory or from a search.
    pub(super) fn heard_in(&self, thread: &str) -> Option<&Wording> {
        let (threads, words) = &*self.hearsay;
        threads.contains(thread).then_some(words)
    }

    /// Returns whether `text` contains any part of the person's name.
    pub(super) fn may_be_named_in(&self, text: &str) -> bool {
        places(&self.name_parts, text.as_bytes()).next().is_some()
    }

    /// Returns whether the person sent the message, or a form sent it for them.
    pub(crate) fn wrote(&self, message: &Message) -> bool {
        message.sent_for().iter().chain([&message.speaker.contact]).any(|writer| self.contacts.contains(writer))
    }

    /// Returns whether `text` contains one of the person's addresses.
    pub fn are_in(&self, text: impl AsRef<[u8]>) -> bool {
        places(&self.addresses, text.as_ref()).next().is_some()
    }

    pub fn name_is_in(&self, text: impl AsRef<[u8]>) -> bool {
        places(&self.names, text.as_ref()).next().is_some()
    }

    /// Works like [`Self::are_in`] on a raw mail, and also searches its decoded subject and text.
    pub fn are_in_mail(&self, raw: &[u8]) -> bool {
        self.are_in(raw)
            || crate::mail::read(raw).is_ok_and(|mail| self.are_in(&mail.text) || self.are_in(&mail.subject))
    }

    /// Registers the SQL function `mentions(text)` on this connection. It calls [`Self::are_in`].
    pub(super) fn teach(&self, db: &Connection) -> rusqlite::Result<()> {
        let traces = self.clone();
        db.create_scalar_function("mentions", 1, FunctionFlags::SQLITE_UTF8, move |call| {
            Ok(call.get_raw(0).as_bytes().is_ok_and(|text| traces.are_in(text)))
        })
    }

    /// Removes the quoted text and the person's names and addresses from a message. Returns the attachments it removed.
    pub(super) fn redact(&self, message: &mut Message) -> Vec<AttachedFile> {
        message.text = self.blank_out(message.own_words());
        (message.new_text, message.in_reply_to) = (None, None);
        message.subject = self.blank_out(&message.subject);
        message.headers.iter_mut().for_each(|(_, value)| *value = self.blank_out(value));
        message.parties.retain(|party| !self.contacts.contains(party));
        let shows_them = |file: &mut AttachedFile| file.text.iter().chain([&file.name]).any(|text| self.are_in(text));
        message.attachments.extract_if(.., shows_them).collect()
    }

    pub(super) fn blank_out(&self, text: &str) -> String {
        let blank_out = |text: Vec<u8>, pattern| {
            let (mut out, mut done) = (Vec::new(), 0);
            for place in places(pattern, &text) {
                out.extend([&text[done..place.start], BLANK].concat());
                done = place.end;
            }
            [&out, &text[done..]].concat()
        };
        String::from_utf8_lossy(&[&self.addresses, &self.names].into_iter().fold(text.into(), blank_out)).into()
    }
}

fn any_of<'a>(
    texts: impl Iterator<Item = &'a str>,
    pattern: fn(&str) -> String,
) -> Result<Option<Regex>, regex::Error> {
    let mut texts: Vec<_> = texts.collect();
    texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
    (!texts.is_empty()).then(|| Regex::new(&texts.into_iter().map(pattern).collect::<Vec<_>>().join("|"))).transpose()
}

fn name_pattern(name: &str) -> String {
    format!("(?i:{})", regex::escape(name))
}

/// Builds a case-insensitive pattern. The regex's own case folding equates the Kelvin sign with k, and so would confuse
/// two addresses.
fn address_pattern(address: &str) -> String {
    let either_case = |c: char| match c.to_uppercase().to_string() {
        upper if c.is_lowercase() && upper.to_lowercase().chars().eq([c]) => format!("(?:{c}|{upper})"),
        _ => regex::escape(&c.to_string()),
    };
    address.chars().map(either_case).collect()
}

/// Returns the ranges of whole matches only: ann@example.org is not in joann@example.org or ann@example.org.uk.
fn places<'a>(pattern: &'a Option<Regex>, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
    let is_whole = move |place: &Range<usize>| {
        let begins = match &text[..place.start] {
            // A JSON escape such as `\n` is a boundary, although it ends in a letter.
            [.., b'\\', b'n' | b'r' | b't'] => true,
            [.., word, b'.' | b'_' | b'-' | b'+'] | [.., word] => !word.is_ascii_alphanumeric(),
            [] => true,
        };
        let ends = match &text[place.end..] {
            [b'.' | b'-', word, ..] | [word, ..] => !word.is_ascii_alphanumeric(),
            [] => true,
        };
        begins && ends
    };
    pattern.iter().flat_map(move |pattern| pattern.find_iter(text)).map(|found| found.range()).filter(is_whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_address_counts() {
        let addresses = any_of(["ann@example.org", "telegram:42", "kim@a.test"].into_iter(), address_pattern).unwrap();
        let names = any_of(["Zoë Doe"].into_iter(), name_pattern).unwrap();
        let traces = Traces { contacts: Vec::new(), addresses, names, name_parts: None, hearsay: Arc::default() };
        for text in ["<ANN@Example.org>", "to ann@example.org.", r"a\nann@example.org", "\"telegram:42\""] {
            assert!(traces.are_in(text), "{text}");
        }
        for text in [
            "joann@example.org",
            "jo.ann@example.org",
            "ann@example.org.uk",
            "telegram:421",
            "Zoë Doe",
            "\u{212a}im@a.test",
        ] {
            assert!(!traces.are_in(text), "{text}");
        }
        assert_eq!(traces.blank_out("ZOË DOE <ann@example.org>, hi"), "[forgotten] <[forgotten]>, hi");
    }
}
