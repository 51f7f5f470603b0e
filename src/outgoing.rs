//! Renders what a persona sends, once, into a parcel for the outbox.

mod chat;

use postal::address::Address;

pub use self::chat::Post;
use crate::config::Config;
use crate::envelope::{
    AttachedFile, Contact, EMAIL, Envelope, MailRoute, Message, Route, Said, Speaker, Trust, new_id,
};
use crate::ids::{MessageId, Output};
use crate::mail::{self, Attachment, Automatic, Mailbox, Outgoing};
use crate::persona::Persona;
use crate::rating;
use crate::store::{Answer, Direction, Parcel, Purpose, Record, now};
use crate::ticket::Ticket;
use crate::work::{AgentMail, Outbound, ReplyContext};

const TICKET_SUBJECT_CHARS: usize = 150;

/// Renders the output of job `id` into a parcel and a history record for each destination.
pub(crate) fn render(persona: &Persona, id: &MessageId, thread: &str, outbound: Outbound) -> Answer {
    let Outbound { prompted_by, route, also, bcc, said, agent_mail, .. } = outbound;
    let mut answer = Answer::default();
    let copies = also.into_iter().enumerate().map(|(n, route)| (Output::ReplyCopy(n), Route::Chat(route)));
    if route.is_none() {
        answer.records.push(for_nobody(persona, id.name(Output::Reply), thread, &prompted_by, said.text.clone()));
    }
    for (output, route) in copies.chain(route.map(|route| (Output::Reply, route))) {
        let (mut parcel, record) = match (&route, &agent_mail) {
            (Route::Mail(route), Some(asked)) => {
                for_agent(persona, id.name(output), thread, route, said.clone(), asked)
            }
            _ => along(persona, id.name(output), thread, &prompted_by, &route, said.clone()),
        };
        parcel.recipients.extend(bcc.iter().filter(|_| matches!(route, Route::Mail(_))).cloned());
        answer.parcels.push(parcel);
        answer.records.push(record);
    }
    answer
}

/// Renders the reply to message `id`, and its record for the thread's history.
#[deprecated = "it only renders; `operations::replies::reply_to` also sends"]
pub fn reply(
    persona: &Persona,
    id: &str,
    thread: &str,
    answered: &Message,
    route: &Route,
    said: Said,
) -> (Parcel, Record) {
    along(persona, MessageId::from(id).name(Output::Reply), thread, &answered.into(), route, said)
}

fn along(
    persona: &Persona,
    id: String,
    thread: &str,
    answered: &ReplyContext,
    route: &Route,
    said: Said,
) -> (Parcel, Record) {
    let mail = match route {
        Route::Mail(mail) => mail,
        Route::Chat(route) => return chat::reply(persona, id, answered, route, said),
    };
    let (author, automatic) = match said.author.clone() {
        Some(author) => (Some(author), Automatic::No),
        None if answered.channel == EMAIL => (None, Automatic::Replied),
        None => (None, Automatic::Generated),
    };
    let outgoing = Outgoing { automatic, ..answer_along(persona, mail, said) };
    // The rating links are kept out of the history, or the model would learn to write them itself.
    let is_rated = persona.additions().ratings && mail.in_reply_to.is_some() && Ticket::within(&mail.subject).is_none();
    let rated = is_rated.then(|| Outgoing {
        markdown: outgoing.markdown.clone() + &rating::links(&mail.from, thread),
        ..outgoing.clone()
    });
    let sealed = seal(persona, Purpose::Reply, rated.as_ref().unwrap_or(&outgoing), mail.hops);
    let parcel = Parcel { id, thread: Some(thread.into()), ..sealed };
    // The record's parties must be exactly the audience that the reply was written for.
    let mut parties = route.recipients();
    if !parties.contains(&answered.from) {
        parties.push(answered.from.clone());
    }
    with_record(parcel, thread, outgoing, parties, author)
}

/// Renders another program's mail. Only its recipients become parties, not the author of the mail that it answers.
fn for_agent(
    persona: &Persona,
    id: String,
    thread: &str,
    route: &MailRoute,
    said: Said,
    asked: &AgentMail,
) -> (Parcel, Record) {
    let automatic = if route.in_reply_to.is_some() { Automatic::Replied } else { Automatic::Generated };
    let outgoing = Outgoing { automatic, message_id: asked.message_id.clone(), ..answer_along(persona, route, said) };
    let sealed = seal_in(persona, Purpose::Reply, &outgoing, Some(&asked.form), route.hops);
    let (parcel, parties) =
        (Parcel { id, thread: Some(thread.into()), ..sealed }, Route::Mail(route.clone()).recipients());
    let (parcel, mut record) = with_record(parcel, thread, outgoing, parties, None);
    for (name, list) in [("To", &route.to), ("Cc", &route.cc)].into_iter().filter(|(_, list)| !list.is_empty()) {
        let addresses: Vec<_> = list.iter().map(|mailbox| mailbox.address.as_str()).collect();
        record.message.headers.push((name.into(), addresses.join(", ")));
    }
    (parcel, record)
}

