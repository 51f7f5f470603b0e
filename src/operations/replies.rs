//! Writing in a persona's name, and taking its place.

use anyhow::{Context, Result, bail, ensure};
use postal::address::Address;

use super::not_found;
use super::threads::{self, Listed};
use crate::channels::email;
use crate::contact::{Contact, EMAIL, LOCAL};
use crate::envelope::{ChatRoute, Envelope, MailRoute, Message, Route, Said, Speaker, Trust, new_id};
use crate::gateway::Gateway;
use crate::ids::{MessageId, ThreadId};
use crate::mail::Kind;
use crate::persona::Persona;
use crate::store::identities::operator_contact;
use crate::store::{Direction, Insisted, Record};
use crate::work::Outbound;

/// Who writes in the persona's name.
pub enum Author {
    Person(Contact),
    /// Its mail is marked as automatic, and is held where the persona's own would be.
    Agent,
}

/// A reply, or a new mail, that is on its way.
pub(crate) struct Sent {
    /// The id of its job.
    pub id: MessageId,
    pub to: Vec<Contact>,
}

impl Author {
    fn says(self, text: &str, answered: Option<MessageId>, envelope: Envelope) -> Result<Outbound> {
        ensure!(!text.trim().is_empty(), "there is no text to send");
        let said = Said::from(text.trim().to_owned());
        Ok(match self {
            Self::Person(author) => Outbound::answering(answered, &envelope, Said { author: Some(author), ..said }),
            Self::Agent => {
                let outbound = Outbound::answering(answered, &envelope, said);
                Outbound { review: Some(envelope.into()), ..outbound }
            }
        })
    }
}

/// The message that a reply in this thread answers unless another is named, as it was addressed. That is the latest
/// one that was neither held nor set aside. A thread without one is answered at the latest that a person may have written.
pub async fn last_word(
    gateway: &Gateway,
    Listed { persona, thread, .. }: &Listed,
) -> Result<Option<(String, Envelope)>> {
    let Some(persona) = gateway.personas.get(persona) else { return Ok(None) };
    gateway.hub.file_accepted(&gateway.histories, Some(&thread.id)).await?;
    let history = gateway.histories.of(persona.id()).await?;
    let mut record = history.last(&thread.id, |record| is_heard(record) && record.set_aside.is_none()).await?;
    if record.is_none() {
        record = history.last(&thread.id, can_be_answered).await?;
    }
    match record {
        Some(record) => Ok(Some((record.id.clone(), envelope_of(gateway, &persona, record).await?))),
        None => Ok(None),
    }
}

fn is_heard(Record { direction, message, .. }: &Record) -> bool {
    *direction == Direction::Inbound || *direction == Direction::Synthetic && message.channel == LOCAL
}

/// Anything that came in, unless a mail server wrote it. People's mail is sometimes taken for an auto-reply or for bulk.
fn can_be_answered(record: &Record) -> bool {
    is_heard(record) && !matches!(record.message.kind, Kind::Bounce | Kind::Report)
}

