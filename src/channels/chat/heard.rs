//! Turns a chat message into an envelope.

use std::time::Duration;

use postal::retry::Failure;

use super::Service;
use crate::channels::connector::{Connector, Trouble};
use crate::channels::direct;
use crate::envelope::{
    Arrival, AttachedFile, ChatRoute, Contact, Cursor, Envelope, Handling, Message, Route, Speaker, Trust,
};
use crate::gateway::Gateway;
use crate::mail::{Attachment, Kind};
use crate::store::{self, identities::Known};
use crate::ticket::Ticket;

/// The typing indicator lasts five seconds on Telegram and ten on Discord, so it has to be renewed.
const TYPING_PERIOD: Duration = Duration::from_secs(4);
const TYPING_TIMES: u32 = 45;

/// A message that is meant for the bot.
pub struct Heard {
    pub speaker: Contact,
    pub name: String,
    pub is_bot: bool,
    /// The group and its title, unless this is a private chat.
    pub group: Option<(Contact, String)>,
    /// Each topic of a group is a thread of its own.
    pub topic: Option<String>,
    pub place: Option<String>,
    /// The service's ids of the bot and of the message.
    pub bot: String,
    pub id: String,
    pub text: String,
    /// The text that the speaker has forwarded from somebody else.
    pub forwarded: String,
    pub answers: Option<Quote>,
    pub files: Vec<RemoteFile>,
}

pub struct Quote {
    pub id: String,
    pub text: String,
    pub is_ours: bool,
}

pub struct RemoteFile {
    pub name: String,
    pub media_type: Option<String>,
    pub size: usize,
    pub locator: String,
}

impl Heard {
    /// Downloads the message's files, then commits the message and `cursors` in one transaction.
    pub async fn accept(
        mut self,
        connector: &Connector,
        service: &impl Service,
        cursors: Vec<Cursor>,
    ) -> Result<(), Trouble> {
        let gateway = &connector.gateway;
        let is_admitted = is_admitted(gateway, &self.speaker).await?;
        let files = if is_admitted { std::mem::take(&mut self.files) } else { Vec::new() };
        let (attachments, missing) = fetch(connector, service, files).await?;
        let to = self.group.as_ref().map_or(&self.speaker, |(group, _)| group).clone();
        let route = ChatRoute {
            via: Some(connector.name.clone()),
            place: self.place.clone(),
            reply_to: self.group.is_some().then(|| self.id.clone()),
            ..ChatRoute::new(&connector.persona, to, self.topic.as_deref())
        };
        let mut message = self.into_message(&route.to);
        let raw = direct::attach(&mut message, attachments);
        message.attachments.extend(missing);
        let handling =
            if is_admitted { Handling::Run } else { Handling::Keep("senders.allow admits no strangers".into()) };
        let envelopes =
            vec![Envelope { handling, ..Envelope::new(&connector.persona, message, Some(Route::Chat(route.clone()))) }];
        let arrival = Arrival { envelopes, raw, cursors, thread: Some(route.thread.clone()), ..Arrival::default() };
        let accepted = gateway.accept(arrival).await?.pop();
        connector.forget_failed_fetches();
        if let Some(accepted) = accepted.filter(|accepted| is_admitted && !accepted.duplicate) {
            tokio::spawn(keep_typing(gateway.clone(), service.clone(), route, accepted.id));
        }
        Ok(())
    }

