//! Decides which messages are meant for the bot, and fetches the messages that the bot missed while offline.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Discord, User};
use crate::channels::chat::{Heard, Quote, RemoteFile};
use crate::channels::connector::{Connector, Trouble};
use crate::contact::{Contact, DISCORD};
use crate::envelope::Cursor;

/// The types of a plain message and of a reply. Other types are system notices, such as a member joining.
const SPOKEN: [u8; 2] = [0, 19];
const THREADS: [u64; 3] = [10, 11, 12];
/// Without the Message Content intent, Discord gives the text only where the bot's user is mentioned.
const WITHHELD: &str = "(Discord has withheld this text. Ask the writer to mention you, and not your role.)";
const PAGE: usize = 100;
/// Catching up is limited because each conversation costs a request, and new messages wait meanwhile.
const CONVERSATIONS_CAUGHT_UP: u32 = 1000;

pub struct Inbox<'a> {
    pub discord: &'a Discord,
    pub connector: &'a Connector,
    pub me: User,
    /// The id of the role that Discord created for the bot, by server id. The role has the same name as the bot.
    pub own_roles: Mutex<HashMap<String, Option<String>>>,
}

/// A channel in which the bot has been spoken to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Conversation {
    channel: String,
    /// The person, or the channel as a group.
    with: Contact,
    title: String,
    /// Whether the channel is a Discord thread. There the bot answers without being mentioned again.
    is_thread: bool,
    /// The id of the latest message that has been handled.
    read: u64,
}

#[derive(Deserialize)]
struct Message {
    id: String,
    channel_id: String,
    /// Discord sends this only in socket events, not in fetched messages.
    guild_id: Option<String>,
    #[serde(rename = "type", default)]
    kind: u8,
    author: User,
    #[serde(flatten)]
    body: Body,
    #[serde(default)]
    mentions: Vec<User>,
    #[serde(default)]
    mention_roles: Vec<String>,
    referenced_message: Option<Parent>,
    #[serde(default)]
    message_snapshots: Vec<Snapshot>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    content: String,
    attachments: Vec<File>,
}

#[derive(Deserialize)]
struct Parent {
    id: String,
    author: User,
    #[serde(default)]
    content: String,
}

/// A forwarded message.
#[derive(Deserialize)]
struct Snapshot {
    message: Body,
}

#[derive(Deserialize)]
struct File {
    filename: String,
    content_type: Option<String>,
    size: usize,
    url: String,
}

