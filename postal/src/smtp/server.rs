//! Accepting connections.

use rustix::process::{Resource, getrlimit};
use std::io::Write;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::admission::Admission;
use super::connection::Connection;
use super::session::{Service, Session};
use super::{Handler, Settings};
use crate::net::client_of;
use crate::rate::Limiter;

/// The pause after a failed accept, as when the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Server {
    pub settings: Settings,
    pub hostname: String,
    /// STARTTLS is offered only if this is set.
    pub tls: Option<TlsAcceptor>,
    /// Whether the per-IP limits apply. The size limit and the overall limits always apply.
    pub rate_limits: bool,
}

impl Server {
    /// Serves until `stop` is cancelled. Mail that is being committed still gets its reply, then every client gets 421.
    pub async fn serve(self, listener: TcpListener, handler: Arc<impl Handler>, stop: CancellationToken) {
        let (service, admission) = self.prepare(handler);
        let sessions = TaskTracker::new();
        while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
            let Ok((stream, peer)) = accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept a connection"))
            else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (peer, leave) = (peer.ip().to_canonical(), stop.child_token());
            let Some(seat) = admission.admit(client_of(peer), leave.clone(), Instant::now()) else {
                tracing::debug!(%peer, "too many connections");
                let refusal = b"421 4.7.0 Too many connections, try again later\r\n";
                let _ = stream.into_std().and_then(|mut stream| stream.write(refusal));
                continue;
            };
            let _ = stream.set_nodelay(true);
            let connection = Connection::new(stream, service.settings.idle_timeout, leave);
            sessions.spawn(Session::new(service.clone(), peer, seat).run(connection));
        }
        drop(listener);
        sessions.close();
        sessions.wait().await;
    }

    /// Runs one session on any stream.
    pub async fn converse<S>(self, stream: S, peer: IpAddr, handler: Arc<impl Handler>)
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let ((service, admission), leave) = (self.prepare(handler), CancellationToken::new());
        if let Some(seat) = admission.admit(peer, leave.clone(), Instant::now()) {
            let connection = Connection::new(stream, service.settings.idle_timeout, leave);
            Session::new(service, peer, seat).run(connection).await;
        }
    }

    fn prepare<H>(self, handler: Arc<H>) -> (Arc<Service<H>>, Arc<Admission>) {
        let Self { settings, hostname, tls, rate_limits } = self;
        let per_client = if rate_limits { settings.max_connections_per_ip } else { usize::MAX };
        // Leave half of the file descriptors for the store and for outgoing connections, or no mail could be accepted.
        let half_the_files = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize / 2);
        let admission =
            Admission::new(settings.max_connections.min(half_the_files), per_client, settings.max_message_size);
        let mail_rate = rate_limits.then(|| Limiter::new(settings.mails_per_minute, Duration::from_secs(60)));
        (Arc::new(Service { settings, hostname, tls, mail_rate, handler }), admission)
    }
}