    fn into_message(self, conversation: &Contact) -> Message {
        let external_id = |id: &str| format!("{conversation}/{}/{id}", self.bot);
        let ticket = self.answers.as_ref().filter(|quote| quote.is_ours).and_then(|quote| Ticket::within(&quote.text));
        let own = [self.text.trim(), &quoted(&self.forwarded)].join("\n\n").trim().to_owned();
        // A quote of the bot is dropped: it is either in the history already, or a notice, which no prompt may show.
        let quote = self.answers.as_ref().filter(|quote| !quote.is_ours).map(|quote| quoted(&quote.text));
        let quote = quote.filter(|quote| !quote.is_empty());
        let evidence = format!("{} user id", self.speaker.channel());
        let speaker = Speaker { contact: self.speaker, name: Some(self.name), trust: Trust::Proven, evidence };
        let (group, title) = self.group.unzip();
        Message {
            parties: std::iter::once(speaker.contact.clone()).chain(group.clone()).collect(),
            external_id: Some(external_id(&self.id)),
            in_reply_to: ticket.map(|ticket| ticket.to_string()).or(self.answers.map(|quote| external_id(&quote.id))),
            headers: Vec::from_iter(group.map(|_| ("To".into(), "a group, all of whom read your reply".into()))),
            new_text: quote.is_some().then(|| own.clone()),
            kind: if self.is_bot { Kind::AutoReply } else { Kind::Person },
            ..Message::new(
                speaker,
                title.unwrap_or_default(),
                quote.map_or(own.clone(), |quote| format!("{own}\n\n{quote}")),
            )
        }
    }
}

fn quoted(text: &str) -> String {
    text.trim().lines().map(|line| format!("> {line}\n")).collect()
}

/// Returns whether the speaker may get a run. `senders.allow` cannot list chat users, so when it is set, only users
/// whom the operator has given a role are admitted.
async fn is_admitted(gateway: &Gateway, speaker: &Contact) -> store::Result<bool> {
    if gateway.config.senders.allow.is_empty() {
        return Ok(true);
    }
    let known = gateway.hub.identities_at(vec![Known { contact: speaker.clone(), agent: None }]).await?;
    Ok(known.into_iter().flatten().any(|identity| !identity.role.is_stranger()))
}

/// Downloads the files, up to the size limit of a mail in total. Returns the fetched files and the missing ones.
async fn fetch(
    connector: &Connector,
    service: &impl Service,
    files: Vec<RemoteFile>,
) -> Result<(Vec<Attachment>, Vec<AttachedFile>), Trouble> {
    let (mut fetched, mut missing, mut room) = (Vec::new(), Vec::new(), connector.gateway.config.smtp.max_message_size);
    for RemoteFile { name, media_type, size, locator } in files {
        let media_type = media_type.unwrap_or_else(|| mime_guess::from_path(&name).first_or_octet_stream().to_string());
        let bytes = if size > room {
            None
        } else {
            connector.or_give_up(connector.patiently(|| download(service, &locator, room)).await)?
        };
        match bytes {
            Some(bytes) => {
                room -= bytes.len();
                let media_type = media_type.split(';').next().unwrap_or_default().into();
                fetched.push(Attachment { name, media_type, charset: None, bytes });
            }
            None => {
                let note = Some("cannot be opened: it is too large, or could not be fetched".into());
                missing.push(AttachedFile { name, media_type, size, note, ..AttachedFile::default() });
            }
        }
    }
    Ok((fetched, missing))
}

async fn download(service: &impl Service, locator: &str, limit: usize) -> Result<Vec<u8>, Trouble> {
    let (mut response, mut bytes) = (service.download(locator).await?, Vec::new());
    if !response.status().is_success() {
        let failure = if response.status().is_client_error() { Failure::permanent } else { Failure::temporary };
        return Err(failure(format!("a file cannot be fetched: {}", response.status())).into());
    }
    while let Some(chunk) = response.chunk().await? {
        bytes.extend(chunk);
        if bytes.len() > limit {
            return Err(Failure::permanent("a file is too large").into());
        }
    }
    Ok(bytes)
}

async fn keep_typing(gateway: std::sync::Arc<Gateway>, service: impl Service, route: ChatRoute, id: String) {
    for _ in 0..TYPING_TIMES {
        let is_under_way =
            gateway.hub.queue_entry(&id).await.is_ok_and(|entry| entry.is_some_and(|entry| entry.is_under_way()));
        if !is_under_way || service.show_typing(&route).await.is_err() {
            return;
        }
        tokio::time::sleep(TYPING_PERIOD).await;
    }
}
