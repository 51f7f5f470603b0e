//! Verifying the DKIM signatures of the author's organisation (RFC 6376).

use mail_auth::common::crypto::Algorithm;
use mail_auth::dkim::Signature;
use mail_auth::{AuthenticatedMessage, DkimResult};

use super::{Check, Verdict, dmarc, headers};
use crate::address::{Address, normalize_domain};
use crate::dns::Resolver;
use crate::wire;

/// These limits bound the hashing and the DNS look-ups that one mail can cause.
const MAX_SIGNATURES: usize = 6;
const MAX_SIGNED_HEADERS: usize = 200;
pub(super) const MAX_HEADER_BYTES: usize = 512 << 10;
const MAX_RECIPIENTS: usize = 100;

const DAY: i64 = 24 * 3600;
/// The age in seconds at which a mail counts as recent. The range allows for a weekend's outage or a wrong time zone.
pub(super) const RECENT_AGE: std::ops::RangeInclusive<i64> = -DAY..=3 * DAY;

/// Headers that must be signed if present. Adding any of them after signing could change the mail's meaning.
const MUST_BE_SIGNED: [&str; 5] = ["Subject", "To", "Cc", "Reply-To", "Date"];
/// Large providers leave these headers unsigned, so only a duplicate is a sign of tampering.
const MUST_BE_SINGLE: [&str; 5] =
    ["Content-Type", "Content-Transfer-Encoding", "Message-ID", "In-Reply-To", "References"];

/// Verifies the signatures of `author_domain`'s organisation. Other signatures prove nothing about the author, so they
/// are skipped without a DNS look-up.
pub async fn check(resolver: &Resolver, raw: &[u8], author_domain: &str) -> Vec<Check> {
    let count = wire::values(raw, "DKIM-Signature").count();
    if count == 0 || wire::split(raw).0.len() > MAX_HEADER_BYTES {
        return Vec::new();
    }
    // Each `l=` tag costs a pass over the body. If there are too many signatures, skip those with that tag.
    let Some(mut message) = AuthenticatedMessage::parse_with_opts(raw, None, count > MAX_SIGNATURES) else {
        return Vec::new();
    };
    message.dkim_headers.retain(|header| is_worth_checking(&header.header, author_domain));
    message.dkim_headers.truncate(MAX_SIGNATURES);
    let outputs = resolver.0.verify_dkim(&message).await;
    let checks = outputs.iter().filter_map(|output| {
        let signature = output.signature()?;
        Some(match output.result() {
            DkimResult::Pass => Check {
                recipients: addressed(raw, signature).unwrap_or_default(),
                ..Check::new(Verdict::Pass, &signature.d)
            },
            DkimResult::TempError(_) => Check::new(Verdict::TempError, &signature.d),
            _ => Check::new(Verdict::Fail, &signature.d),
        })
    });
    checks.collect()
}

/// Returns whether the signature could prove the author. SHA-1 signatures are not accepted (RFC 8301).
fn is_worth_checking(signature: &Signature, author_domain: &str) -> bool {
    signature.a != Algorithm::RsaSha1
        && signature.h.len() <= MAX_SIGNED_HEADERS
        && times_signed(signature, "From") > 0
        && normalize_domain(&signature.d).is_some_and(|domain| dmarc::aligned(&domain, author_domain, false))
}

/// Returns the To and Cc addresses, if the mail is recent and nothing significant can have been added after signing.
fn addressed(raw: &[u8], signature: &Signature) -> Option<Vec<Address>> {
    let count = |name: &str| wire::values(raw, name).count();
    let age = chrono::Utc::now().timestamp() - headers::date(wire::values(raw, "Date").next()?)?;
    let is_whole = signature.l == 0
        && MUST_BE_SIGNED.iter().all(|name| count(name) <= times_signed(signature, name))
        && MUST_BE_SINGLE.iter().all(|name| count(name) <= 1);
    let mailboxes = wire::values(raw, "To").chain(wire::values(raw, "Cc")).flat_map(headers::mailboxes);
    let recipients = mailboxes.filter_map(|mailbox| mailbox.parse().ok()).take(MAX_RECIPIENTS);
    (is_whole && RECENT_AGE.contains(&age)).then(|| recipients.collect())
}

fn times_signed(signature: &Signature, name: &str) -> usize {
    signature.h.iter().filter(|signed| signed.eq_ignore_ascii_case(name)).count()
}
