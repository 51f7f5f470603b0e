//! The options that a program can set on its mail besides text and files: HTML, Reply-To, headers and inline images.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Mailbox;
use super::head::Head;

const MAX_HEADERS: usize = 30;
/// A line of a header has at most 998 bytes, and these values are not folded.
const MAX_FIELD_BYTES: usize = 900;
/// Fields whose name contains one of these are refused, because they could be used to fake the sender.
const NAMING_A_SENDER: [&str; 9] =
    ["from", "sender", "author", "resent", "forwarded", "original", "envelope", "signature", "on-behalf"];
/// Fields with these prefixes are refused, because only the gateway or the servers on the way may write them.
const NOT_THE_WRITERS: [&str; 12] = [
    "content-",
    "mime-",
    "received",
    "x-received",
    "arc-",
    "dkim-",
    "return-",
    "delivered-",
    "x-spam",
    "x-auto-response",
    "x-ses-",
    "x-ms-exchange-",
];
const SET_OTHERWISE: [&str; 8] = ["to", "cc", "bcc", "reply-to", "subject", "date", "message-id", "auto-submitted"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Form {
    /// If this is `None`, the mail has only plain text.
    pub html: Option<String>,
    pub reply_to: Vec<Mailbox>,
    pub headers: BTreeMap<String, String>,
    /// The content ids of the first attachments, in order. The HTML shows these attachments inline.
    pub content_ids: Vec<String>,
}

impl Form {
    pub fn check(&self) -> Result<()> {
        ensure!(self.headers.len() <= MAX_HEADERS, "a mail has at most {MAX_HEADERS} headers of its own");
        for (name, value) in &self.headers {
            let is_token =
                !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            ensure!(is_token, "{name:?} is no name for a header");
            let name_in_lower_case = name.to_ascii_lowercase();
            let is_reserved = NAMING_A_SENDER.iter().any(|word| name_in_lower_case.contains(word))
                || NOT_THE_WRITERS.iter().any(|start| name_in_lower_case.starts_with(start))
                || SET_OTHERWISE.contains(&&*name_in_lower_case)
                || name_in_lower_case.starts_with("authentication-");
            ensure!(!is_reserved, "the header {name} cannot be set: it says who sent the mail, or is written for you");
            let fits = name.len() + value.len() <= MAX_FIELD_BYTES && !value.contains(char::is_control);
            ensure!(fits, "the header {name} must be one line of at most {MAX_FIELD_BYTES} bytes");
        }
        let are_ids = self.content_ids.iter().all(|id| Self::is_content_id(id));
        ensure!(are_ids, "a content id is ASCII, without spaces or angle brackets");
        Ok(())
    }

    pub fn is_content_id(id: &str) -> bool {
        (1..=200).contains(&id.len()) && id.bytes().all(|it| it.is_ascii_graphic() && !b"<>".contains(&it))
    }
}

/// Parses an address list such as `Ann <ann@example.org>, bob@example.org`. Fails unless every address is valid.
pub(crate) fn mailboxes(written: &str) -> Result<Vec<Mailbox>> {
    let field = format!("To: {written}\n");
    let head = Head::split(field.as_bytes()).ok().filter(|_| !written.contains(char::is_control));
    let (found, valid) = head.map(|(head, _)| (head.addresses("To").len(), head.mailboxes("To"))).unwrap_or_default();
    // The parser silently drops an address that has no comma before it. Count the `@` signs to detect that.
    let in_names: usize = valid.iter().filter_map(|it| it.name.as_ref()).map(|name| name.matches('@').count()).sum();
    let is_whole = found > 0 && found == valid.len() && written.matches('@').count() <= found + in_names;
    ensure!(is_whole, "{written:?} is not a mail address");
    Ok(valid)
}

/// Formats an address for [`mailboxes`] to read. The name is quoted so that it cannot be parsed as a second address.
pub(crate) fn written(name: Option<&str>, address: &str) -> String {
    match name.map(super::text::one_line).filter(|name| !name.is_empty()) {
        Some(name) if name.chars().all(|c| c.is_alphanumeric() || " -'".contains(c)) => format!("{name} <{address}>"),
        Some(name) => format!("\"{}\" <{address}>", name.replace(['"', '\\'], "")),
        None => address.into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn addresses_are_read_whole_or_refused() {
        let read =
            |text| mailboxes(text).ok().map(|all| all.iter().map(|it| it.address.to_string()).collect::<Vec<_>>());
        assert_eq!(read(" Ann <ann@example.org>, bob@example.org").unwrap(), ["ann@example.org", "bob@example.org"]);
        assert_eq!(read("\"Doe, Jane\" <jane@example.org>").unwrap(), ["jane@example.org"]);
        for wrong in
            ["", "ann", "a@example.org b@example.org", "a@example.org\r\nBcc: b@example.org", "a@example.org, b"]
        {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded(256))]

        #[test]
        fn a_sender_is_read_back_as_one_address_whatever_its_name(name in "[a-c@.<>\"\\\\, ;:()]{0,24}") {
            let read = mailboxes(&written(Some(&name), "ann@example.org")).unwrap();
            prop_assert_eq!(read.iter().map(|it| it.address.as_str()).collect::<Vec<_>>(), ["ann@example.org"]);
        }

        #[test]
        fn an_accepted_address_has_no_line_break(text in "[a-c@.<>\", ;:\r\n=?]{0,24}") {
            for mailbox in mailboxes(&text).unwrap_or_default() {
                prop_assert!(!mailbox.address.as_str().contains(['\r', '\n']));
            }
        }
    }
}
