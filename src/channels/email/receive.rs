//! Turns a raw mail into envelopes and commits them.

use std::net::IpAddr;
use std::sync::Arc;

use postal::address::Address;
use postal::proof::Proof;
use postal::smtp::Reply;

use super::sender::{Decision, Sender};
use super::{
    Destination, addressing, destination, forwarded, is_colleague, is_own, junk, only_forwards, postmaster, redelivery,
};
use crate::envelope::{
    Arrival, AttachedFile, Contact, Cursor, Envelope, Handling, MailRoute, Message, Route, Speaker, Trust,
};
use crate::gateway::Gateway;
use crate::mail::{self, Mail, Mailbox};
use crate::persona::Persona;
use crate::store::ArrivalContext;

/// Text is cut at this size, which is more than any prompt uses. The stored original stays complete.
const MAX_TEXT_BYTES: usize = 256 << 10;
/// Larger mail is parsed with `block_in_place`, so that it does not stall other connections.
const READ_INLINE_BYTES: usize = 32 << 10;

pub struct Incoming {
    pub mail_from: Option<Address>,
    pub recipients: Vec<Address>,
    pub raw: Vec<u8>,
    pub proof: Proof,
}

/// Commits the mail for all its recipients. Returns an id for the mail, or the SMTP reply that refuses it.
pub async fn receive(gateway: &Gateway, incoming: Incoming) -> Result<String, Reply> {
    let (personas, for_postmaster) = route(gateway, &incoming.recipients)?;
    let peer = junk::peer(gateway, &incoming.raw);
    take(gateway, incoming, peer, personas, for_postmaster, Vec::new(), &[]).await
}

/// The extra data for a mail that was fetched from a mailbox.
#[derive(Default)]
pub struct Fetched {
    pub cursors: Vec<Cursor>,
    /// Message-IDs from the threads in which a colleague has written meanwhile.
    pub answered: Vec<String>,
}

/// A mail that a colleague has just sent from the persona's mailbox.
pub(crate) struct ColleaguesMail {
    /// The mail's own Message-ID and the ids that it references.
    pub ids: Vec<String>,
    /// The recipients. `None` means that they are unknown, and the mail then counts as an answer to anyone.
    pub to: Option<Vec<Address>>,
}

#[deprecated = "it cannot tell whom a colleague has answered"]
pub async fn receive_fetched(
    gateway: &Gateway,
    persona: Arc<Persona>,
    incoming: Incoming,
    Fetched { cursors, answered }: Fetched,
) -> Result<String, Reply> {
    receive_in_mailbox(gateway, persona, incoming, cursors, &[ColleaguesMail { ids: answered, to: None }]).await
}

/// Works like [`receive`], for a mail in the persona's own mailbox, whose address is the only recipient.
pub(crate) async fn receive_in_mailbox(
    gateway: &Gateway,
    persona: Arc<Persona>,
    incoming: Incoming,
    cursors: Vec<Cursor>,
    sent: &[ColleaguesMail],
) -> Result<String, Reply> {
    let personas = incoming.recipients.iter().map(|address| (persona.clone(), address.clone())).collect();
    take(gateway, incoming, None, personas, false, cursors, sent).await
}

impl ColleaguesMail {
    /// Returns whether this mail answers `mail`. The recipient must match too, because several people may reply to the
    /// same announcement.
    fn answers(&self, mail: &Mail, route: &MailRoute) -> bool {
        mail.message_id.iter().chain(&mail.references).any(|id| self.ids.contains(id))
            && self.to.as_ref().is_none_or(|to| route.to.iter().any(|reader| to.contains(&reader.address)))
    }
}

