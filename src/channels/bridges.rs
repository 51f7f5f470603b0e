//! Keeps a bridge running for each channel in the personas' files, and sends each parcel through the right bridge.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::FutureExt;
use parking_lot::Mutex;
use postal::retry::Failure;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::connector::Connector;
pub use super::connector::{ChannelStatus, Trouble};
use super::email::MailCarrier;
use super::pauses::Pauses;
use super::{bridge, imap};
use crate::config::{Channel, MailboxOptions};
use crate::contact::{Contact, Transport};
use crate::courier::Carrier;
use crate::gateway::Gateway;
use crate::outgoing::Post;
use crate::persona::{Lookup, Persona};
use crate::store::{Attempt, Parcel, Progress, Purpose};

#[deprecated = "it is now called `ChannelStatus`"]
pub type Standing = ChannelStatus;

/// A connection that lasted this long counts as healthy and resets the backoff, whatever ended it.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);
/// A refused login is retried more slowly, because providers lock an account that keeps failing to log in.
const REFUSED_DELAY_FACTOR: u32 = 10;

/// A persona's id and the channel's name.
type Key = (String, String);

pub struct Bridges {
    gateway: Arc<Gateway>,
    mail: MailCarrier,
    connectors: Mutex<HashMap<Key, Arc<Connector>>>,
}

/// Logs in, reads nothing, and returns the account's name.
pub async fn check(gateway: &Arc<Gateway>, persona: &Persona, channel: &Channel) -> Result<String, Trouble> {
    let bound = persona.profile.channels.iter().find(|(_, bound)| *bound == channel);
    check_with(gateway, persona, channel, bound.map(|(name, _)| persona.options_of(name)).unwrap_or_default()).await
}

pub(crate) async fn check_with(
    gateway: &Arc<Gateway>,
    persona: &Persona,
    channel: &Channel,
    options: MailboxOptions,
) -> Result<String, Trouble> {
    let connector = Connector::new(gateway, persona.id(), "", channel, options);
    bridge::of(&connector)?.check(&connector).await
}

/// Calls `take` with each of the latest mails in a mailbox's Sent folder. `mailbox` is a channel name or an address.
pub(crate) async fn read_sent(
    gateway: &Arc<Gateway>,
    persona: &Persona,
    mailbox: &str,
    limit: usize,
    take: impl FnMut(&[u8]),
) -> Result<()> {
    for (name, channel) in &persona.profile.channels {
        if let Channel::Imap(account) = channel
            && [name, account.address.as_str()].iter().any(|it| it.eq_ignore_ascii_case(mailbox.trim()))
        {
            let connector = Connector::new(gateway, persona.id(), "", channel, persona.options_of(name));
            return Ok(imap::read_sent(&connector, account, limit, take).await?);
        }
    }
    anyhow::bail!("it has no mailbox {mailbox:?}; `protege channel list` shows those that are bound")
}

/// Marks the mail that is now in a mailbox as backlog, which is not answered. Does nothing for other channels.
pub async fn skip_backlog(gateway: &Arc<Gateway>, persona: &Persona, channel: &Channel) -> Result<()> {
    match channel {
        Channel::Imap(account) => {
            Ok(imap::skip_backlog(&Connector::new(gateway, persona.id(), "", channel, Default::default()), account)
                .await?)
        }
        _ => Ok(()),
    }
}

