//! Version 1: a socket for each key, and no acknowledgement of inbound mail.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use postal::frame::Version;
use postal::frame::control::{Control, Role};
use postal::frame::link::{self, Incoming};
use postal::key::PublicKey;
use postal::rate::Limiter;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::dial::{self, Socket};
use super::inbound::Arrived;
use super::{Pauses, Refusal, RelayStatus, Uplink};

/// A version 1 relay bans an IP address for minutes after about ten logins in a minute. This limit allows eight.
const LOGINS_AT_ONCE: u32 = 4;
const LOGIN_PERIOD: Duration = Duration::from_secs(60);
const REPLACED: u16 = 4400;

struct Shared {
    uplink: Arc<Uplink>,
    intake: mpsc::Sender<Arrived>,
    logins: Limiter<()>,
    upgraded: mpsc::Sender<Socket>,
}

/// Runs until the relay turns out to speak version 2, and returns the socket on which it did.
pub async fn serve(uplink: &Arc<Uplink>, intake: &mpsc::Sender<Arrived>, first: Socket) -> Socket {
    let (upgraded, mut upgrades) = mpsc::channel(1);
    let logins = Limiter::new(LOGINS_AT_ONCE, LOGIN_PERIOD);
    let shared = Arc::new(Shared { uplink: uplink.clone(), intake: intake.clone(), logins, upgraded });
    let (mut first, mut sockets, mut personas) = (Some(first), HashMap::new(), uplink.gateway.personas.subscribe());
    loop {
        let all = uplink.gateway.personas.all();
        let keys: Vec<_> = all.iter().filter(|persona| persona.passport().is_ok()).map(|it| it.key()).collect();
        sockets.retain(|key, _| keys.contains(key));
        for key in keys {
            let socket = first.take_if(|socket| socket.challenge.public_key_base32 == key);
            sockets
                .entry(key)
                .or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(shared.clone().keep(key, socket))));
        }
        tokio::select! {
            Some(socket) = upgrades.recv() => return socket,
            _ = personas.changed() => shared.report().await,
        }
    }
}

impl Shared {
    async fn keep(self: Arc<Self>, key: PublicKey, mut first: Option<Socket>) {
        let mut pauses = self.uplink.pauses();
        loop {
            let dialled = match first.take() {
                Some(socket) => Ok(socket),
                None => self.dial(key).await,
            };
            let Err(error) = match dialled {
                Ok(socket) if socket.identity.is_some() => return drop(self.upgraded.send(socket).await),
                Ok(socket) => self.session(key, socket, &mut pauses).await,
                Err(error) => Err(error),
            };
            // Another gateway logged in with the same key. Reconnecting at once would make them evict each other.
            if matches!(error.downcast_ref(), Some(link::Error::Closed(Some(REPLACED)))) {
                pauses.make_longest();
            }
            match self.uplink.lines.is_empty() {
                true => self.uplink.report_down(format!("{error:#}")).await,
                false => tracing::warn!(
                    persona = key.persona_id(),
                    error = format!("{error:#}"),
                    "not logged in at the relay"
                ),
            }
            pauses.wait().await;
        }
    }

    async fn dial(&self, key: PublicKey) -> Result<Socket> {
        while !self.logins.allow(()) {
            tokio::time::sleep(LOGIN_PERIOD / LOGINS_AT_ONCE).await;
        }
        self.uplink.dial(key).await
    }

    async fn session(&self, key: PublicKey, socket: Socket, pauses: &mut Pauses) -> Result<Infallible> {
        let Socket { writer, mut reader, challenge, .. } = socket;
        ensure!(challenge.is_safe_to_sign(), "the relay asked for a signature over something other than a login");
        let persona = self.uplink.gateway.personas.get(&key.persona_id()).context("the persona is gone")?;
        let response = Control::AuthChallengeResponse {
            public_key_base32: key,
            signature_base64: persona.passport()?.sign(challenge.challenge_text.as_bytes()).into(),
            challenge_id: challenge.challenge_id,
            session_role: Some(Role::Inbound),
        };
        writer.control(&response).await;
        ensure!(
            matches!(dial::answer(&mut reader).await?, Control::AuthOk { .. }),
            "the relay did not answer the login"
        );
        pauses.reset();
        let line = self.uplink.lines.open(Version::One, writer, usize::MAX);
        line.carry([key]);
        self.report().await;
        loop {
            match reader.next().await? {
                Incoming::Stream(stream) => drop(self.intake.send(Arrived::Plain { stream, key }).await),
                Incoming::Control(Control::AuthError { code }) => return Err(dial::refused(&code)),
                Incoming::Control(result) => line.answer(result),
                Incoming::Read(_) => {}
            }
        }
    }

    async fn report(&self) {
        if !self.uplink.lines.is_empty() {
            let refused = self.uplink.gateway.personas.all().iter().flat_map(|it| Refusal::of_version_1(it)).collect();
            self.uplink
                .report_up(RelayStatus { connected: true, version: Some(Version::One), refused, ..Default::default() })
                .await;
        }
    }
}
