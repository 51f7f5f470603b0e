//! One gateway's WebSocket session, in either protocol version.

mod feed;
mod login;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use postal::frame::control::{Control, Outcome, Status};
use postal::frame::link::{self, Incoming, Reader, Writer};
use postal::frame::stream::{PlainStart, Stream, SubmissionStart};
use postal::frame::{Malformed, Version, WINDOW, WINDOW_BYTES, random_id};
use postal::key::PublicKey;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use self::feed::Answer;
use crate::outlet::Outlet;
use crate::shared::{Relay, STORE_RETRY};
use crate::store::domains;
use crate::store::engine::run;
use crate::submit;

const LOGIN_WITHIN: Duration = Duration::from_secs(60);
const LAST_RECEIPTS: Duration = Duration::from_secs(5);

/// Why the relay ends a session.
enum End {
    /// The session was refused. The code is sent as an `auth_error`.
    Refused(&'static str),
    /// Like `Refused`, for a refusal that comes from the store.
    Denied(String),
    Replaced,
    /// An operator's order may have changed what this gateway is allowed, so the gateway must log in again. On logging
    /// in, the gateway also resubmits its deferred mail.
    Reconsidered,
    Stopping,
    Link(link::Error),
}

impl From<Malformed> for End {
    fn from(error: Malformed) -> Self {
        Self::Link(error.into())
    }
}

struct Session {
    relay: Arc<Relay>,
    network: String,
    writer: Writer,
    reader: Reader,
    challenge: Option<login::Pending>,
    keys: HashSet<PublicKey>,
    /// The customer's own domains at which this session has been given an alias.
    domains: HashSet<String>,
    /// Whether a key or an alias was refused, or a mail was deferred, in this session.
    was_refused: Arc<AtomicBool>,
    /// The socket's sending state and the task that feeds the socket. Set at the first login.
    outlet: Option<(Arc<Outlet>, AbortOnDropHandle<()>)>,
    /// Limits the bytes of submissions in progress. When the window is full, the session stops reading.
    window: Arc<Semaphore>,
}

pub async fn serve(relay: Arc<Relay>, network: String, (writer, reader): (Writer, Reader)) {
    let window = Arc::new(Semaphore::new(WINDOW_BYTES));
    let mut session = Session {
        relay,
        network,
        writer,
        reader,
        challenge: None,
        keys: HashSet::new(),
        domains: HashSet::new(),
        was_refused: Arc::default(),
        outlet: None,
        window,
    };
    let Err(end) = session.run().await;
    if let Some((outlet, _)) = session.outlet.take() {
        session.relay.sessions.detach(&outlet, session.keys.iter().copied());
        session.relay.tasks.spawn(leave_cluster(session.relay.clone(), outlet));
    }
    let (code, reason) = match end {
        End::Refused(code) => {
            session.relay.metrics.logins_refused.add(1);
            session.refuse(code.into()).await
        }
        End::Denied(code) => session.refuse(code).await,
        End::Replaced => (4400, "replaced"),
        End::Reconsidered => (1012, "log in again"),
        End::Stopping => {
            // Wait for submissions that are being committed, so that they still get their receipts.
            let _ = timeout(LAST_RECEIPTS, session.window.acquire_many(WINDOW_BYTES as u32)).await;
            (1001, "stopping")
        }
        End::Link(link::Error::Oversized) => (1009, "frame too large"),
        End::Link(link::Error::Malformed(Malformed(fault))) => (4401, fault),
        End::Link(_) => (1000, ""),
    };
    session.reader.close(code, reason).await;
}

/// Removes a closed socket from the cluster, with retries. Until then, an older socket on another node gets no mail.
async fn leave_cluster(relay: Arc<Relay>, outlet: Arc<Outlet>) {
    let Some(cluster) = relay.store.cluster() else { return };
    // Retries end at shutdown, because a stopping node gives up all its sockets at once.
    while !relay.stop.is_cancelled() && cluster.leave(&outlet.id).await.is_err() {
        tokio::time::sleep(Duration::from_millis(STORE_RETRY.unsigned_abs())).await;
    }
}

impl Session {
    async fn run(&mut self) -> Result<std::convert::Infallible, End> {
        let deadline = Instant::now() + LOGIN_WITHIN;
        let mut orders = self.relay.orders.subscribe();
        loop {
            let outlet = self.outlet.as_ref().map(|(outlet, _)| outlet.clone());
            let incoming = tokio::select! {
                incoming = self.reader.next() => incoming.map_err(End::Link)?,
                () = self.relay.stop.cancelled() => return Err(End::Stopping),
                Ok(()) = orders.changed() => {
                    self.obey(&orders.borrow_and_update())?;
                    self.check_domains().await?;
                    self.check_not_superseded().await?;
                    continue;
                }
                () = sleep_until(deadline), if self.keys.is_empty() => return Err(End::Refused("no_login")),
                Some(()) = async { outlet.as_ref()?.replaced.cancelled().await; Some(()) } => return Err(End::Replaced),
            };
            match (incoming, outlet.as_ref().map(|outlet| (outlet, outlet.version))) {
                (Incoming::Stream(stream), Some((_, version))) => self.submit(version, stream).await?,
                (Incoming::Read(id), Some((outlet, Version::One))) => feed::read_up_to(outlet, &self.relay, &id),
                (Incoming::Control(Control::Ack { id }), Some((outlet, Version::Two))) => {
                    feed::answer(outlet, &self.relay, &id, Answer::Taken)
                }
                (Incoming::Control(Control::Nack { id, permanent }), Some((outlet, Version::Two))) => {
                    feed::answer(outlet, &self.relay, &id, if permanent { Answer::Never } else { Answer::Later });
                }
                (Incoming::Control(_), Some((_, Version::One))) => return Err(End::Refused("invalid_message")),
                (Incoming::Control(control), _) => self.log_in(control).await?,
                (Incoming::Read(_) | Incoming::Stream(_), _) => {}
            }
        }
    }