impl Bridges {
    pub fn new(gateway: Arc<Gateway>, mail: MailCarrier) -> Arc<Self> {
        Arc::new(Self { gateway, mail, connectors: Mutex::default() })
    }

    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let mut personas = self.gateway.personas.subscribe();
        let mut running = Vec::<(Arc<Connector>, AbortOnDropHandle<()>)>::new();
        loop {
            let mut wanted = Vec::new();
            for persona in self.gateway.personas.all() {
                wanted.extend(persona.profile.channels.keys().filter_map(|name| self.connector(&persona, name)));
            }
            running.retain(|(connector, _)| wanted.iter().any(|wanted| Arc::ptr_eq(connector, wanted)));
            for connector in wanted {
                if !running.iter().any(|(known, _)| Arc::ptr_eq(known, &connector)) {
                    running.push((connector.clone(), AbortOnDropHandle::new(tokio::spawn(keep_listening(connector)))));
                }
            }
            if stop.run_until_cancelled(personas.changed()).await.is_none() {
                return;
            }
        }
    }

    /// Returns the channel's connector, which is reused until the channel's settings change.
    fn connector(&self, persona: &Persona, name: &str) -> Option<Arc<Connector>> {
        let channel = persona.profile.channels.get(name)?;
        let options = persona.options_of(name);
        let new = || Arc::new(Connector::new(&self.gateway, persona.id(), name, channel, options.clone()));
        let mut connectors = self.connectors.lock();
        let connector = connectors.entry((persona.id().into(), name.into())).or_insert_with(new);
        if connector.channel != *channel || connector.options != options {
            *connector = new();
        }
        Some(connector.clone())
    }

    fn mailbox_for(&self, parcel: &Parcel) -> Option<Arc<Connector>> {
        let (persona, from) = (self.gateway.personas.get(&parcel.persona)?, parcel.sender.address().parse().ok()?);
        let is_it = |channel: &Channel| matches!(channel, Channel::Imap(account) if account.has(&from));
        self.connector(&persona, persona.profile.channels.iter().find(|(_, channel)| is_it(channel))?.0)
    }

    /// Fails temporarily if the parcel is from a mailbox that is no longer configured. Such mail can only leave through
    /// that mailbox, so it has to wait.
    async fn check_no_mailbox(&self, parcel: &Parcel) -> Result<(), Failure> {
        let gateway = &self.gateway;
        let Ok(from) = parcel.sender.address().parse() else { return Ok(()) };
        if gateway.personas.at(&from).is_none() && imap::has_watched(gateway, &from).await? {
            return Err(Failure::temporary(format!("its persona.json cannot be read, or has no mailbox for {from}")));
        }
        Ok(())
    }

    async fn post(&self, parcel: &Parcel) -> Result<(), Failure> {
        let (post, kind): (Post, _) =
            (serde_json::from_slice(&parcel.body).map_err(Failure::permanent)?, parcel.sender.channel());
        let persona = match self.gateway.personas.find(&parcel.persona) {
            Lookup::Found(persona) => persona,
            Lookup::Uncertain => return Err(Failure::temporary("its persona cannot be read")),
            Lookup::Unknown => return Err(Failure::permanent("its persona was deleted")),
        };
        let first_of = |persona: &Persona| self.connector(persona, persona.channel_of_kind(kind)?);
        let connector = match (&post.route.via, parcel.purpose) {
            (Some(name), _) => self.connector(&persona, name),
            (None, Purpose::Notice) => {
                first_of(&persona).or_else(|| self.gateway.personas.all().iter().find_map(|other| first_of(other)))
            }
            (None, _) => first_of(&persona),
        };
        let connector =
            connector.ok_or_else(|| Failure::permanent(format!("{} has no such {kind} channel", persona.label())))?;
        let sent = async { bridge::of(&connector)?.post(&connector, parcel, &post).await }.await.map_err(Failure::from);
        connector.report_sending(sent.as_ref().err()).await;
        sent
    }
}

impl Carrier for Bridges {
    async fn carry(&self, attempt @ Attempt { parcel, .. }: &Attempt) -> Vec<(Contact, Progress)> {
        let progress = match parcel.sender.transport() {
            Some(Transport::Mail) => match self.mailbox_for(parcel) {
                Some(connector) => return imap::submit(&connector, parcel).await,
                None => match self.check_no_mailbox(parcel).await {
                    Ok(()) => return self.mail.carry(attempt).await,
                    Err(failure) => Progress::Failed(failure),
                },
            },
            Some(Transport::Chat { .. }) => self.post(parcel).await.into(),
            Some(Transport::Store) => Progress::Sent,
            None => Progress::Failed(Failure::permanent(format!("there is no channel {:?}", parcel.sender.channel()))),
        };
        parcel.recipients.iter().map(|recipient| (recipient.clone(), progress.clone())).collect()
    }
}

async fn keep_listening(connector: Arc<Connector>) {
    let retry = connector.gateway.config.retry;
    let (mut pauses, mut woken) = (Pauses::new(retry), connector.gateway.woken.subscribe());
    loop {
        let began = Instant::now();
        let ended = std::panic::AssertUnwindSafe(async { bridge::of(&connector)?.listen(&connector).await })
            .catch_unwind()
            .await;
        let Err(trouble) = ended.unwrap_or_else(|_| Err(Trouble::temporary("the bridge crashed")));
        connector.report_down(&trouble).await;
        if began.elapsed() > HEALTHY_AFTER {
            pauses.reset();
        }
        match trouble {
            Trouble::Failed(Failure::Temporary { retry_after: Some(wait), .. }) => tokio::time::sleep(wait).await,
            Trouble::Failed(_) => pauses.wait().await,
            Trouble::Refused(_) => {
                woken.mark_unchanged();
                let _ =
                    tokio::time::timeout(retry.first_delay.saturating_mul(REFUSED_DELAY_FACTOR), woken.changed()).await;
            }
        }
    }
}
