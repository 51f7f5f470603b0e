//! Sending mail in a persona's name, and taking over its threads.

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
use crate::store::{Direction, ForceRunResult, Record};
use crate::work::Outbound;

/// Who writes in the persona's name.
pub enum Author {
    Person(Contact),
    /// Another program. Its mail is marked as automatic, and needs approval whenever the persona's own mail would.
    Agent,
}

/// A reply or a new mail that has been queued.
pub(crate) struct Sent {
    /// The id of the job that sends the mail.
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

/// Returns the id and envelope of the message that a reply answers by default: the latest received message that was
/// neither held nor set aside. Falls back to the latest that a person may have written.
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

/// Accepts any received message except a bounce or report. Auto-replies and bulk mail count, because people's mail is
/// sometimes misclassified as those.
fn can_be_answered(record: &Record) -> bool {
    is_heard(record) && !matches!(record.message.kind, Kind::Bounce | Kind::Report)
}

/// Rebuilds a record's envelope. If no route was recorded, a reply goes only to the sender, or to their chat group.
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

/// Returns the route of a new mail to all of `to`. If the first contact is on a chat channel, routes to that contact
/// only.
pub fn route_to(persona: &Persona, to: &[Contact], subject: &str) -> Option<Route> {
    match to.first()? {
        first if first.channel() == EMAIL => MailRoute::first(persona.sender(), to, subject).map(Route::Mail),
        first => Some(Route::Chat(ChatRoute::new(persona.id(), first.clone(), None))),
    }
}

/// Replies to the message that [`last_word`] picks, and returns the job's id. `key` is an idempotency key.
pub async fn reply(
    gateway: &Gateway,
    listed: &Listed,
    text: &str,
    author: Author,
    key: Option<&str>,
) -> Result<String> {
    Ok(reply_in(gateway, listed, None, text, author, key).await?.id.to_string())
}

/// Works like [`reply`], but answers `message` if one is given.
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

/// Replies to one specific message, even if others have written in its thread since. Returns the job's id.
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

/// Works like [`reply_to`], and also returns the recipients.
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

/// Returns a received message's id and its envelope. Fails if there is no route for a reply.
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

/// Has the persona answer a message that was held or set aside: `message`, or else the latest such one in the thread.
/// Returns that message's id and the reply's recipients.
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
        ForceRunResult::Queued | ForceRunResult::UnderWay => gateway.workspace.wake_gateway().map(|()| Sent { id, to }),
        ForceRunResult::HadItsRun => bail!("{id} has had its run; you can still answer it yourself"),
        ForceRunResult::Gone => Err(not_found("message any more").into()),
    }
}

/// Sends a mail that starts a thread. Returns the job's id, which is also the thread's id.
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

/// Returns the speaker for the operator, who is anyone with access to the workspace's files.
pub fn operator() -> Speaker {
    Speaker { contact: operator_contact(), name: None, trust: Trust::Operator, evidence: String::new() }
}

async fn queue(gateway: &Gateway, outbound: Outbound, thread: Option<ThreadId>, cause: String) -> Result<Sent> {
    let to = outbound.recipients();
    let id = gateway.hub.send(outbound, thread, cause).await?;
    gateway.workspace.wake_gateway().map(|()| Sent { id, to })
}

/// Hands the thread to the operator. The persona stays silent there until the thread is resumed.
pub async fn take_over(gateway: &Gateway, listed: &Listed) -> Result<()> {
    let (message, _) = last_word(gateway, listed).await?.context("nobody has written in this thread")?;
    gateway.hub.take_over(&message, operator_contact()).await?;
    gateway.workspace.wake_gateway()
}

pub async fn resume(gateway: &Gateway, Listed { thread, .. }: &Listed) -> Result<()> {
    ensure!(gateway.hub.resume_thread(&thread.id).await?, "{} has not been handed off", thread.id);
    Ok(())
}