    /// Reacts to an operator's order, and ends the session if its network or all its keys are blocked. If only some
    /// keys are blocked, the socket stays open and the store keeps those keys from sending and receiving.
    fn obey(&self, blocked: &HashSet<String>) -> Result<(), End> {
        let is_blocked = |key: &PublicKey| blocked.contains(&key.to_string());
        if blocked.contains(&self.network) || !self.keys.is_empty() && self.keys.iter().all(is_blocked) {
            return Err(End::Denied("blocked".into()));
        }
        self.keys.iter().for_each(|key| self.relay.sessions.wake(*key));
        if self.was_refused.load(Relaxed) { Err(End::Reconsidered) } else { Ok(()) }
    }

    /// Ends the session if one of its domains was removed. The gateway learns of the removal when it logs in again.
    async fn check_domains(&self) -> Result<(), End> {
        for domain in &self.domains {
            if matches!(run!(look_up self.relay.admin.engine, domains::proven(domain)), Ok(None)) {
                return Err(End::Reconsidered);
            }
        }
        Ok(())
    }

    async fn check_not_superseded(&self) -> Result<(), End> {
        match self.outlet.as_ref().and_then(|(outlet, _)| outlet.keeper.get()) {
            Some(keeper) => keeper.check(&self.relay).await.map_err(login::refused_or_unavailable),
            None => Ok(()),
        }
    }

    async fn refuse(&self, code: String) -> (u16, &'static str) {
        tracing::info!(network = self.network, code, "login refused");
        let close = if code == "rate_limited" { 4408 } else { 4401 };
        self.writer.control(&Control::AuthError { code }).await;
        (close, "login refused")
    }

    async fn submit(&mut self, version: Version, stream: Stream) -> Result<(), End> {
        let (id, start) = match version {
            Version::Two => (stream.id.clone(), stream.start::<SubmissionStart>()?),
            // Version 1 stream ids may repeat, so they cannot serve for deduplication. Use a random id instead.
            Version::One => match self.as_submission(&stream.start()?) {
                Some(start) => (random_id(), start),
                None => {
                    self.writer.control(&plain_result(stream.id, Some("not a mail address".into()))).await;
                    return Ok(());
                }
            },
        };
        let weight = stream.body.len().clamp(WINDOW_BYTES / WINDOW, WINDOW_BYTES) as u32;
        let room = self.window.clone().acquire_many_owned(weight).await;
        self.check_not_superseded().await?;
        let outlet = self.outlet.as_ref().map(|(outlet, _)| outlet.clone());
        let (relay, writer, network) = (self.relay.clone(), self.writer.clone(), self.network.clone());
        let (logged_in, was_refused) = (self.keys.contains(&start.key), self.was_refused.clone());
        self.relay.tasks.spawn(async move {
            let results = match (logged_in, stream.too_large) {
                (true, true) if stream.crowded_out => {
                    submit::all(&start.recipients, Status::Deferred, "the relay is busy with other large mail")
                }
                (false, _) => {
                    submit::all(&start.recipients, Status::Failed, "this key is not logged in on this connection")
                }
                (_, true) => submit::all(&start.recipients, Status::Failed, "the message is too large for the relay"),
                _ => {
                    let (keeper, name) = (outlet.as_ref().and_then(|it| it.keeper.get()), (start.key, id.clone()));
                    let (copy, purpose) = (keeper.map(|_| stream.body.clone()), stream.start().unwrap_or_default());
                    let results = submit::take(&relay, id, (start, purpose), stream.body, network).await;
                    if let (Some(keeper), Some(raw)) = (keeper, copy)
                        && let Err(error) = keeper.keep_submission(&relay, name, results.clone(), raw).await
                    {
                        tracing::warn!(%error, "no copy of a submission was kept");
                    }
                    results
                }
            };
            was_refused.fetch_or(results.iter().any(|outcome| outcome.status == Status::Deferred), Relaxed);
            let refusal = |outcome: &Outcome| (outcome.status != Status::Queued).then(|| outcome.detail.clone());
            let answer = match version {
                Version::One => plain_result(stream.id, results.iter().find_map(refusal)),
                Version::Two => Control::Receipt { id: stream.id, results },
            };
            writer.control(&answer).await;
            drop(room);
        });
        Ok(())
    }

    fn as_submission(&self, start: &PlainStart) -> Option<SubmissionStart> {
        let (mail_from, recipient) = (start.mail_from.parse().ok()?, start.rcpt_to.parse().ok()?);
        Some(SubmissionStart { key: *self.keys.iter().next()?, mail_from, recipients: vec![recipient] })
    }
}

/// Builds a version 1 delivery result. Such a gateway waits only 20 s, so `sent` here means queued, and a later failure
/// is reported as a bounce.
fn plain_result(stream_id: String, error: Option<String>) -> Control {
    let status = if error.is_some() { Status::Failed } else { Status::Sent };
    Control::RelayDeliveryResult { message_id: error.is_none().then(|| stream_id.clone()), stream_id, status, error }
}