/// Returns a random Message-ID. It must be unguessable, because a bounce is trusted if it cites the id.
pub(crate) fn new_message_id(from: &Address) -> String {
    format!("<{:032x}@{}>", rand::random::<u128>(), from.domain())
}

/// Renders a draft for a mail client. A person will send it, so it is neither signed nor marked as automatic.
pub(crate) fn for_mail_client(persona: &Persona, route: &MailRoute, said: Said, message_id: String) -> Vec<u8> {
    mail::compose(&Outgoing { message_id, automatic: Automatic::No, ..answer_along(persona, route, said) })
}

fn answer_along(persona: &Persona, route: &MailRoute, said: Said) -> Outgoing {
    Outgoing {
        to: route.to.clone(),
        cc: route.cc.clone(),
        in_reply_to: route.in_reply_to.clone(),
        references: route.references.clone(),
        attachments: said.attachments,
        ..letter(persona, &route.from, route.subject.clone(), said.text)
    }
}

/// Builds the history record of an answer that is sent to nobody.
#[deprecated = "a reply without a route is filed by the worker"]
pub fn unsent(persona: &Persona, id: &str, thread: &str, answered: &Message, said: Said) -> Record {
    for_nobody(persona, MessageId::from(id).name(Output::Reply), thread, &answered.into(), said.text)
}

fn for_nobody(persona: &Persona, id: String, thread: &str, answered: &ReplyContext, text: String) -> Record {
    let (contact, name) = (Contact::email(persona.sender()), Some(persona.profile.name().into()));
    let speaker = Speaker { contact, name, trust: Trust::Operator, evidence: "sent to nobody".into() };
    let parties = vec![answered.from.clone()];
    let message = Message { parties, ..Message::new(speaker, answered.subject.clone(), text) };
    Record { id, thread: thread.into(), direction: Direction::Outbound, at: now(), set_aside: None, message }
}

/// Renders a mail that the run for `cause` sends besides its reply. Answers to it join `thread`, or branch from it.
pub fn message(
    persona: &Persona,
    id: String,
    thread: &str,
    cause: &Envelope,
    to: &[Address],
    subject: &str,
    said: Said,
) -> (Parcel, Record) {
    let (from, hops) = match &cause.route {
        Some(Route::Mail(route)) => (&route.from, route.hops),
        _ => (persona.sender(), 1),
    };
    let outgoing = Outgoing {
        to: to.iter().cloned().map(Mailbox::from).collect(),
        attachments: said.attachments,
        ..letter(persona, from, subject.into(), said.text)
    };
    let parcel = Parcel { id, thread: Some(thread.into()), ..seal(persona, Purpose::Message, &outgoing, hops) };
    let (parcel, mut record) =
        with_record(parcel, thread, outgoing, to.iter().map(Contact::email).collect(), said.author);
    record.message.headers.push(("To".into(), to.iter().map(Address::as_str).collect::<Vec<_>>().join(", ")));
    (parcel, record)
}

fn with_record(
    parcel: Parcel,
    thread: &str,
    outgoing: Outgoing,
    parties: Vec<Contact>,
    author: Option<Contact>,
) -> (Parcel, Record) {
    let speaker = Speaker {
        contact: parcel.sender.clone(),
        name: outgoing.from.name,
        trust: Trust::Operator,
        evidence: written_by(author),
    };
    let message = Message {
        parties,
        attachments: outgoing.attachments.iter().map(AttachedFile::from).collect(),
        external_id: Some(outgoing.message_id),
        in_reply_to: outgoing.in_reply_to,
        ..Message::new(speaker, outgoing.subject, outgoing.markdown)
    };
    let (id, thread) = (parcel.id.clone(), thread.into());
    (parcel, Record { id, thread, direction: Direction::Outbound, at: now(), set_aside: None, message })
}

fn written_by(author: Option<Contact>) -> String {
    author.map(|author| format!("written by {}", author.address())).unwrap_or_default()
}

/// Renders a notice for the owner's channel, or a question if there is a ticket. Returns `None` if there is no owner.
pub fn to_owner(
    config: &Config,
    persona: &Persona,
    ticket: Option<&Ticket>,
    subject: &str,
    text: String,
    attachments: Vec<Attachment>,
) -> Option<Parcel> {
    Some(match (&config.owner, ticket) {
        (Some(owner), Some(ticket)) => with_ticket(persona, owner, ticket, subject, text, attachments),
        (Some(owner), None) => notice(persona, owner, subject, text, attachments),
        (None, _) => {
            let post = Post::to(persona, config.owner_contact.as_ref()?, subject, &text);
            Post { attachments, footer: ticket.map(Ticket::to_string), ..post }.seal(persona, Purpose::Notice)
        }
    })
}

