//! The runtime state of one bot or mailbox. Its status is kept in the store, so that commands can read it.

use std::fmt::Display;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use postal::deliver::Smarthost;
use postal::retry::Failure;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Notify};

use crate::config::{Channel, MailboxOptions};
use crate::gateway::{Gateway, Notice};
use crate::outgoing::verbatim;
use crate::store;

/// The request timeout has to be longer than a long poll.
const REQUEST_TIME: Duration = Duration::from_secs(90);
const CONNECT_TIME: Duration = Duration::from_secs(20);
/// The longest rate-limit delay that is waited out in place. After a longer one, the queue retries instead.
const LONGEST_PATIENT_WAIT: Duration = Duration::from_secs(30);
const PATIENT_TRIES: u32 = 5;
/// With the default backoff, this many tries take about two minutes.
const FETCH_TRIES: u32 = 8;
const CONVERSATION_LOCKS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// The credentials or settings are wrong, which only the operator can fix.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Failed(#[from] Failure),
}

impl Trouble {
    pub(super) fn temporary(detail: impl Display) -> Self {
        Failure::temporary(detail).into()
    }

    /// Builds a temporary failure for a rate limit. `seconds` is the delay that the service asked for.
    pub(super) fn rate_limited(seconds: f64) -> Self {
        let wait = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::from_secs(1)).min(Duration::from_hours(24));
        Failure::Temporary { detail: format!("rate limited (429) for {wait:?}"), retry_after: Some(wait) }.into()
    }
}

/// Drops the URL from the error, because the URL may contain a token.
impl From<reqwest::Error> for Trouble {
    fn from(error: reqwest::Error) -> Self {
        Self::temporary(anyhow::Error::new(error.without_url()))
    }
}

impl From<store::Error> for Trouble {
    fn from(error: store::Error) -> Self {
        Self::temporary(error)
    }
}

/// A refused login becomes a temporary failure, so that outgoing messages wait until the operator renews the token.
impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Refused(detail) => Self::temporary(detail),
            Trouble::Failed(failure) => failure,
        }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChannelStatus {
    pub connected: bool,
    /// When `connected` last changed.
    pub since: Option<DateTime<Utc>>,
    /// The bot's or mailbox's own name.
    pub account: Option<String>,
    /// Why the channel is not connected.
    pub error: Option<String>,
    /// The temporary failure of the latest attempt to send, if there was one.
    pub send_error: Option<String>,
}

impl ChannelStatus {
    /// Returns the status that the gateway last stored.
    pub async fn read(gateway: &Gateway, persona: &str, name: &str) -> store::Result<Self> {
        Ok(gateway.hub.state(&state_key(persona, name)).await?.unwrap_or_default())
    }
}

fn state_key(persona: &str, name: &str) -> String {
    format!("channel {persona} {name}")
}

pub struct Connector {
    pub gateway: Arc<Gateway>,
    pub persona: String,
    pub name: String,
    pub channel: Channel,
    pub(crate) options: MailboxOptions,
    /// A mailbox sends all its mail through this one client, which limits the number of SMTP connections.
    pub smarthost: OnceLock<Smarthost>,
    /// Signalled when the sending side has left work for the listening side.
    pub wake: Notify,
    /// An OAuth access token, and when it expires.
    pub access_token: Mutex<Option<(String, Instant)>>,
    /// Locks that keep the messages to one conversation in order. A hash of the recipient picks the lock.
    pub turns: [Mutex<()>; CONVERSATION_LOCKS],
    client: OnceLock<reqwest::Client>,
    status: Mutex<ChannelStatus>,
    failed_fetches: AtomicU32,
}

impl Connector {
    pub(crate) fn new(
        gateway: &Arc<Gateway>,
        persona: &str,
        name: &str,
        channel: &Channel,
        options: MailboxOptions,
    ) -> Self {
        let (smarthost, wake, access_token, client, status, failed_fetches) = Default::default();
        let (gateway, persona, name, channel) = (gateway.clone(), persona.into(), name.into(), channel.clone());
        let turns = std::array::from_fn(|_| Mutex::new(()));
        Self {
            gateway,
            persona,
            name,
            channel,
            options,
            smarthost,
            wake,
            access_token,
            turns,
            client,
            status,
            failed_fetches,
        }
    }

    pub fn secret(&self, variable: &str) -> Result<String, Trouble> {
        self.gateway.workspace.secret(variable).map_err(|error| Trouble::Refused(format!("{error:#}")))
    }

