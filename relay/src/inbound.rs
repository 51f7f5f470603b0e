//! Incoming mail: finding each recipient's key, and deciding whether to accept the mail.

use std::collections::BTreeMap;
use std::sync::Arc;

use postal::address::Address;
use postal::frame::Version;
use postal::key::PublicKey;
use postal::smtp::{Handler, Reply, Transaction};

use crate::letters::{self, Mail};
use crate::shared::Relay;
use crate::store::accounts::State;
use crate::store::engine::run;
use crate::store::trail::{self, Event, Step};
use crate::store::{domains, mailboxes};
use crate::{feedback, names, postmaster};

pub struct Inbound(pub Arc<Relay>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    Operator,
    /// A key, with its protocol version and the name of its account.
    Key(PublicKey, Version, String),
}

impl Handler for Inbound {
    async fn recipient(&self, t: &Transaction, to: &Address) -> Result<(), Reply> {
        let admitted = async {
            match admit(&self.0, to).await? {
                // A blocked sender can still write to the operator, to ask about the block.
                Destination::Operator => Ok(()),
                Destination::Key(..) => self.refuse_blocked(t.mail_from.as_ref(), Some(names::network(t.peer))).await,
            }
        };
        admitted.await.inspect_err(|_| self.0.metrics.inbound_refused.add(1))
    }

    async fn message(&self, t: Transaction, raw: Vec<u8>) -> Result<String, Reply> {
        let (metrics, kept) = (&self.0.metrics, self.keep(t, raw).await);
        if kept.is_ok() { &metrics.inbound } else { &metrics.inbound_refused }.add(1);
        kept
    }
}

impl Inbound {
    async fn keep(&self, t: Transaction, raw: Vec<u8>) -> Result<String, Reply> {
        let relay = &self.0;
        let mut destinations = BTreeMap::<Destination, Vec<Address>>::new();
        for to in &t.recipients {
            // This address passed RCPT. Defer on any error, as a refusal would bounce the mail for all recipients.
            let (destination, _) = look_up(relay, to).await.map_err(|_| Reply::try_later())?;
            destinations.entry(destination).or_default().push(to.clone());
        }
        let proof = postal::proof::verify(&relay.resolver, &t, &raw, &[]).await;
        if proof.rejected {
            return Err(Reply::new(550, "5.7.26", "Refused by the DMARC policy of the sender's domain"));
        }
        // Anyone can reach the operator, but naming the operator as well must not let a mail through to others.
        if destinations.keys().any(|to| *to != Destination::Operator) {
            // The proof is signed once and never rechecked, so defer the mail after a temporary DNS failure.
            if proof.temporary_error {
                return Err(Reply::new(451, "4.4.3", "Cannot look up the sender's domain, try again later"));
            }
            if proof.author != t.mail_from {
                self.refuse_blocked(proof.author.as_ref(), None).await?;
            }
        }
        let (id, bytes, evidence) = (trail::new_id(), raw.len(), proof.summary.clone());
        // Spam is only marked here. The gateway sets it aside, since only the gateway knows whom it has answered.
        let verdict =
            relay.config.spam.judge(&relay.config.dns.servers, Some(t.peer), t.mail_from.as_ref(), &raw).await;
        let raw = verdict.map(|reason| postal::spam::stamp(&raw, &reason)).unwrap_or(raw);
        let mail = Arc::new(Mail { id: id.clone(), mail_from: t.mail_from, proof, raw });
        let account =
            |to: &Destination| if let Destination::Key(.., account) = to { Some(account.clone()) } else { None };
        let account = destinations.keys().filter_map(account).collect::<Vec<_>>().join(" ");
        for (destination, recipients) in destinations {
            deliver(relay, &mail, destination, recipients).await?;
        }
        if let Err(error) = feedback::note_trouble(relay, &mail).await {
            tracing::warn!(id, %error, "cannot note a report");
        }
        tracing::info!(id, account, peer = %t.peer, bytes, recipients = t.recipients.len(), evidence, "accepted");
        Ok(id)
    }

