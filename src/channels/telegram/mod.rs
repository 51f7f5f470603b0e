//! Telegram's Bot API, by long polling.

mod entities;
mod shared;
mod update;

use std::convert::Infallible;
use std::time::Duration;

use postal::retry::Failure;
use reqwest::multipart;
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use self::update::{Update, User};
use super::chat::{self, Part, Service};
use super::connector::{Connector, Trouble};
use crate::config::Bot;
use crate::envelope::{ChatRoute, Cursor};

const API: &str = "https://api.telegram.org";
const POLL_SECONDS: u32 = 50;
/// An older offset is ignored, because it could skip updates: Telegram keeps them for a day, and restarts their ids at
/// a random number after a quiet week.
const OFFSET_LIFETIME: Duration = Duration::from_hours(48);
/// How long to wait for the rest of an album, whose pictures come as separate updates.
const ALBUM_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Telegram {
    client: reqwest::Client,
    root: String,
    token: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    ok: bool,
    result: Value,
    description: String,
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    retry_after: Option<f64>,
    migrate_to_chat_id: Option<i64>,
}

impl Telegram {
    pub fn open(connector: &Connector, bot: &Bot) -> Result<Self, Trouble> {
        let token = connector.secret(&bot.token_env)?;
        if !token.contains(':') || !token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":_-".contains(&byte)) {
            return Err(Trouble::Refused(format!(
                "{} holds no bot token, which looks like 123456:ABC-def",
                bot.token_env
            )));
        }
        Ok(Self { client: connector.client()?, root: chat::api_root(bot, API), token })
    }

    pub async fn me(&self) -> Result<User, Trouble> {
        match self.call("getMe", &json!({})).await {
            Ok(me) => serde_json::from_value(me).map_err(Trouble::temporary),
            // Telegram answers a malformed token with 404.
            Err(Trouble::Failed(Failure::Permanent { detail })) => {
                Err(Trouble::Refused(format!("the token is refused: {detail}")))
            }
            Err(trouble) => Err(trouble),
        }
    }

    pub async fn listen(&self, connector: &Connector) -> Result<Infallible, Trouble> {
        let (me, hub) = (self.me().await?, &connector.gateway.hub);
        // The cursor is keyed by the bot's id, so it survives a new token and is never applied to another bot.
        let (key, account) =
            (format!("telegram {}", me.id), format!("@{}", me.username.as_deref().unwrap_or_default()));
        // The first poll does not wait, so that a conflict with another program that polls this bot shows quickly.
        let (mut timeout, mut awaited_album) = (0, None);
        loop {
            let offset =
                hub.cursor::<i64>(&key).await?.filter(|(_, age)| *age < OFFSET_LIFETIME).map(|(offset, _)| offset);
            let poll = json!({"offset": offset.unwrap_or(0), "timeout": timeout, "allowed_updates": ["message"]});
            let updates = Update::read_all(self.call("getUpdates", &poll).await?);
            connector.report_up(&account).await;
            timeout = POLL_SECONDS;
            let mut messages = updates.chunk_by(|a, b| a.album().is_some() && a.album() == b.album()).peekable();
            while let Some(message @ [.., last]) = messages.next() {
                if last.album().is_some()
                    && messages.peek().is_none()
                    && awaited_album.replace(last.id) != Some(last.id)
                {
                    tokio::time::sleep(ALBUM_WAIT).await;
                    break;
                }
                let (mut cursors, mut former_id) = (vec![Cursor::new(&key, last.id.saturating_add(1))], None);
                if let Some(group) = last.group().map(|id| format!("telegram supergroup {id}")) {
                    cursors.extend(last.upgraded_from().map(|former| Cursor::new(&group, former)));
                    former_id = hub.cursor::<i64>(&group).await?.map(|(former, _)| former);
                }
                match update::heard(message, &me, former_id) {
                    Some(heard) => heard.accept(connector, self, cursors).await?,
                    None => hub.advance(cursors).await?,
                }
            }
        }
    }

    fn request(&self, method: &str) -> RequestBuilder {
        self.client.post(format!("{}bot{}/{method}", self.root, self.token))
    }

    async fn call(&self, method: &str, arguments: &Value) -> Result<Value, Trouble> {
        let (status, answer) = exchange(self.request(method).json(arguments)).await?;
        self.result(status, answer)
    }

    fn result(&self, status: StatusCode, answer: Answer) -> Result<Value, Trouble> {
        match answer.parameters.retry_after {
            _ if answer.ok => Ok(answer.result),
            Some(seconds) => Err(Trouble::rate_limited(seconds)),
            // Redact the token, because a proxy's error may repeat the URL that contains it.
            None => Err(chat::trouble(status, &answer.description.replace(&self.token, "…"))),
        }
    }

    fn sending(&self, chat: &str, route: &ChatRoute, part: &Part) -> RequestBuilder {
        let mut fields = if let Part::Text(fields) = part { fields.clone() } else { json!({}) };
        address(&mut fields, chat, route);
        if let Some(id) = number(&route.reply_to) {
            fields["reply_parameters"] = json!({"message_id": id, "allow_sending_without_reply": true});
        }
        let Part::File(file) = part else {
            // A link preview would make Telegram fetch any URL that the model was tricked into writing.
            fields["link_preview_options"] = json!({"is_disabled": true});
            return self.request("sendMessage").json(&fields);
        };
        let form = multipart::Form::new()
            .part("document", multipart::Part::bytes(file.bytes.clone()).file_name(file.name.clone()));
        let fields = fields.as_object().into_iter().flatten();
        self.request("sendDocument")
            .multipart(fields.fold(form, |form, (name, value)| form.text(name.clone(), value.to_string())))
    }
}

impl Service for Telegram {
    fn render(markdown: &str, footer: &str) -> Vec<Value> {
        entities::messages(markdown, footer)
    }

    async fn send(&self, route: &ChatRoute, part: &Part<'_>, _key: &str) -> Result<(), Trouble> {
        let (mut status, mut answer) = exchange(self.sending(route.to.address(), route, part)).await?;
        // A group that has grown into a supergroup has a new id.
        if let Some(chat) = answer.parameters.migrate_to_chat_id {
            (status, answer) = exchange(self.sending(&chat.to_string(), route, part)).await?;
        }
        self.result(status, answer).map(drop)
    }

    async fn show_typing(&self, route: &ChatRoute) -> Result<(), Trouble> {
        let mut fields = json!({"action": "typing"});
        address(&mut fields, route.to.address(), route);
        self.call("sendChatAction", &fields).await.map(drop)
    }

    async fn download(&self, locator: &str) -> Result<reqwest::Response, Trouble> {
        let file = self.call("getFile", &json!({"file_id": locator})).await?;
        let path = file["file_path"].as_str().ok_or(Failure::permanent("the file is not available"))?;
        Ok(self.client.get(format!("{}file/bot{}/{path}", self.root, self.token)).send().await?)
    }
}

fn address(fields: &mut Value, chat: &str, route: &ChatRoute) {
    fields["chat_id"] = json!(chat.parse::<i64>().ok());
    if let Some(topic) = number(&route.place) {
        fields["message_thread_id"] = topic.into();
    }
}

fn number(text: &Option<String>) -> Option<i64> {
    text.as_ref()?.parse().ok()
}

async fn exchange(request: RequestBuilder) -> Result<(StatusCode, Answer), Trouble> {
    let response = request.send().await?;
    Ok((response.status(), serde_json::from_slice(&response.bytes().await?).unwrap_or_default()))
}
