//! Sealing letters for the spool, and turning them into streams.

use std::sync::Arc;

use chrono::Utc;
use postal::address::Address;
use postal::db::after;
use postal::frame::Version;
use postal::frame::letter::{Content, Letter};
use postal::frame::stream::{LetterStart, PlainStart, Signals, Stream};
use postal::key::{Passport, PublicKey};
use postal::proof::Proof;
use postal::retry::Failure;

use crate::shared::{Relay, off_thread};
use crate::store::{NewLetter, Result, ReturnPath, Spooled, Visitor};

/// Larger mail is sealed on a blocking thread, so that it does not stall the threads that serve connections.
const SEAL_INLINE_BYTES: usize = 32 << 10;

pub struct Mail {
    /// The mail's id in the trail.
    pub id: String,
    pub mail_from: Option<Address>,
    pub proof: Proof,
    pub raw: Vec<u8>,
}

pub async fn spool(
    relay: &Arc<Relay>,
    mail: &Arc<Mail>,
    key: PublicKey,
    version: Version,
    to: Vec<Address>,
) -> Result<()> {
    // A version 1 stream has one recipient.
    for recipients in to.chunks(if version == Version::One { 1 } else { usize::MAX }) {
        let Mail { mail_from, proof, .. } = &**mail;
        // Bounce only to a verified sender, and record only an author whose proof covers this recipient. Anyone could
        // forge a victim's address, or replay a mail that the victim signed for someone else.
        let sender = mail_from.clone().filter(|_| proof.envelope_sender_verified);
        let correspondent = proof.author.clone().filter(|_| recipients.iter().any(|to| proof.carries_role(to)));
        let bounce =
            sender.zip(recipients.first().cloned()).map(|(sender, recipient)| ReturnPath { sender, recipient });
        let content =
            Content::Mail { mail_from: mail_from.clone(), recipients: recipients.into(), proof: proof.clone() };
        let letter = seal(relay, key, version, content, mail.raw.clone()).await?;
        if let Some((address, from)) = correspondent.as_ref().and_then(|form| visitor(form, &mail.raw)) {
            relay.store.introduce(Visitor { key, address, from, limits: relay.config.limits }).await?;
        }
        relay.admin.engine.spool(NewLetter { bounce, correspondent, ..letter }, mail.id.clone()).await?;
        relay.announce(key);
    }
    Ok(())
}

/// Returns the Reply-To address, where a contact form names its visitor, and the network that the mail came from.
fn visitor(form: &Address, raw: &[u8]) -> Option<(Address, String)> {
    let named = postal::proof::mailboxes(postal::wire::values(raw, "Reply-To").next()?).pop()?.parse().ok()?;
    Some((named, crate::names::network(postal::spam::peer(raw)?))).filter(|(named, _)| named != form)
}

pub async fn seal(
    relay: &Arc<Relay>,
    key: PublicKey,
    version: Version,
    content: Content,
    raw: Vec<u8>,
) -> Result<NewLetter> {
    let (letter, for_version_1) = (Letter { key, received_at: Utc::now(), content, raw }, version == Version::One);
    let (expires_at, relay) = (after(relay.config.spool.expiry), relay.clone());
    let to = if for_version_1 { relay.passport.public_key() } else { key };
    let (is_small, seal) = (letter.raw.len() <= SEAL_INLINE_BYTES, move || letter.seal(&relay.passport, to));
    let sealed = if is_small { seal() } else { off_thread(seal).await? };
    let sealed = sealed.ok_or_else(|| Failure::permanent("nothing can be sealed to this key"))?;
    Ok(NewLetter { key, sealed, for_version_1, bounce: None, correspondent: None, expires_at })
}

/// Turns a spooled letter into a stream. Returns `None` if the letter cannot be sent in that protocol version.
pub async fn stream(relay: &Arc<Relay>, letter: Spooled, version: Version) -> Result<Option<Stream>> {
    let Spooled { label, for_version_1, sealed } = letter;
    let (id, relay) = (label.id.to_string(), relay.clone());
    match for_version_1 {
        true => off_thread(move || reopened(&relay.passport, id, &sealed, version)).await,
        false => Ok((version == Version::Two).then(|| Stream::new(id, &LetterStart { key: label.key }, sealed))),
    }
}

fn reopened(relay: &Passport, id: String, sealed: &[u8], version: Version) -> Option<Stream> {
    let letter = Letter::open_kept(sealed, relay, relay.public_key()).ok()?;
    if version == Version::Two {
        return Some(Stream::new(id, &LetterStart { key: letter.key }, letter.seal(relay, letter.key)?));
    }
    let Content::Mail { mail_from, recipients, proof } = letter.content else { return None };
    let mail_from = mail_from.map(String::from).unwrap_or_default();
    // A version 1 gateway knows only its key address, so aliases are replaced with that address.
    let rcpt_to = format!("{}@{}", letter.key, recipients.first()?.domain());
    let mut start = PlainStart { mail_from, rcpt_to, auth_attestation: None };
    start.attest(&id, signals(&proof), relay);
    Some(Stream::new(id, &start, letter.raw))
}

fn signals(proof: &Proof) -> Signals {
    let signal = |method: &str| {
        let word = ["pass", "fail"].into_iter().find(|word| proof.summary.contains(&format!("{method}={word}")));
        word.unwrap_or("unknown").to_string()
    };
    Signals {
        spf: signal("spf"),
        dkim: signal("dkim"),
        dmarc: if proof.proven { "pass".into() } else { signal("dmarc") },
    }
}