    async fn refuse_blocked(&self, sender: Option<&Address>, network: Option<String>) -> Result<(), Reply> {
        let targets = sender.into_iter().flat_map(names::block_targets).chain(network).collect();
        match self.0.store.is_blocked(targets).await.map_err(try_later)? {
            true => Err(Reply::new(550, "5.7.1", "Blocked by the relay's operator")),
            false => Ok(()),
        }
    }
}

/// Returns the destination of mail for `to`, or the SMTP reply if the mail cannot be accepted now.
pub async fn admit(relay: &Relay, to: &Address) -> Result<Destination, Reply> {
    match look_up(relay, to).await? {
        (_, Some(not_now)) => Err(not_now),
        (destination, None) => Ok(destination),
    }
}

/// Returns the destination of mail for `to`, with a temporary refusal if new mail should be deferred.
async fn look_up(relay: &Relay, to: &Address) -> Result<(Destination, Option<Reply>), Reply> {
    let (Relay { config, admin, .. }, domain) = (relay, to.domain());
    // Accept the host name too, because the SMTP server appends it to a bare `postmaster` (RFC 5321 §4.5.1).
    if names::is_role(to.name()) && [config.hostname(), &config.mail_domain].contains(&domain) {
        return Ok((Destination::Operator, None));
    }
    let mut own = None;
    if domain != config.mail_domain {
        let proven = run!(look_up admin.engine, domains::proven(domain)).map_err(try_later)?;
        own = Some(proven.ok_or_else(|| Reply::new(550, "5.7.1", "No mail is taken for that domain"))?);
        if names::is_operators_everywhere(to.name()) {
            return Ok((Destination::Operator, None));
        }
    }
    let holder = run!(look_up admin.engine, mailboxes::holder(to, own)).map_err(try_later)?;
    let holder = holder.ok_or_else(|| Reply::new(550, "5.1.1", "No such address"))?;
    if holder.blocks > 0 {
        return Err(Reply::new(550, "5.2.1", "This address is disabled"));
    }
    let is_key_full = holder.quota_bytes.is_none() && holder.key_bytes >= config.limits.bytes_per_key;
    let not_now = if holder.state == State::Suspended {
        Some(Reply::new(450, "4.2.1", "This address is suspended, try again later"))
    } else if holder.version == Version::One && !relay.is_connected(holder.key).await.map_err(try_later)? {
        Some(Reply::new(451, "4.4.1", "The recipient is not connected, try again later"))
    } else if is_key_full || holder.account_bytes >= admin.quota(holder.quota_bytes) {
        Some(Reply::new(452, "4.2.2", "The mailbox is full, try again later"))
    } else if holder.total_bytes >= config.limits.total_bytes {
        Some(Reply::new(452, "4.3.1", "The relay is full, try again later"))
    } else {
        None
    };
    Ok((Destination::Key(holder.key, holder.version, holder.account), not_now))
}

/// Stores the mail for one destination, and returns once the mail is on disk.
pub async fn deliver(
    relay: &Arc<Relay>,
    mail: &Arc<Mail>,
    to: Destination,
    recipients: Vec<Address>,
) -> Result<(), Reply> {
    let is_for_reports = recipients.iter().all(|to| to.name() == "dmarc");
    match to {
        Destination::Operator if is_for_reports && feedback::keep_reports(relay, mail).await.map_err(try_later)? => {
            Ok(())
        }
        Destination::Operator => match postmaster::forward(relay, mail, recipients).await.map_err(try_later)? {
            true => Ok(()),
            false => Err(Reply::new(452, "4.2.2", "The operator's mailbox is full, try again later")),
        },
        Destination::Key(key, version, account) => {
            let party = mail.proof.author.as_ref().or(mail.mail_from.as_ref());
            let event =
                recipients.first().map(|to| Event::new(&mail.id, &account, Step::Received, to, party).of(&mail.raw));
            letters::spool(relay, mail, key, version, recipients).await.map_err(try_later)?;
            event
                .into_iter()
                .for_each(|event| relay.journal.note(Event { detail: mail.proof.summary.clone(), ..event }));
            Ok(())
        }
    }
}

fn try_later(error: impl std::fmt::Display) -> Reply {
    tracing::error!(%error, "cannot take mail");
    Reply::try_later()
}
