//! One gateway's WebSocket, in either version.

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
    /// Sent as an `auth_error`.
    Refused(&'static str),
    /// Likewise, for what the store turned down.
    Denied(String),
    Replaced,
    /// An order may have lifted what this socket was refused. A gateway that logs in again also sends what has waited.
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
    /// The customer's own domains at which it has been given an alias.
    domains: HashSet<String>,
    /// A key or an alias was turned down, or a mail put off.
    was_refused: Arc<AtomicBool>,
    /// From the first login on, with the task that feeds it.
    outlet: Option<(Arc<Outlet>, AbortOnDropHandle<()>)>,
    /// Submissions past the window wait here, unread.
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
            // What is being committed still gets its receipt.
            let _ = timeout(LAST_RECEIPTS, session.window.acquire_many(WINDOW_BYTES as u32)).await;
            (1001, "stopping")
        }
        End::Link(link::Error::Oversized) => (1009, "frame too large"),
        End::Link(link::Error::Malformed(Malformed(fault))) => (4401, fault),
        End::Link(_) => (1000, ""),
    };
    session.reader.close(code, reason).await;
}

/// Until the cluster knows that the socket has closed, an older one on another node gets no mail.
async fn leave_cluster(relay: Arc<Relay>, outlet: Arc<Outlet>) {
    let Some(cluster) = relay.store.cluster() else { return };
    // A node that stops gives up all its sockets at once.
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

    /// A socket with other keys stays open; the store keeps the blocked one from sending and receiving.
    fn obey(&self, blocked: &HashSet<String>) -> Result<(), End> {
        let is_blocked = |key: &PublicKey| blocked.contains(&key.to_string());
        if blocked.contains(&self.network) || !self.keys.is_empty() && self.keys.iter().all(is_blocked) {
            return Err(End::Denied("blocked".into()));
        }
        self.keys.iter().for_each(|key| self.relay.sessions.wake(*key));
        if self.was_refused.load(Relaxed) { Err(End::Reconsidered) } else { Ok(()) }
    }

    /// A gateway learns that a domain has been taken from it by logging in again.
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
            // Its stream ids may repeat, so they cannot tell a second copy from a second message.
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

/// A version 1 gateway waits only 20 s, so `sent` here means queued; a later failure reaches it as a bounce.
fn plain_result(stream_id: String, error: Option<String>) -> Control {
    let status = if error.is_some() { Status::Failed } else { Status::Sent };
    Control::RelayDeliveryResult { message_id: error.is_none().then(|| stream_id.clone()), stream_id, status, error }
}
