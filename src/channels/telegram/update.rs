//! Parses Telegram's updates, and decides which of them are meant for the bot.

use serde::Deserialize;
use serde_json::Value;

use super::shared::Shared;
use crate::channels::chat::{Heard, Quote, RemoteFile};
use crate::contact::{Contact, TELEGRAM};

pub struct Update {
    pub id: i64,
    message: Option<Message>,
}

#[derive(Deserialize)]
pub struct User {
    pub id: i64,
    #[serde(default)]
    is_bot: bool,
    first_name: Option<String>,
    last_name: Option<String>,
    pub username: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    message_id: i64,
    from: Option<User>,
    /// Set if the message was sent in the name of a group or channel. `from` is then a placeholder that many share.
    sender_chat: Option<Chat>,
    chat: Chat,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    #[serde(default, alias = "caption")]
    text: String,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    reply_to_message: Option<Box<Message>>,
    forward_origin: Option<Value>,
    forum_topic_created: Option<Value>,
    media_group_id: Option<String>,
    /// Sizes of one picture, the largest last.
    #[serde(default)]
    photo: Vec<File>,
    document: Option<File>,
    voice: Option<File>,
    audio: Option<File>,
    video: Option<File>,
    video_note: Option<File>,
    sticker: Option<Sticker>,
    #[serde(flatten)]
    shared: Shared,
    /// Set in the first message of a supergroup, to the id of the group that it replaces.
    migrate_from_chat_id: Option<i64>,
}

#[derive(Deserialize)]
struct Chat {
    id: i64,
    title: Option<String>,
}

#[derive(Deserialize)]
struct Entity {
    #[serde(rename = "type")]
    kind: String,
    offset: usize,
    length: usize,
    url: Option<String>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct File {
    file_id: String,
    file_name: Option<String>,
    mime_type: Option<String>,
    #[serde(default)]
    file_size: usize,
}

#[derive(Deserialize)]
struct Sticker {
    emoji: Option<String>,
}

impl Update {
    /// Parses the result of a poll. An unreadable update keeps its id, so that the offset can move past it.
    pub fn read_all(result: Value) -> Vec<Self> {
        let read = |update: &Value| {
            Some(Self { id: update["update_id"].as_i64()?, message: Message::deserialize(&update["message"]).ok() })
        };
        result.as_array().into_iter().flatten().filter_map(read).collect()
    }

    pub fn group(&self) -> Option<i64> {
        self.message.as_ref().map(|message| message.chat.id).filter(|id| *id < 0)
    }

    /// Returns the id that the group had before it became a supergroup, if this update announces the upgrade.
    pub fn upgraded_from(&self) -> Option<i64> {
        self.message.as_ref()?.migrate_from_chat_id
    }

    pub fn album(&self) -> Option<&str> {
        self.message.as_ref()?.media_group_id.as_deref()
    }
}

/// Converts one message, or the pictures of one album. Returns `None` if it is not meant for the bot. An upgraded group
/// keeps `former_id` as its address.
pub fn heard(updates: &[Update], me: &User, former_id: Option<i64>) -> Option<Heard> {
    let messages = || updates.iter().filter_map(|update| update.message.as_ref());
    let message = messages().find(|message| !message.text.is_empty()).or(messages().next())?;
    let (from, is_group) = (message.from.as_ref()?, message.chat.id < 0);
    // In a forum, every message is technically a reply to the message that created the topic. Ignore that parent.
    let answers =
        message.reply_to_message.as_ref().filter(|parent| parent.forum_topic_created.is_none()).map(|parent| Quote {
            id: parent.message_id.to_string(),
            text: parent.text.clone(),
            is_ours: parent.from.as_ref().is_some_and(|author| author.id == me.id),
        });
    let is_addressed = !is_group || answers.as_ref().is_some_and(|quote| quote.is_ours) || message.mentions(me);
    let (text, files): (_, Vec<_>) = (message.words(me), messages().flat_map(Message::files).collect());
    if !is_addressed || from.id == me.id || message.text.is_empty() && text.is_empty() && files.is_empty() {
        return None;
    }
    let contact = |id: i64| Contact::new(TELEGRAM, &id.to_string());
    let names = [&from.first_name, &from.last_name].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
    let topic = message.message_thread_id.filter(|_| message.is_topic_message).map(|id| id.to_string());
    let (text, forwarded) =
        if message.forward_origin.is_some() { (String::new(), text) } else { (text, String::new()) };
    Some(Heard {
        speaker: contact(message.sender_chat.as_ref().map_or(from.id, |chat| chat.id)),
        name: message.sender_chat.as_ref().and_then(|chat| chat.title.clone()).unwrap_or(names),
        is_bot: from.is_bot,
        group: is_group
            .then(|| (contact(former_id.unwrap_or(message.chat.id)), message.chat.title.clone().unwrap_or_default())),
        place: topic.clone(),
        topic,
        // A supergroup restarts its message ids at one, so they need a new prefix to avoid false duplicates.
        bot: former_id.map_or(me.id.to_string(), |_| format!("{}/upgraded", me.id)),
        id: message.message_id.to_string(),
        text,
        forwarded,
        answers,
        files,
    })
}

impl Message {
    fn mentions(&self, me: &User) -> bool {
        let (units, handle): (Vec<_>, _) = (self.text.encode_utf16().collect(), handle(me));
        self.entities.iter().any(|entity| {
            let marked = units.get(entity.offset..entity.offset.saturating_add(entity.length)).unwrap_or_default();
            let names_us = String::from_utf16_lossy(marked).to_lowercase().ends_with(&handle);
            entity.user.as_ref().is_some_and(|user| user.id == me.id)
                || names_us && ["mention", "bot_command"].contains(&&*entity.kind)
        })
    }

    /// Returns the text without a leading mention of the bot, followed by link targets, sticker emoji and shared items.
    fn words(&self, me: &User) -> String {
        let (first, rest) = self.text.split_once(char::is_whitespace).unwrap_or((&self.text, ""));
        let text = if first.to_lowercase() == handle(me) && !rest.trim().is_empty() { rest } else { &self.text };
        let links = self.entities.iter().filter_map(|entity| entity.url.as_deref());
        let emoji = self.sticker.iter().filter_map(|sticker| sticker.emoji.as_deref());
        let shared = self.shared.describe();
        [text]
            .into_iter()
            .chain(links)
            .chain(emoji)
            .chain(shared.as_deref())
            .collect::<Vec<_>>()
            .join("\n")
            .trim()
            .into()
    }

    fn files(&self) -> impl Iterator<Item = RemoteFile> {
        let kinds = [
            (self.photo.last(), "photo.jpg"),
            (self.document.as_ref(), "document"),
            (self.voice.as_ref(), "voice.ogg"),
            (self.audio.as_ref(), "audio"),
            (self.video.as_ref(), "video.mp4"),
            (self.video_note.as_ref(), "video-note.mp4"),
        ];
        kinds.into_iter().filter_map(|(file, usual_name)| {
            let File { file_id, file_name, mime_type, file_size } = file?;
            let name = file_name.clone().unwrap_or(usual_name.into());
            Some(RemoteFile { name, media_type: mime_type.clone(), size: *file_size, locator: file_id.clone() })
        })
    }
}

fn handle(me: &User) -> String {
    format!("@{}", me.username.as_deref().unwrap_or_default().to_lowercase())
}
