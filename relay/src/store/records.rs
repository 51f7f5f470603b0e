//! The argument and result types of the store's operations.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use postal::address::Address;
use postal::frame::Version;
use postal::frame::control::Outcome;
use postal::key::PublicKey;
use postal::retry::Failure;
use serde::Serialize;

use crate::config::{AliasPolicy, Enrolment, Limits};

pub type Result<T> = std::result::Result<T, Failure>;

pub struct Login {
    pub version: Version,
    /// Aliases here are well-formed and not reserved.
    pub claims: Vec<(PublicKey, Vec<String>)>,
    pub release: Vec<PublicKey>,
    /// Absent in version 1.
    pub release_token: Option<String>,
    pub invite: Option<String>,
    pub network: String,
    pub enrolment: Enrolment,
    pub aliases: AliasPolicy,
    pub limits: Limits,
}

#[derive(Clone, Copy)]
pub struct Mailbox {
    pub key: PublicKey,
    pub version: Version,
    pub blocked: bool,
    pub spool_bytes: u64,
    /// The total size of all spooled letters and of the outbound queue.
    pub total_bytes: u64,
}

pub struct NewLetter {
    pub key: PublicKey,
    pub sealed: Vec<u8>,
    /// Whether the letter is sealed to the relay's key, because a version 1 gateway cannot decrypt letters.
    pub for_version_1: bool,
    pub bounce: Option<ReturnPath>,
    /// The mail's proven author. The key's replies to this address do not count as unsolicited.
    pub correspondent: Option<Address>,
    pub expires_at: i64,
}

#[derive(Clone)]
pub struct ReturnPath {
    pub sender: Address,
    pub recipient: Address,
}

/// A letter's metadata, which can be read without decrypting the letter.
#[derive(Clone)]
pub struct Label {
    pub id: i64,
    pub key: PublicKey,
    pub bounce: Option<ReturnPath>,
    pub received_at: i64,
    pub attempts: u32,
}

pub struct Spooled {
    pub label: Label,
    pub for_version_1: bool,
    pub sealed: Vec<u8>,
}

pub struct Waiting {
    pub letters: Vec<Spooled>,
    /// When to ask again, if letters remain.
    pub more_at: Option<i64>,
}

pub struct Submission {
    pub key: PublicKey,
    pub id: String,
    pub mail_from: Address,
    /// The senders in the envelope and in the headers. All are at domains that the key may send from.
    pub senders: Vec<Address>,
    /// The recipients, without duplicates.
    pub recipients: Vec<Address>,
    pub raw: Vec<u8>,
    pub network: String,
    pub limits: Limits,
}

/// What is known of a submission's recipients, apart from whether they have written.
#[derive(Default)]
#[non_exhaustive]
pub struct Audience {
    /// Whether the gateway says that all recipients are its owner or colleagues.
    pub is_staff: bool,
    /// The recipients that the relay's operator has listed in `known_recipients`.
    pub known: Vec<Address>,
    pub(crate) terms: Option<SendingLimits>,
}

/// Today's sending limits for the account that submits a mail.
pub(crate) struct SendingLimits {
    pub account: String,
    /// The relay's shared domain. A sender at any other domain is at one of the account's own domains.
    pub shared_domain: String,
    pub mail_per_day: u32,
    pub cold_per_day: u32,
}

#[derive(Default)]
pub(crate) struct Submitted {
    pub outcomes: Vec<Outcome>,
    /// The recipients that this call queued, each with whether the mail is cold (unsolicited) for that recipient.
    pub queued: Vec<(Address, bool)>,
}

/// A person on whose behalf a contact form, as a proven sender, has written to a key.
#[non_exhaustive]
pub struct Visitor {
    pub key: PublicKey,
    pub address: Address,
    /// The network from which the form's mail came.
    pub from: String,
    pub limits: Limits,
}

/// A bounce, or mail for the operator. It has the null sender, so it never bounces in turn.
pub struct OwnMail {
    pub recipient: Address,
    pub raw: Vec<u8>,
}

#[derive(Clone)]
pub struct Room {
    pub deliveries: usize,
    pub bytes: usize,
    pub per_domain: usize,
    /// Deliveries under way, by domain.
    pub busy: HashMap<String, usize>,
}

/// One message for the recipients of one domain.
pub struct Delivery {
    pub id: i64,
    pub attempts: u32,
    pub origin: Option<Origin>,
    pub domain: String,
    pub recipients: Vec<Address>,
    pub raw: Vec<u8>,
    pub queued_at: i64,
    /// Whether the operator has dropped the delivery, or blocked its key, its key's network or its domain.
    pub stopped: bool,
}

#[derive(Clone)]
pub struct Origin {
    pub key: PublicKey,
    pub version: Version,
    pub id: String,
    pub mail_from: Address,
}

pub struct Settlement {
    pub delivery: i64,
    pub attempts: u32,
    pub origin: Option<Origin>,
    pub finished: Vec<Outcome>,
    pub report: Option<NewLetter>,
    pub retry: Option<Retry>,
}

#[derive(Clone)]
pub struct Retry {
    pub recipients: Vec<Address>,
    pub due_at: i64,
    pub error: String,
}

/// What an operator can change while the relay runs.
pub enum Order {
    Block { target: String, reason: String },
    Unblock { target: String },
    Invite { code: String, keys: u32 },
    InviteKey(PublicKey),
    Approve { alias: String, key: PublicKey },
    Revoke { alias: String },
    Retry { delivery: Option<i64> },
    Drop { delivery: i64 },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub keys: i64,
    pub aliases: i64,
    pub spooled: i64,
    pub spooled_bytes: i64,
    pub queued: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Block {
    pub target: String,
    pub reason: String,
    pub since: DateTime<Utc>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyRow {
    pub key: PublicKey,
    pub version: Version,
    pub aliases: Vec<String>,
    pub network: String,
    pub last_login: DateTime<Utc>,
    pub spooled: i64,
    pub sent_today: i64,
    pub blocked: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueRow {
    pub id: i64,
    pub from: Option<Address>,
    pub recipients: Vec<Address>,
    pub bytes: i64,
    pub attempts: u32,
    pub queued_at: DateTime<Utc>,
    /// Absent during an attempt.
    pub next_attempt: Option<DateTime<Utc>>,
    pub last_error: Option<String>,
}