impl Inbox<'_> {
    fn prefix(&self) -> String {
        format!("discord channel {} ", self.me.id)
    }

    pub async fn catch_up(&self) -> Result<(), Trouble> {
        let hub = &self.connector.gateway.hub;
        for mut conversation in hub.cursors::<Conversation>(&self.prefix(), CONVERSATIONS_CAUGHT_UP).await? {
            loop {
                let path =
                    format!("channels/{}/messages?limit={PAGE}&after={}", conversation.channel, conversation.read);
                let page = self.look_up(&path).await?;
                let mut page: Vec<_> =
                    page.as_array().into_iter().flatten().filter_map(|it| Some((snowflake(it)?, it))).collect();
                page.retain(|(id, _)| *id > conversation.read);
                page.sort_by_key(|(id, _)| *id);
                for (id, message) in &page {
                    self.take(message, Some(conversation.clone()), Vec::new()).await?;
                    conversation.read = *id;
                }
                if page.len() < PAGE {
                    break;
                }
            }
        }
        self.connector.forget_failed_fetches();
        Ok(())
    }

    /// Handles one message, and commits `cursors` with it. In a channel where nobody has addressed the bot yet, nothing
    /// is committed.
    pub async fn take(
        &self,
        event: &Value,
        known: Option<Conversation>,
        mut cursors: Vec<Cursor>,
    ) -> Result<(), Trouble> {
        let (Ok(mut message), Some(id)) = (Message::deserialize(event), snowflake(event)) else { return Ok(()) };
        let (hub, key) = (&self.connector.gateway.hub, format!("{}{}", self.prefix(), message.channel_id));
        let known = match known {
            None => hub.cursor::<Conversation>(&key).await?.map(|(known, _)| known),
            known => known,
        };
        self.read_role_as_user(&mut message).await?;
        let is_me = |user: &User| user.id == self.me.id;
        let is_named =
            message.mentions.iter().chain(message.referenced_message.iter().map(|parent| &parent.author)).any(is_me);
        let is_spoken = SPOKEN.contains(&message.kind) && !is_me(&message.author);
        let conversation = match known {
            Some(known) => Conversation { read: id.max(known.read), ..known },
            None if is_spoken && (is_named || message.guild_id.is_none()) => self.meet(&message, id).await?,
            None => return Ok(()),
        };
        cursors.push(Cursor::new(&key, &conversation));
        let is_meant = !conversation.with.is_group() || is_named || conversation.is_thread && !message.author.bot;
        match (is_spoken && is_meant).then(|| self.heard(message, conversation)).flatten() {
            Some(heard) => heard.accept(self.connector, self.discord, cursors).await,
            None => Ok(hub.advance(cursors).await?),
        }
    }

    /// Treats a mention of the bot's role as a mention of the bot. Autocomplete offers both under the same name.
    async fn read_role_as_user(&self, message: &mut Message) -> Result<(), Trouble> {
        if message.mention_roles.is_empty() {
            return Ok(());
        }
        let role = self.own_role(message).await?.filter(|role| message.mention_roles.contains(role));
        let Some(role) = role else { return Ok(()) };
        let Body { content, attachments } = &mut message.body;
        *content = match content.is_empty() && attachments.is_empty() {
            true => WITHHELD.into(),
            false => content.replace(&format!("<@&{role}>"), &format!("<@{}>", self.me.id)),
        };
        message.mentions.push(self.me.clone());
        Ok(())
    }

    async fn own_role(&self, message: &Message) -> Result<Option<String>, Trouble> {
        let server = match &message.guild_id {
            None => {
                self.look_up(&format!("channels/{}", message.channel_id)).await?["guild_id"].as_str().map(Into::into)
            }
            known => known.clone(),
        };
        let Some(server) = server else { return Ok(None) };
        if let Some(known) = self.own_roles.lock().get(&server) {
            return Ok(known.clone());
        }
        let Value::Array(roles) = self.look_up(&format!("guilds/{server}/roles")).await? else { return Ok(None) };
        let own = roles.iter().find(|role| role["tags"]["bot_id"] == *self.me.id).and_then(|role| role["id"].as_str());
        Ok(self.own_roles.lock().entry(server).or_insert(own.map(Into::into)).clone())
    }

    /// Fetches an API resource. Returns null if the resource is gone or the bot may not read it.
    async fn look_up(&self, path: &str) -> Result<Value, Trouble> {
        Ok(self.connector.or_give_up(self.connector.patiently(|| self.discord.get(path)).await)?.unwrap_or_default())
    }

    async fn meet(&self, message: &Message, read: u64) -> Result<Conversation, Trouble> {
        let channel = message.channel_id.clone();
        if message.guild_id.is_none() {
            return Ok(Conversation {
                channel,
                with: Contact::new(DISCORD, &message.author.id),
                title: String::new(),
                is_thread: false,
                read,
            });
        }
        let about = self.look_up(&format!("channels/{channel}")).await?;
        Ok(Conversation {
            with: Contact::new(DISCORD, &format!("#{channel}")),
            title: about["name"].as_str().unwrap_or_default().into(),
            is_thread: about["type"].as_u64().is_some_and(|kind| THREADS.contains(&kind)),
            channel,
            read,
        })
    }

    fn heard(&self, message: Message, conversation: Conversation) -> Option<Heard> {
        let Message { id, author, mut body, mentions, referenced_message, message_snapshots, .. } = message;
        let opening = body
            .content
            .trim_start()
            .strip_prefix(&format!("<@{}>", self.me.id))
            .filter(|rest| !rest.trim().is_empty());
        let text = mentions.iter().fold(opening.unwrap_or(&body.content).to_owned(), |text, user| {
            text.replace(&format!("<@{}>", user.id), &format!("@{}", user.username))
        });
        let mut forwarded = String::new();
        for Snapshot { message } in message_snapshots {
            forwarded += &message.content;
            body.attachments.extend(message.attachments);
        }
        let file = |File { filename, content_type, size, url }| RemoteFile {
            name: filename,
            media_type: content_type,
            size,
            locator: url,
        };
        let quote = |Parent { id, author, content }| Quote { id, text: content, is_ours: author.id == self.me.id };
        (!text.trim().is_empty() || !forwarded.is_empty() || !body.attachments.is_empty()).then(|| Heard {
            speaker: Contact::new(DISCORD, &author.id),
            name: author.global_name.unwrap_or(author.username),
            is_bot: author.bot,
            group: conversation.with.is_group().then_some((conversation.with, conversation.title)),
            topic: None,
            place: Some(conversation.channel),
            bot: self.me.id.clone(),
            id,
            text,
            forwarded,
            answers: referenced_message.map(quote),
            files: body.attachments.into_iter().map(file).collect(),
        })
    }
}

/// Returns the message's id as a number. Later messages have larger ids.
fn snowflake(message: &Value) -> Option<u64> {
    message["id"].as_str()?.parse().ok()
}
