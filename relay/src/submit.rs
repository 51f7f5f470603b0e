//! Accepting a gateway's outgoing mail. A key may send only from its own addresses.

use postal::address::Address;
use postal::frame::control::{Outcome, Status};
use postal::frame::stream::{SubmissionPurpose, SubmissionStart};
use postal::retry::Failure;
use postal::{proof, wire};

use crate::admin::Account;
use crate::config::Limits;
use crate::feedback::ID_MARK;
use crate::shared::{Relay, off_thread};
use crate::store::engine::run;
use crate::store::trail::{self, Event, Step};
use crate::store::{Audience, Result, SendingLimits, Submission, Submitted, accounts, domains, mailboxes};

/// The header fields that tell a reader who sent a mail.
const ORIGINATORS: [&str; 4] = ["From", "Sender", "Resent-From", "Resent-Sender"];

pub fn all(recipients: &[Address], status: Status, detail: &str) -> Vec<Outcome> {
    recipients.iter().map(|recipient| Outcome::new(recipient, status, detail)).collect()
}

/// Queues a submission and returns one outcome for each recipient. The caller has checked that the key is logged in.
pub async fn take(
    relay: &Relay,
    id: String,
    (start, purpose): (SubmissionStart, SubmissionPurpose),
    raw: Vec<u8>,
    network: String,
) -> Vec<Outcome> {
    let known = start.recipients.iter().filter(|to| relay.config.known_recipients.contains(to)).cloned().collect();
    let (key, recipients) = (start.key.to_string(), start.recipients.clone());
    let account = run!(look_up relay.admin.engine, accounts::of_key(key)).map_err(Failure::temporary);
    let queued = match &account {
        Ok(Some(account)) => {
            queue(
                relay,
                account,
                (id, start),
                Audience { is_staff: purpose.to_staff, known, terms: None },
                raw,
                network,
            )
            .await
        }
        Ok(None) => Err(Failure::permanent("this key has been released")),
        Err(failure) => Err(failure.clone()),
    };
    let outcomes = queued.unwrap_or_else(|failure| match failure {
        Failure::Permanent { detail } => all(&recipients, Status::Failed, &detail),
        Failure::Temporary { detail, .. } => {
            tracing::error!(error = detail, "cannot queue a submission");
            all(&recipients, Status::Deferred, "the relay cannot take mail just now")
        }
    });
    let refused: Vec<_> = outcomes.iter().filter(|o| matches!(o.status, Status::Failed | Status::Deferred)).collect();
    if let Some(first) = refused.first() {
        let account = account.ok().flatten().map(|account| account.name);
        tracing::info!(account, key, reason = first.detail, "submission refused");
        relay.metrics.submissions_refused.add(refused.len());
    }
    relay.queued.notify_one();
    outcomes
}

async fn queue(
    relay: &Relay,
    account: &Account,
    (id, start): (String, SubmissionStart),
    audience: Audience,
    raw: Vec<u8>,
    network: String,
) -> Result<Vec<Outcome>> {
    let (config, SubmissionStart { key, mail_from, mut recipients }) = (&relay.config, start);
    if recipients.len() > config.smtp.max_recipients {
        return Err(Failure::permanent(format!("more than {} recipients", config.smtp.max_recipients)));
    }
    let allowances = relay.admin.allowances(account);
    let is_full = account.queue_bytes.unsigned_abs() >= allowances.quota_bytes;
    if let Some(why) = account.stoppage().or(is_full.then(|| "this account's queue at the relay is full".into())) {
        return Ok(all(&recipients, Status::Deferred, &why));
    }
    let mut seen = std::collections::HashSet::new();
    recipients.retain(|recipient| seen.insert(recipient.clone()));
    // The Received header names the key, for abuse reports, and does not reveal the gateway's IP address.
    let (mail, date) = (trail::new_id(), chrono::Utc::now().to_rfc2822());
    let trace = format!("Received: from {key}\r\n\tby {}\r\n\t{ID_MARK}{mail};\r\n\t{date}\r\n", config.hostname());
    let read = move || {
        let raw = wire::with_crlf(&raw);
        originators(&raw).map(|senders| (senders, [trace.as_bytes(), &raw].concat()))
    };
    let unclear = || Failure::permanent("the mail needs one From field, and one plain address in it");
    let (mut senders, raw) = off_thread(read).await?.ok_or_else(unclear)?;
    senders.push(mail_from.clone());
    senders.dedup();
    for sender in senders.iter().filter(|sender| sender.domain() != config.mail_domain) {
        let domain = sender.domain();
        let proven = run!(look_up relay.admin.engine, domains::proven(domain)).map_err(Failure::temporary)?;
        if proven.is_none_or(|domain| domain.account != account.name) {
            return Err(Failure::permanent(format!("this key may not send as {sender}")));
        }
    }
    let message = Event::new(&mail, &account.name, Step::Queued, &mail_from, None).of(&raw).message;
    let event = |step, to: &Address| Event {
        message: message.clone(),
        ..Event::new(&mail, &account.name, step, &mail_from, Some(to))
    };
    if let Some(why) = config.spam.judge_outbound(&account.name, &mail_from, &raw).await {
        // Only cold mail counts against the account, and only once. A reply may quote the spam that it answers, and a
        // stranger must not be able to get an account paused that way.
        let (key, mut counts) = (key.to_string(), !audience.is_staff);
        for to in &recipients {
            let is_cold = counts && !run!(look_up relay.admin.engine, mailboxes::has_written(key, to)).unwrap_or(true);
            relay.journal.note(Event { counts: is_cold.into(), ..event(Step::Spam, to).saying(&why) });
            counts &= !is_cold;
        }
        return Err(Failure::permanent(format!("the relay takes it for spam: {why}")));
    }
    let (mail_per_day, cold_per_day, shared_domain) =
        (allowances.mail_per_day, allowances.cold_per_day, config.mail_domain.clone());
    let audience = Audience {
        terms: Some(SendingLimits { account: account.name.clone(), shared_domain, mail_per_day, cold_per_day }),
        ..audience
    };
    let limits = limits_for(account, config.limits);
    let submission = Submission { key, id, mail_from: mail_from.clone(), senders, recipients, raw, network, limits };
    let Submitted { outcomes, queued } = relay.admin.engine.submit(submission, audience).await?;
    queued
        .iter()
        .for_each(|(to, is_cold)| relay.journal.note(event(if *is_cold { Step::Cold } else { Step::Queued }, to)));
    Ok(outcomes)
}

/// Returns a submission's limits. An account's own limit replaces the matching per-key and per-address limits.
fn limits_for(account: &Account, mut limits: Limits) -> Limits {
    if account.mail_per_day.is_some() {
        (limits.mail_per_key, limits.mail_per_address) = (u32::MAX, u32::MAX);
    }
    if account.cold_per_day.is_some() {
        (limits.unsolicited_per_key, limits.unsolicited_per_address) = (u32::MAX, u32::MAX);
    }
    Limits { bytes_per_key: account.quota_bytes.unwrap_or(limits.bytes_per_key), ..limits }
}

/// Returns the senders in the headers, or `None` if mail clients could disagree about who they are.
fn originators(raw: &[u8]) -> Option<Vec<Address>> {
    // Refuse a mail that starts with whitespace, because its first line would continue our own Received header.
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

/// Returns whether the value has exactly one address outside quotes. Parsers disagree on which of two addresses counts.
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
