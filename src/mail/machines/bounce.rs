//! Parses a bounce to find the mail that it is about and the recipients that failed.

use postal::address::Address;
use serde::Serialize;

use super::phrases;
use crate::mail::body::Body;
use crate::mail::head::{self, Head};
use crate::mail::text;

const MAX_ENTRIES: usize = 100;
const MAX_DIAGNOSTIC_CHARS: usize = 300;
const MAX_LINES: usize = 2_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Bounce {
    /// Message-IDs of the returned mail.
    pub cited_ids: Vec<String>,
    /// Empty for a warning that delivery is still being tried.
    pub failures: Vec<BouncedRecipient>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct BouncedRecipient {
    pub address: Address,
    /// Whether another mail would fail too. This is false after a timeout, a full mailbox or an oversized mail.
    pub permanent: bool,
    pub diagnostic: String,
}

impl Bounce {
    pub(in crate::mail) fn read(head: &Head, subject: &str, body: &Body) -> Self {
        let in_text = body.own.lines().take(MAX_LINES).filter_map(|line| field(line.trim_start(), "Message-ID"));
        let in_text = in_text.flat_map(|value| head::ids(value.as_bytes()));
        let in_files =
            body.attachments.iter().filter_map(|file| Head::split(&file.bytes).ok()?.0.ids("Message-ID").next());
        let cited = body.enclosed_ids.iter().cloned().chain(in_text).chain(in_files).chain(head.ids("In-Reply-To"));
        let mut cited_ids = Vec::new();
        for id in cited.take(MAX_ENTRIES) {
            if !cited_ids.contains(&id) {
                cited_ids.push(id);
            }
        }
        let statuses = statuses(body);
        let failures = if statuses.is_empty() {
            failures_in_prose(head, subject, body)
        } else {
            statuses.iter().filter_map(Status::failure).collect()
        };
        Self { cited_ids, failures }
    }
}

/// One recipient of a `message/delivery-status` (RFC 3464 §2.3).
#[derive(Default)]
struct Status {
    original: Option<Address>,
    last: Option<Address>,
    action: String,
    code: String,
    diagnostic: String,
}

impl Status {
    fn failure(&self) -> Option<BouncedRecipient> {
        let address = self.original.clone().or_else(|| self.last.clone())?;
        let diagnostic = if self.diagnostic.is_empty() { &self.code } else { &self.diagnostic };
        (self.action.starts_with("fail") || self.action.starts_with("expired")).then(|| BouncedRecipient {
            address,
            permanent: is_permanent(&format!("{} {}", self.code, self.diagnostic)),
            diagnostic: text::shortened(diagnostic, MAX_DIAGNOSTIC_CHARS),
        })
    }
}

fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_once(':').filter(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

fn statuses(body: &Body) -> Vec<Status> {
    let mut reports = body.reports.iter().filter(|(media_type, _)| media_type.ends_with("delivery-status"));
    // Some servers put the fields in their text, and broken MIME leaves them there.
    let report = reports.next().map_or(&body.own, |(_, report)| report);
    let groups = report.split("\n\n").take(MAX_LINES);
    let status = |group: &str| {
        let (head, _) = Head::split(group.trim_start().as_bytes()).ok()?;
        // Most values start with their type, as in `rfc822; ann@example.org`.
        let value = |name| head.text(name).map(|v| v.split_once(';').map_or(&*v, |(_, rest)| rest).trim().to_owned());
        let address = |name| value(name)?.trim_matches(['<', '>']).parse().ok();
        Some(Status {
            original: address("Original-Recipient"),
            last: address("Final-Recipient"),
            action: head.keyword("Action")?,
            code: head.keyword("Status").unwrap_or_default(),
            diagnostic: value("Diagnostic-Code").unwrap_or_default(),
        })
    };
    groups
        .filter_map(status)
        .filter(|status| status.original.is_some() || status.last.is_some())
        .take(MAX_ENTRIES)
        .collect()
}

pub fn is_success(body: &Body) -> bool {
    let statuses = statuses(body);
    let succeeded = |status: &Status| matches!(&*status.action, "delivered" | "deliverable" | "relayed" | "expanded");
    !statuses.is_empty() && statuses.iter().all(succeeded)
}

/// Returns whether the body contains an SMTP status code or a returned mail.
pub fn has_server_detail(body: &Body) -> bool {
    !body.enclosed.is_empty() || codes(&super::opening(body)).any(|code| code.contains('.') || code.starts_with("55"))
}

/// Returns the failure codes in `text`, such as `550` and `5.1.1`.
fn codes(text: &str) -> impl Iterator<Item = &str> {
    let is_code = |word: &&str| match word.as_bytes() {
        [b'4' | b'5', b'.', b'0'..=b'7', b'.', detail @ ..] => !detail.is_empty() && !detail.contains(&b'.'),
        word => matches!(word, [b'4' | b'5', b'0'..=b'5', b'0'..=b'9']),
    };
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').map(|word| word.trim_end_matches('.')).filter(is_code)
}

fn is_permanent(diagnostic: &str) -> bool {
    let diagnostic = diagnostic.to_lowercase();
    let passes = codes(&diagnostic).any(|code| matches!(code, "552" | "5.2.2" | "5.2.3" | "5.3.4" | "5.4.7"))
        || phrases::any_in("quota|mailbox full|mailbox is full|too large|too big", &diagnostic);
    let is_final = codes(&diagnostic).next().map_or_else(
        || {
            phrases::any_in(
                "unknown|no such|not found|not listed|not exist|invalid|no mailbox|unrouteable",
                &diagnostic,
            )
        },
        |code| code.starts_with('5'),
    );
    is_final && !passes
}

/// Reads the failures from a bounce that has no status part. An address at the start of a line begins an entry, and the
/// lines up to the next address are its diagnostic.
fn failures_in_prose(head: &Head, subject: &str, body: &Body) -> Vec<BouncedRecipient> {
    let starts_copy = |line: &str| {
        ["Received", "Return-Path", "Message-ID"].iter().any(|name| field(line, name).is_some())
            || (!line.contains("was received") && phrases::any_in(phrases::COPY_STARTS, &line.to_lowercase()))
    };
    let lines = body.own.lines().take(MAX_LINES).map(|line| text::shortened(line.trim(), MAX_DIAGNOSTIC_CHARS));
    let notice: Vec<String> = lines.take_while(|line| !starts_copy(line)).collect();
    let whole = text::one_line(&notice.join(" "));
    // The subject alone is weak evidence of a delay, because it may repeat our own subject.
    let tells_of_delay = |text: &str| phrases::any_in(phrases::DELAYS, &text.to_lowercase());
    if tells_of_delay(&whole) || (tells_of_delay(subject) && !codes(&whole).any(|code| code.starts_with('5'))) {
        return Vec::new();
    }
    let bystanders: Vec<_> = ["From", "To"].iter().flat_map(|name| head.mailboxes(name)).collect();
    let address_in = |word: &str| {
        let address: Address = word.trim_matches(|c: char| !c.is_alphanumeric()).parse().ok()?;
        (address.name() != "postmaster" && bystanders.iter().all(|other| other.address != address)).then_some(address)
    };
    let mut entries: Vec<(Address, String)> = Vec::new();
    for line in &notice {
        let starts = line.split([' ', ':']).find(|word| word.contains(char::is_alphanumeric)).and_then(address_in);
        match (starts, entries.last_mut()) {
            (Some(address), last) if last.as_ref().is_none_or(|(last, _)| *last != address) => {
                entries.push((address, line.clone()));
            }
            (_, Some((_, diagnostic))) => diagnostic.extend([" ", line]),
            _ => {}
        }
    }
    let named: Vec<Address> = head.mailboxes("X-Failed-Recipients").into_iter().map(|entry| entry.address).collect();
    if !named.is_empty() {
        let said_of = |address: &Address| entries.iter().find(|(found, _)| found == address).map(|(_, said)| said);
        let with_diagnostic = |address: Address| (address.clone(), said_of(&address).unwrap_or(&whole).clone());
        entries = named.into_iter().take(MAX_ENTRIES).map(with_diagnostic).collect();
    } else if entries.is_empty() {
        entries.extend(whole.split([' ', '<', ':']).find_map(address_in).map(|address| (address, whole.clone())));
    }
    let failure = |(address, diagnostic): (Address, String)| BouncedRecipient {
        address,
        permanent: is_permanent(&diagnostic),
        diagnostic: text::shortened(&text::one_line(&diagnostic), MAX_DIAGNOSTIC_CHARS),
    };
    entries.into_iter().take(MAX_ENTRIES).map(failure).collect()
}
