//! Recognises mail from a declared forwarder (a form, group or alias), and finds and verifies the person behind it.

use postal::address::Address;
use postal::dns::Resolver;
use postal::proof::{self, Proof, organisation};

use super::Incoming;
use crate::config::Forwarders;
use crate::gateway::Gateway;
use crate::mail::{self, Mail, Mailbox, RoutingHeaders};

pub struct Forwarded {
    pub forwarder: Address,
    /// Absent if the forwarder names nobody, as when a form's address field is left empty.
    pub person: Option<Mailbox>,
    /// The proof of the person's address. It does not include the proof of the forwarder.
    pub proof: Proof,
}

/// Returns the forwarder and the person, or `None` unless a declared forwarder is proven to have sent the mail. Also
/// reclassifies `mail` as if the person had sent it.
pub async fn recognise(gateway: &Gateway, incoming: &Incoming, mail: &mut Mail) -> Option<Forwarded> {
    let settings = &gateway.additions().senders;
    settings.forwarders.iter().next()?;
    let transit = RoutingHeaders::of(&incoming.raw);
    let forwarder = proven_forwarder(gateway, incoming, mail, &transit).await?.clone();
    let is_author = mail.from.as_ref().is_none_or(|from| settings.forwarders.names(&from.address));
    if is_author && !transit.has("Reply-To") && !transit.has("X-Original-Sender") {
        // The mail names nobody else. A form may send from the owner's address, so this may be the owner's own mail.
        return None;
    }
    let person = person(&settings.forwarders, mail, &transit);
    let mut proof = Proof { summary: format!("through {forwarder}, {}", incoming.proof.summary), ..Proof::default() };
    if let Some(person) = &person {
        transit.classify_forwarded(mail, person, is_author);
        prove(gateway, incoming, &forwarder, &person.address, &mut proof).await;
    }
    Some(Forwarded { forwarder, person, proof })
}

/// Sets Reply-To to X-Original-Sender when an undeclared group has put itself in both From and Reply-To. The writer is
/// then treated like the visitor of a form.
pub fn look_behind_unlisted_group(raw: &[u8], mail: &mut Mail) {
    let Some(from) = mail.from.as_ref().map(|from| &from.address) else { return };
    let writer =
        RoutingHeaders::of(raw).mailboxes("X-Original-Sender").into_iter().find(|writer| writer.address != *from);
    if let Some(writer) = writer.filter(|_| mail.reply_to.iter().all(|to| to.address == *from)) {
        mail.reply_to = vec![writer];
    }
}

async fn proven_forwarder<'a>(
    gateway: &'a Gateway,
    incoming: &Incoming,
    mail: &Mail,
    transit: &RoutingHeaders<'_>,
) -> Option<&'a Address> {
    let (forwarders, Incoming { proof, mail_from, raw, .. }) = (&gateway.additions().senders.forwarders, incoming);
    let author = proof
        .author
        .as_ref()
        .filter(|author| proof.proven && mail.from.as_ref().is_some_and(|from| from.address == **author));
    if let Some(forwarder) = author.and_then(|author| forwarders.find(author)) {
        return Some(forwarder);
    }
    // From does not prove a forwarder, so try the envelope sender and then the Sender header.
    if let Some(path) = mail_from.as_ref().filter(|_| proof.envelope_sender_verified) {
        let is_addressed = |forwarder: &Address| mail.to.iter().chain(&mail.cc).any(|to| to.address == *forwarder);
        // Mailman's envelope sender is NAME-bounces. An alias that rewrites senders uses an SRS prefix.
        let is_its_path = |forwarder: &&Address| {
            path.domain() == forwarder.domain()
                && (path.name().strip_suffix("-bounces") == Some(forwarder.name())
                    || ["srs0", "srs1"].iter().any(|mark| path.name().starts_with(mark)) && is_addressed(forwarder))
        };
        if let Some(forwarder) = forwarders.find(path).or_else(|| forwarders.iter().find(is_its_path)) {
            return Some(forwarder);
        }
    }
    let forwarder = forwarders.find(&transit.mailboxes("Sender").first()?.address)?;
    proof::is_signed_by(&resolver(gateway)?, raw, forwarder.domain()).await.then_some(forwarder)
}

/// Returns the first address in From, Reply-To or X-Original-Sender that is not a forwarder. A no-reply address is the
/// last choice.
fn person(forwarders: &Forwarders, mail: &Mail, transit: &RoutingHeaders<'_>) -> Option<Mailbox> {
    let named = mail.from.iter().chain(&mail.reply_to).cloned().chain(transit.mailboxes("X-Original-Sender"));
    let named: Vec<_> = named.filter(|mailbox| !forwarders.names(&mailbox.address)).collect();
    named.iter().find(|mailbox| !mail::is_no_reply(mailbox.address.as_str())).or(named.first()).cloned()
}

async fn prove(gateway: &Gateway, incoming: &Incoming, forwarder: &Address, person: &Address, proof: &mut Proof) {
    let (given, sealers) = (&incoming.proof, &gateway.additions().senders.arc_sealers);
    // Within one organisation, the forwarder's SPF and DKIM would pass for any From that a visitor types.
    let is_elsewhere = organisation(person.domain()) != organisation(forwarder.domain());
    let is_signed = given.proven && given.author.as_ref() == Some(person) && is_elsewhere;
    let is_sealed = match sealers.first().and_then(|_| resolver(gateway)) {
        Some(resolver) => proof::is_sealed_for(&resolver, &incoming.raw, sealers, person, forwarder).await,
        None => false,
    };
    (proof.author, proof.proven) = (Some(person.clone()), is_signed || is_sealed);
    // A signature that covers the forwarder as a recipient also counts for our own addresses behind it.
    if is_sealed || is_signed && incoming.recipients.iter().chain([forwarder]).any(|to| given.carries_role(to)) {
        proof.signed_recipients.clone_from(&incoming.recipients);
    }
    if is_sealed {
        proof.summary.push_str(" arc=pass");
    }
}

fn resolver(gateway: &Gateway) -> Option<Resolver> {
    Resolver::new(&gateway.config.dns.servers).inspect_err(|error| tracing::error!(%error, "cannot look up DNS")).ok()
}
