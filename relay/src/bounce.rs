//! Delivery status notifications (RFC 3464).

use chrono::{DateTime, Utc};
use postal::address::Address;
use postal::frame::random_id;
use postal::retry::Failure;

use crate::Config;
use crate::shared::Relay;
use crate::store::engine::run;
use crate::store::trail::{self, Event, Step};
use crate::store::{Label, OwnMail, Result};

const MAX_REASON: usize = 400;
const MAX_QUOTED: usize = 32 << 10;

/// A status code (RFC 3463) and its explanation.
pub type Reason<'a> = (&'static str, &'a str);

pub const EXPIRED: Reason = ("4.4.7", "The recipient did not collect the message in time.");
pub const GONE: Reason = ("5.1.1", "The address no longer exists.");
pub const REFUSED: Reason = ("5.0.0", "The recipient refused the message.");

/// Drops a letter and queues its bounce, if any. The bounce quotes nothing, since the relay cannot read the letter.
pub async fn give_up(relay: &Relay, label: &Label, reason: Reason<'_>) -> Result<()> {
    let bounce = label.bounce.as_ref().map(|path| OwnMail {
        recipient: path.sender.clone(),
        raw: compose(&relay.config, &path.sender, label.received_at, &[(&path.recipient, reason)], &[]),
    });
    let bounced = bounce.is_some();
    let letter = label.id;
    let received = run!(look_up relay.admin.engine, trail::of_letter(letter)).map_err(Failure::temporary)?;
    relay.store.remove(letter, bounce).await?;
    let account = received.as_ref().map(|event| event.account.clone());
    if let Some(event) = received {
        relay.journal.note(Event { at: Utc::now(), step: Step::Dropped, ..event }.saying(reason.1));
    }
    tracing::info!(account, key = %label.key, letter, reason = reason.1, bounced, "dropped from the spool");
    relay.metrics.letters_dropped.add(1);
    relay.queued.notify_one();
    Ok(())
}

/// Builds a bounce. `headers` are the original mail's headers, or empty if they are unknown.
pub fn compose(
    config: &Config,
    to: &Address,
    arrived_at: i64,
    failed: &[(&Address, Reason)],
    headers: &[u8],
) -> Vec<u8> {
    let (domain, host, id, boundary) = (&config.mail_domain, config.hostname(), random_id(), random_id());
    let (date, arrived) = (Utc::now(), DateTime::from_timestamp_millis(arrived_at).unwrap_or_default());
    let (date, arrived) = (date.to_rfc2822(), arrived.to_rfc2822());
    let (mut explained, mut reported) = (String::new(), String::new());
    for (recipient, (status, reason)) in failed {
        // Sanitise the reason, because it may be text from another server.
        let reason: String =
            reason.chars().take(MAX_REASON).map(|c| if c.is_ascii_graphic() { c } else { ' ' }).collect();
        explained += &format!("\r\n<{recipient}>: {reason}\r\n");
        reported += &format!(
            "\r\nFinal-Recipient: rfc822; {recipient}\r\nAction: failed\r\nStatus: {status}\r\n\
             Diagnostic-Code: X-Protege; {reason}\r\n"
        );
    }
    let mut raw = format!(
        "From: Mail Delivery System <mailer-daemon@{domain}>\r\nTo: <{to}>\r\nSubject: Undelivered mail\r\n\
         Date: {date}\r\nMessage-ID: <{id}@{domain}>\r\nAuto-Submitted: auto-replied\r\nMIME-Version: 1.0\r\n\
         Content-Type: multipart/report; report-type=delivery-status;\r\n boundary=\"{boundary}\"\r\n\r\n\
         --{boundary}\r\nContent-Type: text/plain; charset=utf-8\r\n\r\n\
         Your message of {arrived} could not be delivered.\r\n{explained}\r\n\
         --{boundary}\r\nContent-Type: message/delivery-status\r\n\r\n\
         Reporting-MTA: dns; {host}\r\nArrival-Date: {arrived}\r\n{reported}\r\n"
    )
    .into_bytes();
    if (1..=MAX_QUOTED).contains(&headers.len()) {
        raw.extend(
            [format!("--{boundary}\r\nContent-Type: text/rfc822-headers\r\n\r\n").as_bytes(), headers, b"\r\n"]
                .concat(),
        );
    }
    raw.extend(format!("--{boundary}--\r\n").bytes());
    raw
}
