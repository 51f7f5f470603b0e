//! Connects to a relay and checks its key against the pinned or configured key.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use postal::frame::control::{Challenge, Control, Role};
use postal::frame::link::{self, Incoming, Reader, Writer};
use postal::frame::login::{Identity, is_token};
use postal::frame::{Version, random_id};
use postal::key::PublicKey;
use tokio::time::timeout;

use super::{max_stream_bytes, status};
use crate::config::RelayUrl;
use crate::gateway::Gateway;
use crate::store;

pub(super) const PATIENCE: Duration = Duration::from_secs(20);

pub struct Dialler<'a> {
    gateway: &'a Gateway,
    url: &'a RelayUrl,
    /// The key that the operator expects.
    pub expected: Option<PublicKey>,
    /// Whether to ignore the pinned key and trust the key that the relay shows now.
    pub trust_anew: bool,
}

/// A connection that has been challenged and has yet to log in.
pub struct Socket {
    pub(super) writer: Writer,
    pub(super) reader: Reader,
    pub(super) challenge: Challenge,
    /// The relay's identity. A version 1 relay has none.
    pub identity: Option<Identity>,
}

impl<'a> Dialler<'a> {
    pub fn of(gateway: &'a Gateway, url: &'a RelayUrl) -> Self {
        Self { gateway, url, expected: gateway.config.relay.key, trust_anew: false }
    }

    /// Connects and obtains a login challenge. This changes no state here or at the relay.
    pub async fn dial(&self, key: PublicKey, role: Role) -> Result<Socket> {
        let max_bytes = max_stream_bytes(self.gateway);
        let connect =
            tokio_tungstenite::connect_async_with_config(self.url.as_str(), Some(link::config(max_bytes)), true);
        let connected = timeout(PATIENCE, connect).await.context("no answer");
        // The error is flattened to text, because its message already includes its causes.
        let connected = connected.and_then(|result| result.map_err(|error| anyhow!("{error}")));
        let (writer, mut reader) = link::split(connected.context("cannot connect")?.0);
        let nonce = random_id();
        writer.control(&challenge_request(key, role, nonce.clone())).await;
        let Control::AuthChallenge(mut challenge) = answer(&mut reader).await? else {
            bail!("the relay sent no challenge")
        };
        ensure!(challenge.public_key_base32 == key && is_token(&challenge.challenge_id), "the challenge is malformed");
        let identity = challenge.relay.take().filter(|_| challenge.protocol_version == Some(2));
        ensure!(identity.as_ref().is_none_or(|it| it.answers(&nonce)), "the relay does not hold the key that it names");
        self.check(identity.as_ref().map(|identity| identity.key)).await?;
        reader.allow_streams(if identity.is_some() { Version::Two } else { Version::One }, max_bytes);
        Ok(Socket { writer, reader, challenge, identity })
    }

    /// Returns the pinned key. Only a version 2 relay has a key, so the pin also prevents a downgrade to version 1.
    pub(super) async fn pinned(&self) -> store::Result<Option<PublicKey>> {
        Ok(self.gateway.hub.state::<Option<PublicKey>>(&self.pin_name()).await?.flatten())
    }

    pub async fn pin(&self, key: Option<PublicKey>) -> store::Result<()> {
        if self.pinned().await? != key {
            self.gateway.hub.set_state(&self.pin_name(), key).await?;
        }
        Ok(())
    }

    /// Returns the state key of the pin. All nodes must show the same key, so they share the pin of `relay.url`.
    fn pin_name(&self) -> String {
        let url = self.falls_back_from().unwrap_or(self.url);
        format!("relay key {}:{}", url.host(), url.port())
    }

    fn falls_back_from(&self) -> Option<&RelayUrl> {
        let relay = &self.gateway.config.relay;
        relay.url.as_ref().filter(|first| *first != self.url && relay.fallback_urls.contains(self.url))
    }

    async fn check(&self, met: Option<PublicKey>) -> Result<()> {
        let pinned = self.pinned().await?.filter(|_| !self.trust_anew);
        let Some(known) = self.expected.or(pinned).filter(|known| Some(*known) != met) else { return Ok(()) };
        let fault = match met {
            Some(met) => format!("the relay's key is {met}, not {known}"),
            None => "the relay offers only version 1, but is known to speak version 2".into(),
        };
        if let Some(first) = self.falls_back_from() {
            bail!("{fault}; relay.fallback_urls may list only nodes of the relay at {first}");
        }
        let remedy = match self.expected {
            Some(_) => "correct relay.key".into(),
            None => format!("run `protege relay bootstrap --relay-ws-url {} --trust-anew`", self.url),
        };
        bail!("{fault}; if its operator confirms the change, {remedy}")
    }
}

impl Socket {
    pub fn check_domain(&self, ours: &str) -> Result<()> {
        match self.identity.as_ref().map(|identity| &identity.mail_domain).filter(|theirs| *theirs != ours) {
            Some(theirs) => {
                bail!("the relay serves {theirs:?}, but mail_domain is {ours:?}; run `protege relay bootstrap`")
            }
            None => Ok(()),
        }
    }
}

/// Builds the challenge request. It offers version 2 in fields that a version 1 relay ignores.
pub(super) fn challenge_request(key: PublicKey, session_role: Role, nonce: String) -> Control {
    let (protocol_version, client_nonce) = (Some(2), Some(nonce));
    Control::AuthChallengeRequest { public_key_base32: key, session_role, protocol_version, client_nonce }
}

/// Reads the next control message from a socket that carries no mail yet.
pub(super) async fn answer(reader: &mut Reader) -> Result<Control> {
    match timeout(PATIENCE, reader.next()).await.context("the relay does not answer")?? {
        Incoming::Control(Control::AuthError { code }) => Err(refused(&code)),
        Incoming::Control(control) => Ok(control),
        _ => bail!("the relay sent mail before a login"),
    }
}

pub(super) fn refused(code: &str) -> anyhow::Error {
    if code == postal::frame::account::SUPERSEDED {
        return super::account::Superseded.into();
    }
    anyhow!("the relay refused the login: {}", status::explain(code))
}