pub fn notice(persona: &Persona, owner: &Address, subject: &str, text: String, attachments: Vec<Attachment>) -> Parcel {
    let outgoing = Outgoing {
        to: vec![Mailbox { name: None, address: owner.clone() }],
        attachments,
        ..letter(persona, persona.sender(), format!("[protege] {subject}"), text)
    };
    // The maximum hop count keeps an agent at the owner's address from answering.
    seal(persona, Purpose::Notice, &outgoing, u8::MAX)
}

/// Renders a mail that carries a ticket, so that the gateway can act on the answer.
pub fn with_ticket(
    persona: &Persona,
    to: &Address,
    ticket: &Ticket,
    subject: &str,
    text: String,
    attachments: Vec<Attachment>,
) -> Parcel {
    with_ticket_to_all(persona, std::slice::from_ref(to), ticket, subject, text, attachments)
}

pub(crate) fn with_ticket_to_all(
    persona: &Persona,
    to: &[Address],
    ticket: &Ticket,
    subject: &str,
    text: String,
    attachments: Vec<Attachment>,
) -> Parcel {
    let subject: String = subject.chars().take(TICKET_SUBJECT_CHARS).collect();
    let outgoing = Outgoing {
        to: to.iter().cloned().map(Into::into).collect(),
        message_id: format!("<{ticket}@{}>", persona.sender().domain()),
        attachments,
        ..letter(persona, persona.sender(), format!("[protege] {subject} [{ticket}]"), text)
    };
    seal(persona, Purpose::Message, &outgoing, u8::MAX)
}

/// Works like [`to_owner`], for any person. Returns `None` if `to` is neither a mail address nor a chat.
pub(crate) fn to_person(
    persona: &Persona,
    to: &Contact,
    ticket: Option<&Ticket>,
    subject: &str,
    text: String,
) -> Option<Parcel> {
    if to.is_chat() {
        let post = Post { footer: ticket.map(Ticket::to_string), ..Post::to(persona, to, subject, &text) };
        return Some(post.seal(persona, Purpose::Notice));
    }
    let to = to.address().parse().ok().filter(|_| to.channel() == EMAIL)?;
    Some(match ticket {
        Some(ticket) => with_ticket(persona, &to, ticket, subject, text, Vec::new()),
        None => notice(persona, &to, subject, text, Vec::new()),
    })
}

/// Renders a message outside any conversation. Returns `None` if the persona cannot write first on that channel.
pub fn direct(persona: &Persona, to: &Contact, subject: &str, text: &str) -> Option<Parcel> {
    if to.is_chat() {
        return persona
            .channel_of_kind(to.channel())
            .map(|_| Post::to(persona, to, subject, text).seal(persona, Purpose::Message));
    }
    let address: Address = to.address().parse().ok().filter(|_| to.channel() == EMAIL)?;
    let outgoing =
        Outgoing { to: vec![address.into()], ..letter(persona, persona.sender(), subject.into(), text.into()) };
    Some(seal(persona, Purpose::Message, &outgoing, u8::MAX))
}

/// Returns `text` as a Markdown code block, so that nothing in it is rendered as markup.
pub fn verbatim(text: &str) -> String {
    text.replace('\r', "").lines().map(|line| format!("    {line}\n")).collect()
}

fn letter(persona: &Persona, from: &Address, subject: String, markdown: String) -> Outgoing {
    Outgoing {
        from: Mailbox { name: Some(persona.profile.name().into()), address: from.clone() },
        to: Vec::new(),
        cc: Vec::new(),
        subject,
        message_id: new_message_id(from),
        in_reply_to: None,
        references: Vec::new(),
        markdown,
        automatic: Automatic::Generated,
        attachments: Vec::new(),
    }
}

fn seal(persona: &Persona, purpose: Purpose, outgoing: &Outgoing, hops: u8) -> Parcel {
    seal_in(persona, purpose, outgoing, None, hops)
}

fn seal_in(persona: &Persona, purpose: Purpose, outgoing: &Outgoing, form: Option<&mail::Form>, hops: u8) -> Parcel {
    let mut body = mail::compose_in(outgoing, form);
    match persona.passport() {
        Ok(passport) => body = postal::agent::sign(&body, passport, hops),
        Err(error) => tracing::error!(error = format!("{error:#}"), "sending without a passport signature"),
    }
    let contact = |mailbox: &Mailbox| Contact::new(EMAIL, mailbox.address.as_str());
    Parcel {
        id: new_id(),
        persona: persona.id().into(),
        purpose,
        external_id: outgoing.message_id.clone(),
        thread: None,
        sender: contact(&outgoing.from),
        recipients: outgoing.to.iter().chain(&outgoing.cc).map(contact).collect(),
        body,
    }
}
