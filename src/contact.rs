//! Someone's address on one channel.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use postal::address::Address;
use serde::{Deserialize, Serialize};

pub const EMAIL: &str = "email";
pub const TELEGRAM: &str = "telegram";
pub const DISCORD: &str = "discord";
/// Programs, whose tokens' names are its addresses.
pub const API: &str = "api";
/// The workspace's own terminal and console.
pub const LOCAL: &str = "local";
/// The channel of responsibilities, whose names are its addresses.
pub const SCHEDULE: &str = "schedule";

/// `email:ann@example.org`, `telegram:4242`, or a group: `telegram:-100777`, `discord:#81384788765712384`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Contact(String);

impl Contact {
    pub fn new(channel: &str, address: &str) -> Self {
        Self(format!("{channel}:{address}"))
    }

    pub fn email(address: &Address) -> Self {
        Self::new(EMAIL, address.folded())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn channel(&self) -> &str {
        self.0.split_once(':').map_or("", |(channel, _)| channel)
    }

    pub fn address(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, address)| address)
    }

    /// It is at a chat service, and is reached through a bot.
    pub fn is_chat(&self) -> bool {
        [TELEGRAM, DISCORD].contains(&self.channel())
    }

    pub fn is_group(&self) -> bool {
        self.is_chat() && self.address().starts_with(['-', '#'])
    }

    /// For people: a mail address needs no channel before it.
    pub fn label(&self) -> &str {
        if self.channel() == EMAIL { self.address() } else { self.as_str() }
    }
}

/// `CHANNEL:ADDRESS` as people type it, or a bare mail address.
impl FromStr for Contact {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (channel, address) = text.split_once(':').unwrap_or((EMAIL, text));
        let (channel, address) = (channel.trim().to_lowercase(), address.trim());
        match channel.as_str() {
            EMAIL | "mailto" => {
                Ok(Self::email(&address.parse().ok().with_context(|| format!("{address:?} is not a mail address"))?))
            }
            TELEGRAM | DISCORD => {
                let group = if channel == TELEGRAM { "-" } else { "#" };
                let (mark, id) = address.strip_prefix(group).map_or(("", address), |id| (group, id));
                let id: u64 = id.parse().with_context(|| format!("{channel} needs the numeric user id, not a name"))?;
                Ok(Self::new(&channel, &format!("{mark}{id}")))
            }
            API => {
                ensure!(!address.is_empty() && !address.contains(char::is_control), "api needs a name, on one line");
                Ok(Self::new(&channel, address))
            }
            _ => bail!("{channel:?} is none of the channels email, telegram, discord and api"),
        }
    }
}

impl fmt::Display for Contact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
