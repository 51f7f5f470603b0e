//! The decision logic that both engines share. Each engine looks up the facts and passes them in.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use postal::address::Address;
use postal::frame::control::Status;
use sha2::{Digest, Sha256};

use super::records::{Audience, Login, SendingLimits, Submission, Visitor};
use crate::config::AliasPolicy;
use crate::names;

/// Receipts deduplicate submissions, so they are kept well past the five days for which a gateway retries.
pub const RECEIPT_DAYS: i64 = 14;
pub const CORRESPONDENT_DAYS: i64 = 90;
pub const COUNTED_TODAY: &str = "counted today";
/// Daily limits on staff who have not written to the key yet: how many such addresses, and how many mails to each.
const UNCONFIRMED_STAFF: u32 = 5;
const UNCONFIRMED_MAILS: u32 = 50;
/// The daily limit on contact form visitors whom a key may answer.
const VISITORS: u32 = 200;
/// The limits for one network address are this many times the limits for one key.
pub const KEYS_PER_ADDRESS: u32 = 5;

/// A daily limit: its name, the key or other subject that it counts, and its maximum.
pub type Allowance<'a> = (&'static str, &'a str, u32);
/// Why a recipient is not queued.
pub type Rejection = (Status, String);

/// Hashes secrets, and addresses that the relay only needs to recognise, so that neither is stored in the clear.
pub fn digest(parts: &[&str]) -> Vec<u8> {
    Sha256::digest(parts.join("\n")).to_vec()
}

/// Returns [`digest`] in hex.
pub fn hex_digest(parts: &[&str]) -> String {
    pair(&digest(parts))
}

pub fn today() -> i64 {
    postal::db::now() / 86_400_000
}

pub fn time(millis: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(millis).unwrap_or_default()
}

pub fn by_domain<'a>(recipients: impl IntoIterator<Item = &'a Address>) -> BTreeMap<&'a str, Vec<&'a Address>> {
    let mut by_domain = BTreeMap::<_, Vec<_>>::new();
    recipients.into_iter().for_each(|recipient| by_domain.entry(recipient.domain()).or_default().push(recipient));
    by_domain
}

/// What is stored about an alias, and about the key that claims it.
pub struct AliasFacts {
    pub holder: Option<String>,
    pub approved_for: Option<String>,
    pub held_by_key: u32,
}

impl Login {
    pub(super) fn alias_refusal(&self, key: &str, facts: &AliasFacts) -> Option<&'static str> {
        match (self.aliases, &facts.holder, &facts.approved_for) {
            (AliasPolicy::None, ..) => Some("aliases_disabled"),
            (_, Some(other), _) | (_, _, Some(other)) if other != key => Some("taken"),
            (_, Some(_), _) => None,
            (AliasPolicy::Approved, _, None) => Some("not_approved"),
            (_, _, None) if facts.held_by_key >= self.limits.aliases_per_key => Some("too_many"),
            _ => None,
        }
    }

    pub(super) fn new_key_allowance(&self) -> Allowance<'_> {
        ("new_keys_per_address", &self.network, self.limits.new_keys_per_address)
    }
}

/// What is stored about the key that submits a mail.
pub struct SenderFacts {
    pub aliases: Vec<String>,
    /// Absent for a released key.
    pub queue_bytes: Option<u64>,
    pub total_bytes: u64,
}

impl Submission {
    pub(super) fn block_targets(&self, recipient: &Address) -> Vec<String> {
        names::block_targets(recipient).into_iter().chain([self.key.to_string(), self.network.clone()]).collect()
    }

