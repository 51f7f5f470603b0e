//! Writing in a persona's name, and taking its place.

use anyhow::{Context, Result, ensure};
use postal::address::Address;

use super::threads::Listed;
use crate::contact::{Contact, EMAIL, LOCAL};
use crate::envelope::{
    Arrival, ChatRoute, Envelope, Handling, MailRoute, Message, Route, Said, Speaker, Trust, new_id,
};
use crate::gateway::Gateway;
use crate::mail::{self, Kind};
use crate::persona::Persona;
use crate::store::identities::operator_contact;
use crate::store::{Direction, Record};

/// Who writes in the persona's name.
pub enum Author {
    Person(Contact),
    /// Its mail is marked as automatic, and is held where the persona's own would be.
    Agent,
}

impl Author {
    fn says(self, text: &str) -> Result<Handling> {
        ensure!(!text.trim().is_empty(), "there is no text to send");
        let said = Said::from(text.trim().to_owned());
        Ok(match self {
            Self::Person(author) => Handling::Say(Said { author: Some(author), ..said }),
            Self::Agent => Handling::Propose(said),
        })
    }
}

/// The message that a reply in this thread answers, as it was addressed.
pub async fn last_word(
    gateway: &Gateway,
    Listed { persona, thread, .. }: &Listed,
) -> Result<Option<(String, Envelope)>> {
    let Some(persona) = gateway.personas.get(persona) else { return Ok(None) };
    let is_heard = |record: &Record| match record.direction {
        Direction::Inbound => record.message.kind == Kind::Person || record.set_aside.is_none(),
        direction => direction == Direction::Synthetic && record.message.channel == LOCAL,
    };
    match gateway.histories.of(persona.id()).await?.last(&thread.id, is_heard).await? {
        Some(record) => Ok(Some((record.id.clone(), envelope_of(gateway, &persona, record).await?))),
        None => Ok(None),
    }
}

/// Without a recorded route, a reply goes to its writer alone, or to their group.
pub async fn envelope_of(
    gateway: &Gateway,
    persona: &Persona,
    Record { id, thread, message, .. }: Record,
) -> Result<Envelope> {
    let recorded = gateway.hub.route_of(&id).await?;
    let route = recorded.or_else(|| {
        let to = message.parties.iter().find(|party| party.is_group()).unwrap_or(&message.speaker.contact);
        Some(match route_to(persona, std::slice::from_ref(to), &mail::reply_subject(&message.subject))? {
            Route::Mail(route) => Route::Mail(MailRoute { in_reply_to: message.external_id.clone(), ..route }),
            Route::Chat(route) => Route::Chat(ChatRoute { thread, ..route }),
        })
    });
    Ok(Envelope::new(persona.id(), message, route))
}

/// A new mail to all of `to`, or a message to the first if that is on another channel.
pub fn route_to(persona: &Persona, to: &[Contact], subject: &str) -> Option<Route> {
    match to.first()? {
        first if first.channel() == EMAIL => MailRoute::first(persona.sender(), to, subject).map(Route::Mail),
        first => Some(Route::Chat(ChatRoute::new(persona.id(), first.clone(), None))),
    }
}

/// Answers the thread's last message, once for each `key`. Returns the id of the job.
pub async fn reply(
    gateway: &Gateway,
    listed: &Listed,
    text: &str,
    author: Author,
    key: Option<&str>,
) -> Result<String> {
    let (_, envelope) = last_word(gateway, listed).await?.context("nobody in this thread can be answered")?;
    answer(gateway, &listed.thread.id, envelope, text, author, key).await
}

/// Answers that message, whoever has written in its thread since.
pub async fn reply_to(
    gateway: &Gateway,
    persona: &str,
    message: &str,
    text: &str,
    author: Author,
    key: Option<&str>,
) -> Result<String> {
    let record = super::threads::message(gateway, persona, message).await?;
    let (thread, persona) = (record.thread.clone(), gateway.personas.select(persona)?);
    answer(gateway, &thread, envelope_of(gateway, &persona, record).await?, text, author, key).await
}

async fn answer(
    gateway: &Gateway,
    thread: &str,
    envelope: Envelope,
    text: &str,
    author: Author,
    key: Option<&str>,
) -> Result<String> {
    ensure!(envelope.route.is_some(), "nobody in this thread can be answered");
    let cause = format!("reply {thread} {}", key.map_or_else(new_id, Into::into));
    queue(gateway, Envelope { handling: author.says(text)?, ..envelope }, Some(thread.into()), cause).await
}

/// Begins a thread. Returns the id of the job, which is also the thread's.
pub async fn write(
    gateway: &Gateway,
    persona: &Persona,
    to: &[Address],
    subject: &str,
    text: &str,
    author: Author,
) -> Result<String> {
    let (to, limit): (Vec<_>, _) =
        (to.iter().map(Contact::email).collect(), gateway.config.limits.reply_recipients.get());
    ensure!((1..=limit).contains(&to.len()), "a mail goes to between 1 and {limit} addresses");
    ensure!(!subject.trim().is_empty(), "a new mail needs a subject");
    let bounced = gateway.hub.suppressed(to.clone()).await?;
    ensure!(bounced.is_empty(), "earlier mail to {} has bounced for good", bounced[0].address());
    let envelope = Envelope::new(
        persona.id(),
        Message::new(operator(), subject.into(), String::new()),
        route_to(persona, &to, subject),
    );
    queue(gateway, Envelope { handling: author.says(text)?, ..envelope }, None, new_id()).await
}

/// Whoever has the workspace's files.
pub fn operator() -> Speaker {
    Speaker { contact: operator_contact(), name: None, trust: Trust::Operator, evidence: String::new() }
}

async fn queue(gateway: &Gateway, envelope: Envelope, thread: Option<String>, cause: String) -> Result<String> {
    let arrival = Arrival { envelopes: vec![envelope], thread, fingerprint: cause.into(), ..Arrival::default() };
    let accepted = gateway.accept(arrival).await?.pop().context("nothing was accepted")?;
    gateway.workspace.wake_gateway()?;
    Ok(accepted.id)
}

/// The persona stays silent in the thread until it is resumed.
pub async fn take_over(gateway: &Gateway, listed: &Listed) -> Result<()> {
    let (message, _) = last_word(gateway, listed).await?.context("nobody has written in this thread")?;
    Ok(gateway.hub.take_over(&message, operator_contact()).await?)
}

pub async fn resume(gateway: &Gateway, Listed { thread, .. }: &Listed) -> Result<()> {
    ensure!(gateway.hub.resume_thread(&thread.id).await?, "{} has not been handed off", thread.id);
    Ok(())
}
