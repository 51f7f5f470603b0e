//! The fingerprints by which a mail is known again.

use crate::mail::{self, Mail, Transit};

/// A mail with neither a Message-ID nor a Date repeats one from the same period of this many seconds, or from the
/// period before. Later, the same text is a new mail: a script may well send it every day.
const PERIOD_SECONDS: i64 = 5 * 60;

/// Its own fingerprint, and another under which it also counts as a redelivery.
pub fn fingerprints(raw: &[u8], mail: &Mail) -> (Vec<u8>, Option<Vec<u8>>) {
    let content = mail::fingerprint(raw);
    if mail.message_id.is_some() || mail.date.is_some() {
        return (content.into(), None);
    }
    // By the Received header, since mail that has waited at a relay arrives here all at once.
    let period = Transit::of(raw).received_at().unwrap_or_else(chrono::Utc::now).timestamp() / PERIOD_SECONDS;
    let within = |period: i64| [&content[..], &period.to_be_bytes()].concat();
    (within(period), Some(within(period - 1)))
}
