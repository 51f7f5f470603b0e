//! Discord's HTTP API. Messages come in over its gateway socket.

mod fences;
mod inbox;
mod socket;

use std::time::Duration;

use postal::retry::Failure;
use reqwest::{Method, RequestBuilder, StatusCode, multipart};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::chat::{self, Part, Service};
use super::connector::{Connector, Trouble};
use crate::config::Bot;
use crate::envelope::ChatRoute;

const API: &str = "https://discord.com/api/v10";
/// Discord blocks bots whose user agent has any other format.
const USER_AGENT: &str = concat!("DiscordBot (https://crates.io/crates/protege, ", env!("CARGO_PKG_VERSION"), ")");
/// Disables link previews, which would make Discord fetch any URL that the model was tricked into writing.
const SUPPRESS_EMBEDS: u32 = 1 << 2;
const LONGEST_BUCKET_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Discord {
    client: reqwest::Client,
    root: String,
    token: String,
}

#[derive(Clone, Deserialize)]
pub struct User {
    id: String,
    pub username: String,
    global_name: Option<String>,
    #[serde(default)]
    bot: bool,
}

impl Discord {
    pub fn open(connector: &Connector, bot: &Bot) -> Result<Self, Trouble> {
        let token = connector.secret(&bot.token_env)?.trim_start_matches("Bot ").into();
        Ok(Self { client: connector.client()?, root: chat::api_root(bot, API), token })
    }

    pub async fn me(&self) -> Result<User, Trouble> {
        serde_json::from_value(self.get("users/@me").await?).map_err(Trouble::temporary)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.root));
        request.header("Authorization", format!("Bot {}", self.token)).header("User-Agent", USER_AGENT)
    }

    async fn get(&self, path: &str) -> Result<Value, Trouble> {
        exchange(self.request(Method::GET, path)).await
    }

    /// Returns the id of the route's channel, and opens a direct channel if the bot is writing first.
    async fn channel(&self, route: &ChatRoute) -> Result<String, Trouble> {
        if let Some(id) = route.place.as_deref().or(route.to.address().strip_prefix('#')) {
            return Ok(id.into());
        }
        let open = self.request(Method::POST, "users/@me/channels").json(&json!({"recipient_id": route.to.address()}));
        Ok(exchange(open).await?["id"].as_str().ok_or(Failure::temporary("no channel was opened"))?.into())
    }
}

impl Service for Discord {
    fn render(markdown: &str, footer: &str) -> Vec<Value> {
        fences::messages(markdown, footer).into_iter().map(|content| json!({"content": content})).collect()
    }

    async fn send(&self, route: &ChatRoute, part: &Part<'_>, key: &str) -> Result<(), Trouble> {
        let mut fields = if let Part::Text(fields) = part { fields.clone() } else { json!({}) };
        fields["allowed_mentions"] = json!({"parse": [], "replied_user": false});
        fields["flags"] = SUPPRESS_EMBEDS.into();
        // For a few minutes, Discord deduplicates messages that have the same nonce.
        fields["nonce"] = data_encoding::HEXLOWER.encode(&Sha256::digest(key)[..12]).into();
        fields["enforce_nonce"] = true.into();
        if let Some(id) = &route.reply_to {
            fields["message_reference"] = json!({"message_id": id, "fail_if_not_exists": false});
        }
        let request = self.request(Method::POST, &format!("channels/{}/messages", self.channel(route).await?));
        let request = match part {
            Part::Text(_) => request.json(&fields),
            Part::File(file) => {
                let content = multipart::Part::bytes(file.bytes.clone()).file_name(file.name.clone());
                request.multipart(
                    multipart::Form::new().text("payload_json", fields.to_string()).part("files[0]", content),
                )
            }
        };
        exchange(request).await.map(drop)
    }

    async fn show_typing(&self, route: &ChatRoute) -> Result<(), Trouble> {
        let path = format!("channels/{}/typing", self.channel(route).await?);
        exchange(self.request(Method::POST, &path).header("Content-Length", "0")).await.map(drop)
    }

    /// Downloads without the bot's token, because the URL is already signed.
    async fn download(&self, locator: &str) -> Result<reqwest::Response, Trouble> {
        Ok(self.client.get(locator).header("User-Agent", USER_AGENT).send().await?)
    }
}

async fn exchange(request: RequestBuilder) -> Result<Value, Trouble> {
    let response = request.send().await?;
    let number = |name: &str| response.headers().get(name)?.to_str().ok()?.parse::<f64>().ok();
    let (status, retry_after) = (response.status(), number("Retry-After"));
    let spent_for = number("X-RateLimit-Reset-After").filter(|_| number("X-RateLimit-Remaining") == Some(0.0));
    let body: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
    if status == StatusCode::TOO_MANY_REQUESTS {
        return Err(Trouble::rate_limited(body["retry_after"].as_f64().or(retry_after).unwrap_or(1.0)));
    } else if !status.is_success() {
        return Err(chat::trouble(status, body["message"].as_str().unwrap_or_default()));
    }
    // The rate limit is used up. The caller holds the conversation's lock, so sleeping delays the next request too.
    if let Some(wait) = spent_for.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        tokio::time::sleep(wait.min(LONGEST_BUCKET_WAIT)).await;
    }
    Ok(body)
}
