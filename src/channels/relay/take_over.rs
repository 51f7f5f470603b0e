//! A restored gateway's first start: it locks the lost one out of the relay and fetches the mail the replica lacks.
//!
//! This happens before any job runs, so that mail which the lost gateway has answered is not answered again.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use data_encoding::BASE64;
use postal::frame::account::{Cursor, Question};
use postal::frame::control::{Outcome, Status};
use postal::frame::letter::{Content, Letter};
use postal::key::PublicKey;
use serde::Deserialize;

use super::account::{self, Superseded};
use super::{claims, copies, inbound, outbound};
use crate::config::RelayUrl;
use crate::envelope::{AttachedFile, Contact, EMAIL, Message, Speaker, Trust};
use crate::gateway::{Gateway, Notice};
use crate::ids::{MessageId, Output};
use crate::mail;
use crate::persona::Persona;
use crate::store::{Direction, Parcel, Purpose, Record, Relation};

/// Copies from this long before the store's last message are fetched too, since the two clocks may differ.
const MARGIN: i64 = 10 * 60_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    parts: Vec<Part>,
    next: Option<Cursor>,
    complete_since: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    id: String,
    key: PublicKey,
    sealed: String,
    is_last: bool,
}

#[derive(Default)]
struct Recovered {
    replies: usize,
    /// The ids of personas that the relay has copies for, but that this gateway does not have.
    missing: BTreeSet<String>,
    may_have_gap: bool,
}

/// Fails if a standby has taken over from this gateway, or if this one is a standby that cannot take over yet.
pub(crate) async fn before_start(gateway: &Gateway) -> Result<()> {
    let file = gateway.workspace.take_over_file();
    if let Ok(new_token) = std::fs::read_to_string(&file) {
        if gateway.config.relay.url.is_some() {
            let advice = "a restored gateway needs its relay to start, to learn which mail has been answered";
            take_over(gateway, new_token).await.context(advice)?;
        }
        return Ok(std::fs::remove_file(file)?);
    }
    // An ordinary start continues if the relay is unreachable. The request is repeated at login.
    if gateway.additions().standby.relay_keeps() > 0
        && let Ok((url, Some(relay))) = account::reach(gateway).await
        && let Err(error) = copies::request(gateway, url, relay).await
        && error.is::<Superseded>()
    {
        return Err(error);
    }
    Ok(())
}

async fn take_over(gateway: &Gateway, new_token: String) -> Result<()> {
    let (url, Some(relay)) = account::reach(gateway).await? else { return Ok(()) };
    let question = Question::TakeOver { token: claims::token(gateway, relay).await?, new_token: new_token.clone() };
    match account::post(gateway, url, relay, &question).await {
        Err(error) if account::is_unknown_question(&error) => return Ok(()),
        answer => answer?,
    };
    claims::set_token(gateway, relay, new_token.clone()).await?;
    let recovered = fetch_copies(gateway, url, relay, new_token).await?;
    tracing::info!(recovered.replies, missing = ?recovered.missing, recovered.may_have_gap, "took over at the relay");
    Ok(gateway.notify(recovered.notice()).await?)
}

async fn fetch_copies(gateway: &Gateway, url: &RelayUrl, relay: PublicKey, token: String) -> Result<Recovered> {
    let (last_known, mut from) = (gateway.hub.last_received_at().await?, Cursor::default());
    from.at = last_known.map_or(0, |at| at - MARGIN);
    let (mut recovered, mut next, mut sealed) = (Recovered::default(), Some(from), (String::new(), String::new()));
    while let Some(from) = next {
        let question = Question::Copies { token: token.clone(), from };
        let page: Page = serde_json::from_value(account::post(gateway, url, relay, &question).await?)?;
        recovered.may_have_gap = last_known.is_some_and(|at| at < page.complete_since);
        for part in page.parts {
            if sealed.0 != part.id {
                sealed = (part.id.clone(), String::new());
            }
            sealed.1 += &part.sealed;
            // Skip copies that this store has already processed, even if the mail has been erased since.
            if part.is_last && !gateway.hub.knows_relay_copy(&part.id).await? {
                recovered.take(gateway, relay, &part, &BASE64.decode(sealed.1.as_bytes())?).await?;
            }
        }
        next = page.next;
    }
    Ok(recovered)
}

