//! Receives mail and delivery reports from a relay.

use std::panic::AssertUnwindSafe;
use std::time::Instant;

use futures_util::{FutureExt, StreamExt};
use postal::address::Address;
use postal::frame::WINDOW;
use postal::frame::account::copy_of_letter;
use postal::frame::control::{Control, Outcome, Status};
use postal::frame::letter::{Content, Letter};
use postal::frame::link::Writer;
use postal::frame::stream::{LetterStart, PlainStart, Signals, Stream};
use postal::key::PublicKey;
use postal::proof::Proof;
use postal::retry::Failure;
use tokio::sync::mpsc;

use super::claims::is_deleted;
use super::{Uplink, copies, outbound};
use crate::channels::email::{self, Incoming};
use crate::config::RelayUrl;
use crate::courier;
use crate::envelope::{Contact, EMAIL};
use crate::gateway::Gateway;
use crate::persona::Persona;

pub enum Arrived {
    /// A version 2 letter. The relay keeps it until it is acknowledged on `writer`.
    Letter { stream: Stream, relay: PublicKey, writer: Writer },
    /// A version 1 mail. The relay keeps no copy, so a mail that is dropped here is lost.
    Plain { stream: Stream, key: PublicKey },
}

/// Handles arrivals concurrently so that they share commits, but on one task so that they reach the store in order.
pub async fn take_all(uplink: &Uplink, mut arrivals: mpsc::Receiver<Arrived>) {
    let arrivals = futures_util::stream::poll_fn(|context| arrivals.poll_recv(context));
    let take = |arrived| async {
        match arrived {
            Arrived::Letter { stream, relay, writer } => {
                let id = stream.id.clone();
                let answer = match contained(take_letter(&uplink.gateway, stream, relay)).await {
                    Ok(()) => Control::Ack { id },
                    Err(failure) => {
                        tracing::warn!(%failure, permanent = failure.is_permanent(), "a letter from the relay was not taken");
                        Control::Nack { id, permanent: failure.is_permanent() }
                    }
                };
                writer.control(&answer).await;
            }
            Arrived::Plain { stream, key } => retry_plain(uplink, &stream, key).await,
        }
    };
    arrivals.for_each_concurrent(WINDOW, take).await;
}

/// Turns a panic into a temporary failure. Otherwise the relay would redeliver the mail and crash us at every start.
async fn contained(take: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    AssertUnwindSafe(take).catch_unwind().await.unwrap_or_else(|_| Err(Failure::temporary("reading it failed")))
}

async fn take_letter(gateway: &Gateway, stream: Stream, relay: PublicKey) -> Result<(), Failure> {
    let LetterStart { key } = stream.start().map_err(Failure::temporary)?;
    let persona = addressee(gateway, key, &stream)?;
    let passport = persona.passport().map_err(Failure::temporary)?;
    let letter = Letter::open(&stream.body, passport, relay).map_err(Failure::temporary)?;
    let copy = copy_of_letter(&stream.id);
    drop(stream);
    let delivered = deliver(gateway, &persona, letter).await;
    if !delivered.as_ref().is_err_and(|failure| !failure.is_permanent()) {
        copies::note(gateway, copy, delivered.clone().ok()).await?;
    }
    delivered.map(drop)
}

/// Delivers a letter. Returns the id of the new message or, for a report, of the parcel that it reports on.
pub(super) async fn deliver(gateway: &Gateway, persona: &Persona, letter: Letter) -> Result<String, Failure> {
    match letter.content {
        Content::Mail { mail_from, recipients, proof } => {
            receive(gateway, persona, Incoming { mail_from, recipients, raw: letter.raw, proof }).await
        }
        Content::Report { submission, results } => {
            let parcel = outbound::parcel_of(&submission);
            settle(gateway, persona, parcel, results).await?;
            Ok(parcel.into())
        }
    }
}

async fn retry_plain(uplink: &Uplink, stream: &Stream, key: PublicKey) {
    let began = Instant::now();
    for attempts in 1.. {
        let Err(failure) = contained(take_plain(uplink, stream, key)).await else { return };
        let delay = uplink.gateway.config.retry.next(&failure, attempts, began.elapsed());
        tracing::error!(%failure, dropped = delay.is_none(), "a mail from the version 1 relay was not taken");
        let Some(delay) = delay else { return };
        tokio::time::sleep(delay).await;
    }
}