/// Builds the arrival for a mail that a person sent from the persona's mailbox at `address`.
pub fn sent_by_colleague(persona: &Persona, address: &Address, mail: &Mail, raw: Vec<u8>) -> Arrival {
    let name = mail.from.as_ref().and_then(|from| from.name.clone());
    let speaker = Speaker {
        contact: Contact::email(address),
        name,
        trust: Trust::Operator,
        evidence: "written by a colleague".into(),
    };
    let message = Message {
        parties: mail.to.iter().chain(&mail.cc).map(|mailbox| Contact::email(&mailbox.address)).collect(),
        external_id: mail.message_id.clone(),
        in_reply_to: mail.in_reply_to.clone(),
        attachments: mail.attachments.iter().map(AttachedFile::from).collect(),
        ..Message::new(speaker, mail.subject.clone(), capped(&mail.new_text))
    };
    let handling = Handling::TakeOver(Contact::new("mailbox", address.folded()));
    Arrival {
        envelopes: vec![Envelope { handling, ..Envelope::new(persona.id(), message, None) }],
        fingerprint: mail::fingerprint(&raw).into(),
        cites: cites(mail),
        raw: Some(raw),
        ..Arrival::default()
    }
}

async fn take(
    gateway: &Gateway,
    incoming: Incoming,
    peer: Option<IpAddr>,
    personas: Vec<Reached>,
    for_postmaster: bool,
    cursors: Vec<Cursor>,
    sent: &[ColleaguesMail],
) -> Result<String, Reply> {
    let read = || mail::read(&incoming.raw).map(|mail| (redelivery::fingerprints(&incoming.raw, &mail), mail));
    let read = if incoming.raw.len() <= READ_INLINE_BYTES { read() } else { tokio::task::block_in_place(read) };
    let ((fingerprint, earlier_fingerprint), mut mail) =
        read.map_err(|refusal| Reply::new(554, "5.6.0", format!("Refused: {refusal}")))?;
    let forwarded = forwarded::recognise(gateway, &incoming, &mut mail).await;
    if forwarded.is_none() {
        forwarded::look_behind_unlisted_group(&incoming.raw, &mut mail);
    }
    let sender = Sender::identify(gateway, &incoming, &mail, forwarded).await.map_err(try_later)?;
    sender.admit(gateway)?;

    let from_colleague =
        sender.address().is_some_and(|from| personas.iter().any(|(persona, _)| is_colleague(gateway, persona, from)));
    // A colleague who is a member of a group also gets the group's mail, and may answer it there.
    let is_members_answer = from_colleague
        && sender.forwarder.is_some()
        && mail.in_reply_to.is_some()
        && personas.iter().all(|(persona, _)| !sender.addressed(gateway, persona));

    let mut envelopes = Vec::new();
    for (persona, written_to) in &personas {
        let Decision { handling, reply } = match is_members_answer {
            true => {
                Decision { handling: Handling::Keep("it is a colleague's answer in the group".into()), reply: false }
            }
            false => sender.decide(gateway, persona)?,
        };
        let route = match reply {
            true => addressing::reply_route(gateway, persona, written_to, &mail, &sender).await.map_err(try_later)?,
            false => None,
        };
        let handling = match &route {
            None if reply => Handling::Keep("there is nobody to reply to".into()),
            Some(route) if handling == Handling::Run && sent.iter().any(|sent| sent.answers(&mail, route)) => {
                Handling::Witness
            }
            _ => handling,
        };
        let message = message(gateway, persona, &mail, &sender, written_to);
        envelopes.push(Envelope { handling, ..Envelope::new(persona.id(), message, route.map(Route::Mail)) });
    }
    if for_postmaster {
        postmaster::forward(gateway, &mail, &incoming.raw, &fingerprint).await.map_err(try_later)?;
    }
    let arrival = Arrival {
        envelopes,
        exempt: sender.is_exempt(gateway, &incoming.recipients),
        fingerprint,
        cites: cites(&mail),
        bounce: mail.bounce.clone(),
        cursors,
        ..Arrival::default()
    };
    let forwarder = sender.forwarder.as_ref().map(Contact::email);
    drop((sender, mail.attachments));
    let (spam, network) =
        (junk::verdict(gateway, &incoming, peer).await, peer.map(|peer| junk::network(gateway, peer)));
    let (arrival, circumstances) = (
        Arrival { raw: Some(incoming.raw), ..arrival },
        ArrivalContext {
            forwarder,
            from_colleague,
            is_members_answer,
            spam,
            network,
            earlier_fingerprint,
            ..ArrivalContext::default()
        },
    );
    let accepted = gateway.accept_under(arrival, circumstances).await.map_err(try_later)?;
    Ok(accepted.into_iter().next().map_or("postmaster".into(), |first| first.id))
}