impl Recovered {
    async fn take(&mut self, gateway: &Gateway, relay: PublicKey, part: &Part, sealed: &[u8]) -> Result<()> {
        let persona = gateway.personas.get(&part.key.persona_id());
        let open = |persona: &Persona| Letter::open(sealed, persona.passport().ok()?, relay).ok();
        let (Some(letter), Some(persona)) = (persona.as_deref().and_then(open), persona) else {
            self.missing.insert(part.key.persona_id());
            return Ok(());
        };
        let concerns = match &letter.content {
            Content::Report { submission, results } if !letter.raw.is_empty() => {
                let parcel = outbound::parcel_of(submission);
                self.replies += usize::from(adopt(gateway, &persona, parcel, results, &letter).await?);
                Some(parcel.into())
            }
            _ => match inbound::deliver(gateway, &persona, letter).await {
                Err(failure) if failure.is_permanent() => None,
                delivered => Some(delivered?),
            },
        };
        Ok(copies::note(gateway, part.id.clone(), concerns).await?)
    }

    fn notice(&self) -> Notice {
        let mut text = format!(
            "This gateway has taken over, and the other one is refused at the relay from now on. It has fetched the \
             mail that the relay had kept.\n\nReplies that had been sent since, and are now in their threads: {}. \
             Whatever else those runs recorded, such as a hand-off or a follow-up, is lost. So are erasures and \
             decisions about drafts that were made after the copy that it was restored from.",
            self.replies
        );
        for persona in &self.missing {
            text += &format!(
                "\n\nThe relay has handled mail for the persona {persona}, which this gateway does not have. Unless it \
                 was deleted or moved, its mail waits there until you import it."
            );
        }
        if self.may_have_gap {
            text += "\n\nThe relay's copies do not reach back to the last message stored here, so some mail may be missing.";
        }
        let subject = "This gateway has taken over".into();
        Notice { topic: "take-over".into(), quiet: Duration::ZERO, persona: None, subject, text }
    }
}

/// Stores a reply that the lost gateway has sent. Returns false if the mail is not a reply, or is already known.
async fn adopt(gateway: &Gateway, persona: &Persona, id: &str, results: &[Outcome], letter: &Letter) -> Result<bool> {
    let is_reply = MessageId::that_named(id).is_some_and(|job| job.name(Output::Reply) == id);
    let Some(mail) = mail::read(&letter.raw).ok().filter(|_| is_reply) else { return Ok(false) };
    let (Some(from), Some(external_id), Some(in_reply_to)) = (mail.from, mail.message_id, mail.in_reply_to) else {
        return Ok(false);
    };
    let recipients = results.iter().filter(|outcome| outcome.status != Status::Failed);
    let parcel = Parcel {
        id: id.into(),
        persona: persona.id().into(),
        purpose: Purpose::Reply,
        external_id,
        thread: None,
        sender: Contact::new(EMAIL, from.address.as_str()),
        recipients: recipients.map(|outcome| Contact::new(EMAIL, outcome.recipient.as_str())).collect(),
        body: letter.raw.clone(),
    };
    let Some(answered) = gateway.hub.place_sent_reply(&parcel, &in_reply_to).await? else { return Ok(false) };
    let evidence = "recovered from the relay".into();
    let speaker = Speaker { contact: parcel.sender.clone(), name: from.name, trust: Trust::Operator, evidence };
    let text = mail.text.clone();
    let message = Message {
        parties: mail.to.iter().chain(&mail.cc).map(|reader| Contact::email(&reader.address)).collect(),
        attachments: mail.attachments.iter().map(AttachedFile::from).collect(),
        external_id: Some(parcel.external_id.clone()),
        in_reply_to: Some(in_reply_to.clone()),
        ..Message::new(speaker, mail.subject, mail.text)
    };
    let (thread, at) = (answered.thread.clone(), letter.received_at.timestamp_millis());
    let record = Record { id: id.into(), thread, direction: Direction::Outbound, at, set_aside: None, message };
    let relation = Relation { job: answered.waiting.clone(), answers: answered.waiting.clone() };
    // Write the history first, because after a crash the outbox entry is what marks this reply as recovered.
    gateway.hub.file_accepted(&gateway.histories, Some(&answered.thread)).await?;
    gateway.histories.of(persona.id()).await?.file_related(vec![(record, relation)]).await?;
    gateway.hub.adopt_sent_reply(parcel, in_reply_to, text, answered).await?;
    Ok(true)
}
