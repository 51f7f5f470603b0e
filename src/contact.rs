//! Someone's address on one channel.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use postal::address::Address;
use serde::{Deserialize, Serialize};

pub const EMAIL: &str = "email";
pub const TELEGRAM: &str = "telegram";
pub const DISCORD: &str = "discord";
/// The channel for programs. Its addresses are the names of API tokens.
pub const API: &str = "api";
/// The workspace's own terminal and console.
pub const LOCAL: &str = "local";
/// The channel for responsibilities. Its addresses are their names.
pub const SCHEDULE: &str = "schedule";

/// Every kind of channel. Code that differs by channel matches on this, so a new kind compiles only once it is handled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ChannelKind {
    Email,
    Telegram,
    Discord,
    Api,
    Local,
    Schedule,
}

/// How a reply gets to its reader.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transport {
    Mail,
    /// A bot posts the reply. The service's group ids begin with `group_mark`.
    Chat {
        group_mark: &'static str,
    },
    /// The reader fetches the reply from the store.
    Store,
}

impl ChannelKind {
    pub const ALL: [Self; 6] = [Self::Email, Self::Telegram, Self::Discord, Self::Api, Self::Local, Self::Schedule];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// Returns the name that is stored, and that prefixes an address.
    pub fn name(self) -> &'static str {
        match self {
            Self::Email => EMAIL,
            Self::Telegram => TELEGRAM,
            Self::Discord => DISCORD,
            Self::Api => API,
            Self::Local => LOCAL,
            Self::Schedule => SCHEDULE,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Email => "Email",
            Self::Telegram => "Telegram",
            Self::Discord => "Discord",
            Self::Api => "API",
            Self::Local => "Terminal",
            Self::Schedule => "Schedule",
        }
    }

    pub fn transport(self) -> Transport {
        match self {
            Self::Email => Transport::Mail,
            Self::Telegram => Transport::Chat { group_mark: "-" },
            Self::Discord => Transport::Chat { group_mark: "#" },
            Self::Api | Self::Local | Self::Schedule => Transport::Store,
        }
    }
}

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

    /// Returns whether the contact is on a chat service, and so is reached through a bot.
    pub fn is_chat(&self) -> bool {
        matches!(self.transport(), Some(Transport::Chat { .. }))
    }

    /// Returns the channel's transport, or `None` for a channel that this release does not know.
    pub(crate) fn transport(&self) -> Option<Transport> {
        ChannelKind::named(self.channel()).map(ChannelKind::transport)
    }

    pub fn is_group(&self) -> bool {
        matches!(self.transport(), Some(Transport::Chat { group_mark }) if self.address().starts_with(group_mark))
    }

    /// Returns the contact for display. A mail address is shown without its channel prefix.
    pub fn label(&self) -> &str {
        if self.channel() == EMAIL { self.address() } else { self.as_str() }
    }
}

/// Parses `CHANNEL:ADDRESS` as people type it, or a bare mail address.
impl FromStr for Contact {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (channel, address) = text.split_once(':').unwrap_or((EMAIL, text));
        let (channel, address) = (channel.trim().to_lowercase(), address.trim());
        let kind = ChannelKind::named(if channel == "mailto" { EMAIL } else { &channel });
        match kind.map(ChannelKind::transport) {
            Some(Transport::Mail) => {
                Ok(Self::email(&address.parse().ok().with_context(|| format!("{address:?} is not a mail address"))?))
            }
            Some(Transport::Chat { group_mark: group }) => {
                let (mark, id) = address.strip_prefix(group).map_or(("", address), |id| (group, id));
                let id: u64 = id.parse().with_context(|| format!("{channel} needs the numeric user id, not a name"))?;
                Ok(Self::new(&channel, &format!("{mark}{id}")))
            }
            Some(Transport::Store) if kind == Some(ChannelKind::Api) => {
                ensure!(!address.is_empty() && !address.contains(char::is_control), "api needs a name, on one line");
                Ok(Self::new(&channel, address))
            }
            Some(Transport::Store) | None => {
                bail!("{channel:?} is none of the channels email, telegram, discord and api")
            }
        }
    }
}

impl fmt::Display for Contact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