/// A persona, with the address by which it was reached.
type Reached = (Arc<Persona>, Address);

/// Returns the personas among the recipients, without duplicates, and whether the postmaster is a recipient.
fn route(gateway: &Gateway, recipients: &[Address]) -> Result<(Vec<Reached>, bool), Reply> {
    let (mut personas, mut for_postmaster) = (Vec::<Reached>::new(), false);
    for recipient in recipients {
        match destination(gateway, recipient) {
            Ok(Destination::Postmaster) => for_postmaster = true,
            Ok(Destination::Persona(persona)) if personas.iter().any(|(known, _)| known.id() == persona.id()) => {}
            Ok(Destination::Persona(persona)) => personas.push((persona, recipient.clone())),
            // This recipient became invalid after RCPT. On the retry, RCPT refuses only this one, and the others get
            // their mail.
            Err(_) if recipients.len() > 1 => return Err(Reply::try_later()),
            Err(refusal) => return Err(refusal),
        }
    }
    Ok((personas, for_postmaster))
}

fn message(gateway: &Gateway, persona: &Persona, mail: &Mail, sender: &Sender, written_to: &Address) -> Message {
    let speaker = sender.speaker(written_to);
    // In forwarded mail, Reply-To names the speaker or the forwarder, so it adds no party.
    let reply_to = if sender.forwarder.is_some() { &[] } else { &mail.reply_to[..] };
    let is_party = |other: &&Mailbox| {
        !is_own(gateway, persona, &other.address) && !only_forwards(gateway, persona, &other.address)
    };
    let others = reply_to.iter().chain(&mail.to).chain(&mail.cc).filter(is_party);
    let mut parties: Vec<Contact> = others.map(|other| Contact::email(&other.address)).collect();
    parties.sort();
    parties.dedup();
    parties.retain(|party| *party != speaker.contact);
    parties.insert(0, speaker.contact.clone());

    let list =
        |mailboxes: &[Mailbox]| mailboxes.iter().map(|mailbox| mailbox.address.as_str()).collect::<Vec<_>>().join(", ");
    let headers = [
        ("Reply-To", list(reply_to)),
        ("Forwarded-By", sender.forwarder.as_ref().map(Address::to_string).unwrap_or_default()),
        ("To", list(&mail.to)),
        ("Cc", list(&mail.cc)),
        ("Delivered-To", written_to.to_string()),
        ("Plus-Tag", written_to.tag().unwrap_or_default().into()),
        ("Date", mail.date.map(|date| date.to_rfc2822()).unwrap_or_default()),
    ];
    Message {
        parties,
        external_id: mail.message_id.clone(),
        in_reply_to: mail.in_reply_to.clone().or_else(|| mail.references.last().cloned()),
        headers: headers
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.into(), value))
            .collect(),
        new_text: (mail.new_text != mail.text).then(|| capped(&mail.new_text)),
        attachments: mail.attachments.iter().map(AttachedFile::from).collect(),
        kind: mail.kind,
        ..Message::new(speaker, mail.subject.clone(), capped(&mail.text))
    }
}

fn capped(text: &str) -> String {
    text.get(..text.floor_char_boundary(MAX_TEXT_BYTES)).unwrap_or_default().into()
}

fn cites(mail: &Mail) -> Vec<String> {
    let returned = mail.bounce.iter().flat_map(|bounce| &bounce.cited_ids);
    returned.chain(&mail.in_reply_to).chain(mail.references.iter().rev()).cloned().collect()
}

fn try_later(error: impl std::fmt::Display) -> Reply {
    tracing::error!(error = format!("{error:#}"), "cannot take a mail");
    Reply::try_later()
}