    pub(super) fn rejection(&self, is_blocked: bool, facts: &SenderFacts, audience: &Audience) -> Option<Rejection> {
        if is_blocked {
            return Some((Status::Failed, "blocked by the relay's operator".into()));
        }
        let key = self.key.to_string();
        let is_own = |sender: &Address| {
            let shared_domain = audience.terms.as_ref().map_or(sender.domain(), |terms| &terms.shared_domain);
            sender.name() == key
                || names::alias_of(sender, shared_domain).is_some_and(|alias| facts.aliases.contains(&alias))
        };
        if let Some(sender) = self.senders.iter().find(|sender| !is_own(sender)) {
            return Some((Status::Failed, format!("this key may not send as {sender}")));
        }
        let (status, detail) = match facts.queue_bytes {
            _ if facts.total_bytes >= self.limits.total_bytes => (Status::Deferred, "the relay is full"),
            None => (Status::Failed, "this key has been released"),
            Some(bytes) if bytes >= self.limits.bytes_per_key => {
                (Status::Deferred, "this key's queue at the relay is full")
            }
            Some(_) => return None,
        };
        Some((status, detail.into()))
    }

    /// Returns the daily limits that one recipient counts against. `pair` identifies the key and that recipient.
    pub(super) fn allowances<'a>(
        &'a self,
        key: &'a str,
        pair: &'a str,
        consent: Consent,
        audience: &'a Audience,
    ) -> Vec<Allowance<'a>> {
        let (limits, network) = (&self.limits, self.network.as_str());
        let mut allowances =
            vec![("mail_per_key", key, limits.mail_per_key), ("mail_per_address", network, limits.mail_per_address)];
        match consent {
            Consent::Welcome => {}
            Consent::UnconfirmedStaff => allowances.push(("mail to unconfirmed staff", pair, UNCONFIRMED_MAILS)),
            Consent::Cold => allowances.extend([
                ("unsolicited_per_key", key, limits.unsolicited_per_key),
                ("unsolicited_per_address", network, limits.unsolicited_per_address),
            ]),
        }
        // An account with a limit of its own does not use up the allowance of others at its network address.
        allowances.retain(|(_, whose, most)| *whose != network || *most != u32::MAX);
        if let Some(SendingLimits { account, mail_per_day, cold_per_day, .. }) = &audience.terms {
            allowances.push(("the account's mail_per_day", account, *mail_per_day));
            allowances.extend((consent == Consent::Cold).then_some((
                "the account's cold_per_day",
                account.as_str(),
                *cold_per_day,
            )));
        }
        allowances
    }

    /// Returns the limits for the day's first mail to an unconfirmed member of staff. If [`COUNTED_TODAY`] is used up,
    /// that recipient has already been counted today.
    pub(super) fn staff_allowances<'a>(&'a self, key: &'a str, pair: &'a str) -> [Allowance<'a>; 3] {
        [
            (COUNTED_TODAY, pair, 1),
            ("unconfirmed staff of a key", key, UNCONFIRMED_STAFF),
            ("unconfirmed staff of an address", &self.network, UNCONFIRMED_STAFF * KEYS_PER_ADDRESS),
        ]
    }
}

/// How far a recipient is known to want a key's mail.
#[derive(Clone, Copy, PartialEq)]
pub enum Consent {
    Welcome,
    /// The gateway says that the recipient is staff. Any gateway can say so, so only a few such addresses are allowed.
    UnconfirmedStaff,
    Cold,
}

impl Audience {
    pub(super) fn consent(&self, recipient: &Address, has_written: bool) -> Consent {
        match () {
            () if has_written || self.known.contains(recipient) => Consent::Welcome,
            () if self.is_staff => Consent::UnconfirmedStaff,
            () => Consent::Cold,
        }
    }
}

impl Visitor {
    /// Returns the daily limits on visitors. They are needed because any domain owner can put any address in Reply-To.
    pub(super) fn allowances<'a>(&'a self, key: &'a str) -> [Allowance<'a>; 2] {
        [("visitors of a key", key, VISITORS), ("visitors from an address", &self.from, VISITORS * KEYS_PER_ADDRESS)]
    }
}

/// Encodes a digest in hex, for use in a counter's name.
pub fn pair(digest: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(digest)
}

pub fn used_up(limit: &str) -> Rejection {
    (Status::Deferred, format!("the relay's daily allowance is used up ({limit})"))
}
