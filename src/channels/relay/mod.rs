//! The link to a relay, which carries mail both ways (docs/relay-protocol.md).

pub(crate) mod account;
pub(crate) mod allowance;
mod claims;
pub(crate) mod copies;
mod dial;
mod inbound;
mod lines;
mod outbound;
mod status;
pub(crate) mod take_over;
mod version1;
mod version2;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use postal::frame::control::Role;
use postal::frame::{WINDOW, letter};
use postal::key::PublicKey;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::claims::Claims;
pub use self::claims::claim_now;
pub use self::dial::{Dialler, Socket};
use self::inbound::Arrived;
use self::lines::Lines;
pub use self::status::{Refusal, RelayStatus};
use super::pauses::Pauses;
use crate::config::RelayUrl;
use crate::gateway::Gateway;

#[deprecated = "it is now called `RelayStatus`"]
pub type Standing = RelayStatus;

const DRAIN_TIME: Duration = Duration::from_secs(5);

pub struct Uplink {
    gateway: Arc<Gateway>,
    /// The relay's nodes, never empty. `turn` selects the node that is in use.
    urls: Vec<RelayUrl>,
    turn: AtomicUsize,
    lines: Lines,
    /// False until the first attempt to log in has succeeded or failed.
    tried: watch::Sender<bool>,
    /// The status that was last stored.
    status: tokio::sync::Mutex<Option<RelayStatus>>,
    /// Cancelled once the relay has said that a standby has taken over.
    pub(crate) superseded: CancellationToken,
}

impl Uplink {
    /// Returns `None` if `relay.url` is not set.
    pub fn new(gateway: &Arc<Gateway>) -> Option<Arc<Self>> {
        let urls: Vec<_> = gateway.config.relay.urls().into_iter().cloned().collect();
        let (turn, lines, tried, status, superseded) = Default::default();
        (!urls.is_empty())
            .then(|| Arc::new(Self { gateway: gateway.clone(), urls, turn, lines, tried, status, superseded }))
    }

    fn url(&self) -> &RelayUrl {
        &self.urls[self.turn.load(Relaxed) % self.urls.len()]
    }

    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        self.publish(RelayStatus::default()).await;
        let (intake, arrivals) = mpsc::channel(WINDOW);
        let linked = stop.run_until_cancelled(self.keep_linked(intake));
        // Mail that has arrived is still committed during shutdown, because a version 1 relay will not resend it.
        let drained = async {
            tokio::select! {
                () = inbound::take_all(&self, arrivals) => {}
                () = stop.cancelled().then(|()| tokio::time::sleep(DRAIN_TIME)) => {}
            }
        };
        tokio::join!(linked, drained, stop.run_until_cancelled(copies::follow_erasures(&self.gateway)));
    }

    async fn keep_linked(self: &Arc<Self>, intake: mpsc::Sender<Arrived>) {
        let (mut pauses, mut personas) = (self.pauses(), self.gateway.personas.subscribe());
        loop {
            personas.mark_unchanged();
            match self.link(&intake, &mut pauses).await {
                Ok(()) => {
                    self.report_down("there is no persona to log in".into()).await;
                    personas.changed().await.ok();
                }
                Err(error) => {
                    self.report_down(format!("{error:#}")).await;
                    if error.is::<account::Superseded>() {
                        return self.superseded.cancel();
                    }
                    // Fail over to the next node at once, and back off only after every node has been tried.
                    if (self.turn.fetch_add(1, Relaxed) + 1).is_multiple_of(self.urls.len()) {
                        pauses.wait().await;
                    }
                }
            }
        }
    }

    /// Connects and serves until the connection fails. Returns `Ok` only if there is no key to log in or release.
    async fn link(self: &Arc<Self>, intake: &mpsc::Sender<Arrived>, pauses: &mut Pauses) -> Result<()> {
        let Some(key) = self.any_key().await? else { return Ok(()) };
        let mut socket = self.dial(key).await?;
        if socket.identity.is_none() {
            socket = version1::serve(self, intake, socket).await;
        }
        match version2::serve(self, intake, socket, pauses).await? {}
    }

    /// Returns a key with which to start a login. If no persona is left, it returns a key that has to be released.
    async fn any_key(&self) -> Result<Option<PublicKey>> {
        let personas = self.gateway.personas.all();
        match personas.iter().find_map(|persona| persona.passport().ok()) {
            Some(passport) => Ok(Some(passport.public_key())),
            None => Claims::any_to_release(&self.gateway, self.url()).await,
        }
    }

    async fn dial(&self, key: PublicKey) -> Result<Socket> {
        let dialler = Dialler::of(&self.gateway, self.url());
        let socket = dialler.dial(key, Role::Inbound).await?;
        account::confirm_domain(&self.gateway, self.url(), &socket, None).await?;
        dialler.pin(socket.identity.as_ref().map(|identity| identity.key)).await?;
        if let Some(identity) = &socket.identity {
            copies::request(&self.gateway, self.url(), identity.key).await?;
        }
        Ok(socket)
    }

    fn pauses(&self) -> Pauses {
        Pauses::new(self.gateway.config.retry)
    }
}

/// Returns the size of the largest stream that is accepted from a relay.
fn max_stream_bytes(gateway: &Gateway) -> usize {
    gateway.config.smtp.max_message_size + letter::OVERHEAD
}