/// Without a recorded route, a reply goes to its writer alone, or to their group.
pub async fn envelope_of(
    gateway: &Gateway,
    persona: &Persona,
    Record { id, thread, message, .. }: Record,
) -> Result<Envelope> {
    let recorded = gateway.hub.route_of(&id).await?;
    let route = recorded.or_else(|| {
        if message.channel == EMAIL {
            return email::route_by_hand(gateway, persona, &message).map(Route::Mail);
        }
        let to = message.parties.iter().find(|party| party.is_group()).unwrap_or(&message.speaker.contact);
        Some(Route::Chat(ChatRoute { thread, ..ChatRoute::new(persona.id(), to.clone(), None) }))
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

/// Answers the message that [`last_word`] gives, once for each `key`. Returns the id of the job.
pub async fn reply(
    gateway: &Gateway,
    listed: &Listed,
    text: &str,
    author: Author,
    key: Option<&str>,
) -> Result<String> {
    Ok(reply_in(gateway, listed, None, text, author, key).await?.id.to_string())
}

/// As [`reply`], or to the thread's `message` if one is named.
pub(crate) async fn reply_in(
    gateway: &Gateway,
    listed: &Listed,
    message: Option<&str>,
    text: &str,
    author: Author,
    key: Option<&str>,
) -> Result<Sent> {
    let (answered, envelope) = match message {
        Some(id) => addressed(gateway, &listed.persona, threads::message_in(gateway, listed, id).await?).await?,
        None => last_word(gateway, listed).await?.context("nobody in this thread can be answered")?,
    };
    answer(gateway, &listed.thread.id, (answered, envelope), text, author, key).await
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
    Ok(reply_to_message(gateway, persona, message, text, author, key).await?.id.to_string())
}

/// As [`reply_to`], with the recipients.
pub(crate) async fn reply_to_message(
    gateway: &Gateway,
    persona: &str,
    message: &str,
    text: &str,
    author: Author,
    key: Option<&str>,
) -> Result<Sent> {
    let record = threads::message(gateway, persona, message).await?;
    let thread = record.thread.clone();
    answer(gateway, &thread, addressed(gateway, persona, record).await?, text, author, key).await
}

/// The message's id, and its envelope with a route for the reply.
pub(crate) async fn addressed(gateway: &Gateway, persona: &str, record: Record) -> Result<(String, Envelope)> {
    ensure!(record.direction != Direction::Outbound, "{} was sent from here; name a message that came in", record.id);
    let (id, persona) = (record.id.clone(), gateway.personas.select(persona)?);
    let envelope = envelope_of(gateway, &persona, record).await?;
    ensure!(envelope.route.is_some(), "{id} names nobody to answer");
    Ok((id, envelope))
}

async fn answer(
    gateway: &Gateway,
    thread: &str,
    (answered, envelope): (String, Envelope),
    text: &str,
    author: Author,
    key: Option<&str>,
) -> Result<Sent> {
    ensure!(envelope.route.is_some(), "nobody in this thread can be answered");
    let cause = format!("reply {thread} {}", key.map_or_else(new_id, Into::into));
    queue(gateway, author.says(text, Some(answered.as_str().into()), envelope)?, Some(thread.into()), cause).await
}

/// Has the persona answer a message that was held or set aside: the named one, or else the thread's latest such.
/// Returns that message's id, and whom the reply will go to.
pub(crate) async fn answer_anyway(gateway: &Gateway, listed: &Listed, message: Option<&str>) -> Result<Sent> {
    let record = match message {
        Some(id) => threads::message_in(gateway, listed, id).await?,
        None => {
            let history = gateway.histories.of(&listed.persona).await?;
            let unanswered =
                history.last(&listed.thread.id, |record| can_be_answered(record) && record.set_aside.is_some()).await?;
            unanswered.context("no message in this thread was held or set aside")?
        }
    };
    let has_reply = gateway.histories.of(&listed.persona).await?.reply_to(&record.id).await?.is_some();
    ensure!(!has_reply, "{} has been answered already", record.id);
    let (id, envelope) = addressed(gateway, &listed.persona, record).await?;
    let (id, to) = (MessageId::from(&*id), envelope.reply_recipients());
    match gateway.hub.insist_on_run(id.clone(), envelope).await? {
        Insisted::Queued | Insisted::UnderWay => gateway.workspace.wake_gateway().map(|()| Sent { id, to }),
        Insisted::HadItsRun => bail!("{id} has had its run; you can still answer it yourself"),
        Insisted::Gone => Err(not_found("message any more").into()),
    }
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
    Ok(queue(gateway, author.says(text, None, envelope)?, None, new_id()).await?.id.to_string())
}

/// Whoever has the workspace's files.
pub fn operator() -> Speaker {
    Speaker { contact: operator_contact(), name: None, trust: Trust::Operator, evidence: String::new() }
}

async fn queue(gateway: &Gateway, outbound: Outbound, thread: Option<ThreadId>, cause: String) -> Result<Sent> {
    let to = outbound.recipients();
    let id = gateway.hub.send(outbound, thread, cause).await?;
    gateway.workspace.wake_gateway().map(|()| Sent { id, to })
}

/// The persona stays silent in the thread until it is resumed.
pub async fn take_over(gateway: &Gateway, listed: &Listed) -> Result<()> {
    let (message, _) = last_word(gateway, listed).await?.context("nobody has written in this thread")?;
    gateway.hub.take_over(&message, operator_contact()).await?;
    gateway.workspace.wake_gateway()
}

pub async fn resume(gateway: &Gateway, Listed { thread, .. }: &Listed) -> Result<()> {
    ensure!(gateway.hub.resume_thread(&thread.id).await?, "{} has not been handed off", thread.id);
    Ok(())
}
