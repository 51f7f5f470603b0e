//! The bots and mailboxes that are bound to a persona.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::{Persona, Registry};
use crate::config::{Account, Channel, MailboxOptions};

impl Persona {
    pub fn mailboxes(&self) -> impl Iterator<Item = &Account> {
        self.profile.channels.values().filter_map(|channel| match channel {
            Channel::Imap(account) => Some(&**account),
            _ => None,
        })
    }

    pub(crate) fn options_of(&self, channel: &str) -> MailboxOptions {
        self.additions.channels.get(channel).cloned().unwrap_or_default()
    }

    /// Returns the name of the persona's first channel of this kind.
    pub fn channel_of_kind(&self, kind: &str) -> Option<&str> {
        self.profile.channels.iter().find(|(_, channel)| channel.kind() == kind).map(|(name, _)| name.as_str())
    }
}

impl Registry {
    /// Fails if some persona is already bound to the same bot or mailbox.
    pub fn ensure_unbound(&self, channel: &Channel) -> Result<()> {
        for persona in self.all() {
            if let Some((name, _)) = persona.profile.channels.iter().find(|(_, bound)| bound.is_same_source(channel)) {
                bail!("it is bound already, as the channel {name} of {}", persona.label());
            }
        }
        Ok(())
    }

    /// Binds the channel and returns its name. The name is the channel's kind, with a number added if that is taken.
    pub fn add_channel(&self, persona: &Persona, channel: Channel) -> Result<String> {
        self.bind(persona, channel, MailboxOptions::default())
    }

    pub(crate) fn bind(&self, persona: &Persona, channel: Channel, options: MailboxOptions) -> Result<String> {
        let _turn = self.take_turn()?;
        self.ensure_unbound(&channel)?;
        let now = self.reloaded(persona.id())?;
        let (mut profile, mut additions) = (now.profile.clone(), now.additions.clone());
        let channels = &mut profile.channels;
        let mut names =
            std::iter::once(channel.kind().to_owned()).chain((2..).map(|n| format!("{}-{n}", channel.kind())));
        let name = names.find(|name| !channels.contains_key(name)).unwrap_or_default();
        channels.insert(name.clone(), channel);
        additions.channels.insert(name.clone(), options);
        self.rewrite(persona, [("channels", additions.with(&profile)["channels"].take())]).map(|_| name)
    }

    pub fn remove_channel(&self, persona: &Persona, name: &str) -> Result<Arc<Persona>> {
        let _turn = self.take_turn()?;
        let now = self.reloaded(persona.id())?;
        let mut profile = now.profile.clone();
        profile.channels.remove(name).with_context(|| format!("{} has no channel {name}", persona.label()))?;
        self.rewrite(persona, [("channels", now.additions.with(&profile)["channels"].take())])
    }
}
