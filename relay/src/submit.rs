//! Taking a gateway's mail: a key sends only as itself.

use postal::address::Address;
use postal::frame::control::{Outcome, Status};
use postal::frame::stream::{SubmissionPurpose, SubmissionStart};
use postal::retry::Failure;
use postal::{proof, wire};

use crate::shared::{Relay, off_thread};
use crate::store::{Audience, Result, Submission};

/// The fields by which a reader is told who sent a mail.
const ORIGINATORS: [&str; 4] = ["From", "Sender", "Resent-From", "Resent-Sender"];

pub fn all(recipients: &[Address], status: Status, detail: &str) -> Vec<Outcome> {
    recipients.iter().map(|recipient| Outcome::new(recipient, status, detail)).collect()
}

/// One outcome for each recipient. The caller has checked that the key is logged in.
pub async fn take(
    relay: &Relay,
    id: String,
    (start, purpose): (SubmissionStart, SubmissionPurpose),
    raw: Vec<u8>,
    network: String,
) -> Vec<Outcome> {
    let known = start.recipients.iter().filter(|to| relay.config.known_recipients.contains(to)).cloned().collect();
    let audience = Audience { is_staff: purpose.to_staff, known };
    let (key, recipients) = (start.key, start.recipients.clone());
    let outcomes = queue(relay, id, start, audience, raw, network).await.unwrap_or_else(|failure| match failure {
        Failure::Permanent { detail } => all(&recipients, Status::Failed, &detail),
        Failure::Temporary { detail, .. } => {
            tracing::error!(error = detail, "cannot queue a submission");
            all(&recipients, Status::Deferred, "the relay cannot take mail just now")
        }
    });
    let refused: Vec<_> = outcomes.iter().filter(|o| matches!(o.status, Status::Failed | Status::Deferred)).collect();
    if let Some(first) = refused.first() {
        tracing::info!(%key, reason = first.detail, "submission refused");
        relay.metrics.submissions_refused.add(refused.len());
    }
    relay.queued.notify_one();
    outcomes
}

async fn queue(
    relay: &Relay,
    id: String,
    start: SubmissionStart,
    audience: Audience,
    raw: Vec<u8>,
    network: String,
) -> Result<Vec<Outcome>> {
    let (config, SubmissionStart { key, mail_from, mut recipients }) = (&relay.config, start);
    if recipients.len() > config.smtp.max_recipients {
        return Err(Failure::permanent(format!("more than {} recipients", config.smtp.max_recipients)));
    }
    let mut seen = std::collections::HashSet::new();
    recipients.retain(|recipient| seen.insert(recipient.clone()));
    // It names the key, for whoever reports abuse, and not the gateway's network address.
    let trace =
        format!("Received: from {key}\r\n\tby {};\r\n\t{}\r\n", config.hostname(), chrono::Utc::now().to_rfc2822());
    let read = move || {
        let raw = wire::with_crlf(&raw);
        originators(&raw).map(|senders| (senders, [trace.as_bytes(), &raw].concat()))
    };
    let unclear = || Failure::permanent("the mail needs one From field, and one plain address in it");
    let (mut senders, raw) = off_thread(read).await?.ok_or_else(unclear)?;
    senders.push(mail_from.clone());
    senders.dedup();
    if let Some(foreign) = senders.iter().find(|sender| sender.domain() != config.mail_domain) {
        return Err(Failure::permanent(format!("this key may not send as {foreign}")));
    }
    let submission = Submission { key, id, mail_from, senders, recipients, raw, network, limits: config.limits };
    relay.store.submit_to(submission, audience).await
}

/// `None` unless every mail reader would find the same senders.
fn originators(raw: &[u8]) -> Option<Vec<Address>> {
    // A folded first line would join our own Received field.
    raw.first().filter(|byte| byte.is_ascii_graphic()).and(wire::values(raw, "From").next())?;
    let mut found = Vec::new();
    for name in ORIGINATORS {
        let mut values = wire::values(raw, name);
        let Some(value) = values.next() else { continue };
        let [mailbox] = proof::mailboxes(value).try_into().ok()?;
        found.push(mailbox.parse().ok().filter(|_| values.next().is_none() && has_one_address(value))?);
    }
    Some(found)
}

/// Parsers disagree on which of two addresses counts, so a second may stand only inside a quoted name.
fn has_one_address(value: &[u8]) -> bool {
    let (mut bytes, mut quoted, mut has_comment, mut addresses) = (value.iter(), false, false, 0);
    while let Some(byte) = bytes.next() {
        match (byte, quoted) {
            (b'\\', true) => _ = bytes.next(),
            (b'\\', false) => return false,
            (b'"', _) if has_comment => return false,
            (b'"', _) => quoted = !quoted,
            (b'(', false) => has_comment = true,
            (b'@', false) => addresses += 1,
            _ => {}
        }
    }
    !quoted && addresses == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_is_read_only_where_it_is_beyond_doubt() {
        let read = |head: &str| originators(format!("{head}\r\n\r\nFrom: body@x.test\r\n").as_bytes());
        for from in ["a@x.test", "A <a@x.test>", "\"b@x.test \\\" (\" <a@x.test>", "a@x.test (A)", "A\r\n <a@x.test>"] {
            assert_eq!(read(&format!("From: {from}")), Some(vec!["a@x.test".parse().unwrap()]), "{from}");
        }
        let unclear = [
            "Subject: none",
            " From: a@x.test",
            "From: a@x.test\r\nFROM : b@x.test",
            "From: a@x.test, b@x.test",
            "From: <b@x.test> <a@x.test>",
            "From: b@x.test <a@x.test>",
            "From: (\") <b@x.test> (\") <a@x.test>",
            "From: a@x.test\r\nSender: nobody",
        ];
        for head in unclear {
            assert_eq!(read(head), None, "{head}");
        }
    }
}
