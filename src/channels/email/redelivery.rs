//! The fingerprints by which a redelivered mail is recognised.

use crate::mail::{self, Mail, RoutingHeaders};

/// A mail with neither Message-ID nor Date is a duplicate only of one from the same or the previous period of this
/// length. After that the same text is a new mail, because a script may send it every day.
const PERIOD_SECONDS: i64 = 5 * 60;

/// Returns the mail's fingerprint and, if that depends on the time, its fingerprint for the previous period.
pub fn fingerprints(raw: &[u8], mail: &Mail) -> (Vec<u8>, Option<Vec<u8>>) {
    let content = mail::fingerprint(raw);
    if mail.message_id.is_some() || mail.date.is_some() {
        return (content.into(), None);
    }
    // The time comes from the Received header, because mail that waited at a relay arrives here all at once.
    let period = RoutingHeaders::of(raw).received_at().unwrap_or_else(chrono::Utc::now).timestamp() / PERIOD_SECONDS;
    let within = |period: i64| [&content[..], &period.to_be_bytes()].concat();
    (within(period), Some(within(period - 1)))
}