    /// Returns the shared HTTP client. It follows no redirects, because a redirect could leak the token.
    pub fn client(&self) -> Result<reqwest::Client, Trouble> {
        if let Some(client) = self.client.get() {
            return Ok(client.clone());
        }
        let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = builder.connect_timeout(CONNECT_TIME).timeout(REQUEST_TIME).build()?;
        Ok(self.client.get_or_init(|| client).clone())
    }

    /// Runs `request`, and retries it a few times if the service asks for a short wait.
    pub async fn patiently<T, F: Future<Output = Result<T, Trouble>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<T, Trouble> {
        let mut tries = 0;
        loop {
            tries += 1;
            match request().await {
                Err(Trouble::Failed(ref failure @ Failure::Temporary { retry_after: Some(wait), .. }))
                    if wait <= LONGEST_PATIENT_WAIT && tries < PATIENT_TRIES =>
                {
                    self.report_sending(Some(failure)).await;
                    tokio::time::sleep(wait).await;
                }
                result => {
                    if tries > 1 && result.is_ok() {
                        self.report_sending(None).await;
                    }
                    return result;
                }
            }
        }
    }

    /// Turns a failed fetch into `Ok(None)` once the failure is permanent or the retries are used up, so that one bad
    /// file does not block all later messages. A refused login stays an error.
    pub fn or_give_up<T>(&self, fetched: Result<T, Trouble>) -> Result<Option<T>, Trouble> {
        match fetched {
            Err(trouble @ Trouble::Refused(_)) => Err(trouble),
            Err(Trouble::Failed(failure))
                if !failure.is_permanent() && self.failed_fetches.fetch_add(1, Relaxed) < FETCH_TRIES =>
            {
                Err(failure.into())
            }
            fetched => Ok(fetched.ok()),
        }
    }

    /// Resets the retry count of [`Self::or_give_up`]. Call it once a message has been handled.
    pub fn forget_failed_fetches(&self) {
        self.failed_fetches.store(0, Relaxed);
    }

    pub async fn report_up(&self, account: &str) {
        let before = self.change(|it| (it.connected, it.account, it.error) = (true, Some(account.into()), None)).await;
        // The channel has recovered, so parcels that were waiting for a retry become due now.
        if before.is_some_and(|before| before.error.is_some()) {
            let lane =
                if matches!(self.channel, Channel::Imap(_)) { crate::contact::EMAIL } else { self.channel.kind() };
            store::insist(|| self.gateway.hub.hasten(lane)).await;
        }
    }

    pub async fn report_down(&self, trouble: &Trouble) {
        self.change(|it| (it.connected, it.error) = (false, Some(trouble.to_string()))).await;
        if let Trouble::Refused(why) = trouble {
            let text =
                format!("{}\nIt is tried again every few minutes. Other channels are not affected.", verbatim(why));
            self.notify("refused", format!("The channel {} cannot log in", self.name), text).await;
        }
    }

    /// Records the result of a send. A permanent failure concerns one recipient, so it is not a channel error.
    pub async fn report_sending(&self, failure: Option<&Failure>) {
        self.change(|it| it.send_error = failure.filter(|failure| !failure.is_permanent()).map(Failure::to_string))
            .await;
    }

    pub async fn notify(&self, topic: &str, subject: String, text: String) {
        let (topic, persona) =
            (format!("{} {topic}", state_key(&self.persona, &self.name)), Some(self.persona.clone()));
        if let Err(error) =
            self.gateway.notify(Notice { topic, quiet: Duration::from_hours(24), persona, subject, text }).await
        {
            tracing::error!(%error, "cannot tell the owner");
        }
    }

    /// Applies `change` and stores the status. Returns the previous status, or `None` if nothing changed.
    async fn change(&self, change: impl FnOnce(&mut ChannelStatus)) -> Option<ChannelStatus> {
        let mut status = self.status.lock().await;
        let before = status.clone();
        change(&mut status);
        if *status == before {
            return None;
        }
        if status.connected != before.connected || before.since.is_none() {
            status.since = Some(Utc::now());
        }
        match status.error.as_ref().or(status.send_error.as_ref()) {
            Some(error) => {
                tracing::warn!(persona = self.persona, channel = self.name, error, "a channel is in trouble")
            }
            None => tracing::info!(persona = self.persona, channel = self.name, "a channel is working"),
        }
        if let Err(error) = self.gateway.hub.set_state(&state_key(&self.persona, &self.name), status.clone()).await {
            tracing::error!(%error, "cannot record a channel's state");
        }
        Some(before)
    }
}