async fn take_plain(uplink: &Uplink, stream: &Stream, key: PublicKey) -> Result<(), Failure> {
    let gateway = &uplink.gateway;
    let (start, persona) =
        (stream.start::<PlainStart>().map_err(Failure::permanent)?, addressee(gateway, key, stream)?);
    let (mail_from, raw) = (start.mail_from.parse().ok(), postal::wire::with_crlf(&stream.body).to_vec());
    let signals = gateway.config.relay.attestation_key.and_then(|relay| start.signals(&stream.id, relay));
    // The attestation does not cover the mail's content, so it is trusted only over a tamper-proof connection.
    let signals = signals.filter(|_| uplink.urls.iter().all(RelayUrl::is_protected));
    let proof = signals.map(|signals| plain_proof(&signals, mail_from.as_ref(), &raw)).unwrap_or_default();
    receive(
        gateway,
        &persona,
        Incoming { mail_from, recipients: start.rcpt_to.parse().into_iter().collect(), raw, proof },
    )
    .await
    .map(drop)
}

/// Converts a version 1 attestation. Its `dkim` passes for any domain's signature, so only `dmarc` proves the author.
fn plain_proof(Signals { spf, dkim, dmarc }: &Signals, mail_from: Option<&Address>, raw: &[u8]) -> Proof {
    let author = postal::proof::author(raw);
    let (proven, spf_passed) = (dmarc == "pass" && author.is_some(), spf == "pass");
    Proof {
        proven,
        envelope_sender_verified: spf_passed,
        spf_aligned: proven && spf_passed && mail_from.map(Address::domain) == author.as_ref().map(Address::domain),
        summary: format!("spf={spf:.9} dkim={dkim:.9} dmarc={dmarc:.9}"),
        author,
        ..Proof::default()
    }
}

fn addressee(gateway: &Gateway, key: PublicKey, stream: &Stream) -> Result<std::sync::Arc<Persona>, Failure> {
    match gateway.personas.get(&key.persona_id()) {
        _ if stream.too_large => Err(Failure::permanent("it is larger than smtp.max_message_size")),
        Some(persona) => Ok(persona),
        None if is_deleted(gateway, key) => Err(Failure::permanent("its persona was deleted")),
        None => Err(Failure::temporary("its persona cannot be read")),
    }
}

/// Delivers mail to the persona that the relay accepted it for, even if the alias has since been removed or moved.
async fn receive(gateway: &Gateway, persona: &Persona, mut incoming: Incoming) -> Result<String, Failure> {
    // Mail to a catch-all address is answered from the persona's alias at the same domain.
    let at_that_domain = persona.aliases.iter().find(|alias| {
        incoming.recipients.iter().any(|to| to.domain() == alias.domain())
            && gateway.personas.reaches(alias, persona)
            && !persona.has_lost(alias)
    });
    incoming.recipients.retain(|address| gateway.personas.reaches(address, persona));
    if incoming.recipients.is_empty() {
        incoming.recipients.push(at_that_domain.unwrap_or(&persona.profile.email_address).clone());
    }
    email::receive(gateway, incoming).await.map_err(email::failure)
}

async fn settle(gateway: &Gateway, persona: &Persona, parcel: &str, results: Vec<Outcome>) -> crate::store::Result<()> {
    for Outcome { recipient, status, detail } in results {
        let contact = Contact::new(EMAIL, recipient.as_str());
        let failure = match status {
            Status::Sent => {
                gateway.hub.record_given_id(parcel, Some(detail).filter(|id| !id.is_empty())).await?;
                None
            }
            Status::Failed => Some(detail),
            Status::Queued | Status::Deferred => continue,
        };
        let is_news = gateway.hub.settle_relayed(parcel, contact.clone(), failure.clone()).await?;
        tracing::info!(id = parcel, failure, "the relay reported");
        // If mail to the owner failed, a notice about that would not reach the owner either.
        if let Some(detail) = failure.filter(|_| is_news && gateway.config.owner.as_ref() != Some(&recipient)) {
            gateway.notify(courier::undelivered(persona.id(), parcel, &contact, &detail)).await?;
        }
    }
    Ok(())
}
