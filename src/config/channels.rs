//! One entry of `channels` in `persona.json`.

use postal::address::Address;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};
use url::Url;

use super::MailboxOptions;
use crate::contact::{DISCORD, TELEGRAM};

#[derive(Clone, PartialEq, Serialize, Deserialize, clap::Subcommand)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Channel {
    /// A Telegram bot
    #[serde(alias = "Telegram")]
    Telegram(Bot),
    /// A Discord bot
    #[serde(alias = "Discord")]
    Discord(Bot),
    /// A mailbox at any provider
    #[serde(alias = "IMAP")]
    Imap(Box<Account>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Bot {
    /// The variable that holds the bot's token
    #[arg(long, value_name = "VAR")]
    pub token_env: String,
    /// Instead of the service's own
    #[arg(long, value_name = "URL")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_url: Option<Url>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub struct Account {
    /// The mailbox's own address, which replies come from
    #[arg(long)]
    pub address: Address,
    /// imaps://host, or imap://host?tls=required
    #[arg(long, value_name = "URL")]
    pub imap: Url,
    /// smtps://host, or smtp://host?tls=required
    #[arg(long, value_name = "URL")]
    pub smtp: Url,
    /// By default, the address
    #[arg(long)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// The variable that holds the password
    #[arg(long, value_name = "VAR", required_unless_present = "token_env", conflicts_with = "token_env")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_env: Option<String>,
    /// For XOAUTH2: the variable that holds an access token or, with --token-url, a refresh token
    #[arg(long, value_name = "VAR")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_env: Option<String>,
    /// Where a refresh token is exchanged for access tokens
    #[arg(long, value_name = "URL", requires_all = ["token_env", "client_id"])]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_url: Option<Url>,
    /// The OAuth client that the refresh token was given to
    #[arg(long, requires = "token_url")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// The variable that holds that client's secret
    #[arg(long, value_name = "VAR", requires = "token_url")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_secret_env: Option<String>,
    /// The name that begins the provider's Authentication-Results, such as mx.google.com. Without it, only DKIM proves a sender
    #[arg(long, value_name = "NAME")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authserv_id: Option<String>,
    /// The folder for sent mail, if the server marks none
    #[arg(long, value_name = "FOLDER")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_folder: Option<String>,
}

impl Serialize for Account {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// The JSON object also holds the [`MailboxOptions`]. They are only validated here, and are read separately.
impl<'de> Deserialize<'de> for Account {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut keys = Map::deserialize(deserializer)?;
        MailboxOptions::deserialize(&keys).map_err(D::Error::custom)?;
        keys.retain(|key, _| !MailboxOptions::KEYS.contains(&key.as_str()));
        Self::deserialize(Value::Object(keys)).map_err(|error| match error.to_string() {
            known if known.starts_with("unknown field") => {
                D::Error::custom(format!("{known}, `{}`", MailboxOptions::KEYS.join("`, `")))
            }
            other => D::Error::custom(other),
        })
    }
}

impl Channel {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Telegram(_) => TELEGRAM,
            Self::Discord(_) => DISCORD,
            Self::Imap(_) => "imap",
        }
    }

    /// Returns whether both channels would read the same messages.
    pub fn is_same_source(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Telegram(one), Self::Telegram(other)) | (Self::Discord(one), Self::Discord(other)) => {
                one.token_env.trim() == other.token_env.trim()
            }
            (Self::Imap(one), Self::Imap(other)) => one.address == other.address,
            _ => false,
        }
    }
}

impl Account {
    pub fn username(&self) -> &str {
        self.username.as_deref().map_or(self.address.as_str(), str::trim)
    }

    /// Returns whether `address` is this mailbox's address, ignoring any plus tag.
    pub fn has(&self, address: &Address) -> bool {
        (address.name(), address.domain()) == (self.address.name(), self.address.domain())
    }
}
