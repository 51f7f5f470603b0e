//! Sending all mail through one server (a smarthost), over a small pool of connections.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::TlsParameters;
use lettre::transport::smtp::extension::ClientId;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use url::Url;

use super::connection::{Connection, PATIENCE};
use super::{Outcome, replies};
use crate::address::Address;
use crate::retry::Failure;
use crate::wire;

/// Providers limit the connections of one client; Postfix allows 50.
const MAX_CONNECTIONS: usize = 16;
/// Microsoft allows three connections per mailbox. One is left free for the people who use the mailbox.
const MAILBOX_CONNECTIONS: usize = 2;
const KEEP_IDLE: Duration = Duration::from_secs(5);

/// An error in the smarthost URL. The message never includes the URL, which might hold a password.
#[derive(Debug, thiserror::Error)]
#[error("the smarthost URL {0}")]
pub struct InvalidSmarthost(String);

/// The result of submitting one mail to a smarthost.
#[non_exhaustive]
pub struct Receipt {
    /// One outcome for each recipient, in order.
    pub outcomes: Vec<Outcome>,
    /// The id that the server gave the mail. Some servers replace the Message-ID and use this id before the `@`.
    pub given_id: Option<String>,
}

pub(super) enum Security {
    Plain,
    StartTls(TlsParameters),
    Implicit(TlsParameters),
}

pub struct Smarthost {
    host: String,
    port: u16,
    helo: ClientId,
    credentials: Mutex<Option<Credentials>>,
    mechanisms: &'static [Mechanism],
    pub(super) security: Security,
    pub(super) patience: Duration,
    turns: Semaphore,
    pool: Arc<Mutex<Pool>>,
}

#[derive(Default)]
struct Pool {
    idle: Vec<(Instant, Connection)>,
    is_swept: bool,
}

impl Smarthost {
    /// Creates a client for `smtp://host`, `smtp://host?tls=required` or `smtps://host`. `credentials` is a user name
    /// and a password.
    pub fn new(url: &str, helo: &str, credentials: Option<(String, String)>) -> Result<Self, InvalidSmarthost> {
        let invalid = |problem: &str| InvalidSmarthost(problem.into());
        let malformed = || invalid("must be smtp://host:port, smtp://host:port?tls=required or smtps://host:port");
        let url = Url::parse(&url.trim().to_lowercase()).map_err(|_| malformed())?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("must not hold a name or password; give those by environment variable"));
        }
        let host = url.host_str().filter(|_| matches!(url.path(), "" | "/")).ok_or_else(malformed)?;
        let host = host.trim_matches(['[', ']']).to_string();
        let tls = || TlsParameters::new(host.clone()).map_err(|error| invalid(&format!("cannot be used: {error}")));
        let (security, usual_port) = match (url.scheme(), url.query()) {
            ("smtp", None) => (Security::Plain, 25),
            ("smtp", Some("tls=required")) => (Security::StartTls(tls()?), 587),
            ("smtps", None | Some("tls=required")) => (Security::Implicit(tls()?), 465),
            _ => return Err(malformed()),
        };
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if credentials.is_some() && matches!(security, Security::Plain) && !is_local {
            return Err(invalid("would send the password unencrypted; add ?tls=required, or use smtps://"));
        }
        let connections = if is_at(&host, "office365.com") { MAILBOX_CONNECTIONS } else { MAX_CONNECTIONS };
        Ok(Self {
            host,
            port: url.port().unwrap_or(usual_port),
            helo: ClientId::Domain(helo.into()),
            credentials: credentials.map(|(name, password)| Credentials::new(name, password)).into(),
            mechanisms: &[Mechanism::Plain, Mechanism::Login],
            security,
            patience: PATIENCE,
            turns: Semaphore::new(connections),
            pool: Arc::default(),
        })
    }

    /// Logs in with XOAUTH2, using the password as an OAuth access token.
    pub fn with_xoauth2(self) -> Self {
        Self { mechanisms: &[Mechanism::Xoauth2], ..self }
    }

    /// Limits the pool to the few connections that a provider allows for one mailbox.
    pub fn for_one_mailbox(self) -> Self {
        Self { turns: Semaphore::new(MAILBOX_CONNECTIONS), ..self }
    }

    /// Replaces the credentials for new connections.
    pub fn renew_credentials(&self, name: String, password: String) {
        // A smarthost that was created without credentials may be unencrypted, so it must not be given any later.
        self.credentials.lock().iter_mut().for_each(|old| *old = Credentials::new(name.clone(), password.clone()));
    }

    /// Sends the mail and returns one outcome for each of `to`, in order.
    pub async fn send(&self, from: Option<&Address>, to: &[Address], raw: &[u8]) -> Vec<Outcome> {
        self.submit(from, to, raw).await.outcomes
    }

    pub async fn submit(&self, from: Option<&Address>, to: &[Address], raw: &[u8]) -> Receipt {
        let _turn = self.turns.acquire().await;
        let mut raw = wire::with_crlf(raw);
        // Postmark replaces the Message-ID unless it is asked not to.
        if is_at(&self.host, "postmarkapp.com") {
            raw = [b"X-PM-KeepID: true\r\n", &*raw].concat().into();
        }
        let kept = self.pool.lock().idle.pop();
        if let Some((_, mut connection)) = kept {
            let outcomes = connection.send(from, to, &raw).await;
            if !connection.was_stale() {
                return self.finish(connection, outcomes);
            }
        }
        match self.connect().await {
            Ok(mut connection) => {
                let outcomes = connection.send(from, to, &raw).await;
                self.finish(connection, outcomes)
            }
            Err(failure) => Receipt { outcomes: vec![Err(failure); to.len()], given_id: None },
        }
    }

    fn finish(&self, connection: Connection, outcomes: Vec<Outcome>) -> Receipt {
        let given_id = connection.acceptance().and_then(replies::given_id);
        self.keep(connection);
        Receipt {
            outcomes: outcomes.into_iter().map(|it| it.map_err(replies::defer_quota_failure)).collect(),
            given_id,
        }
    }

    /// Connects and logs in, and sends nothing.
    pub async fn check(&self) -> Outcome {
        self.connect().await.map(Connection::close)
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let implicit = if let Security::Implicit(tls) = &self.security { Some(tls.clone()) } else { None };
        let mut connection = Connection::open((&self.host, self.port), &self.helo, implicit, self.patience).await?;
        if let Security::StartTls(tls) = &self.security {
            connection.start_tls(tls.clone(), &self.helo).await?;
        }
        let credentials = self.credentials.lock().clone();
        if let Some(credentials) = credentials {
            connection.log_in(self.mechanisms, &credentials).await?;
        }
        Ok(connection)
    }

    fn keep(&self, connection: Connection) {
        if connection.is_reusable() {
            let mut pool = self.pool.lock();
            pool.idle.push((Instant::now(), connection));
            if !std::mem::replace(&mut pool.is_swept, true) {
                tokio::spawn(sweep(self.pool.clone()));
            }
        }
    }
}

fn is_at(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
}

/// Closes connections that have been idle too long, and returns once the pool is empty.
async fn sweep(pool: Arc<Mutex<Pool>>) {
    loop {
        tokio::time::sleep(KEEP_IDLE).await;
        let mut pool = pool.lock();
        let unused = pool.idle.extract_if(.., |(since, _)| since.elapsed() >= KEEP_IDLE);
        unused.for_each(|(_, connection)| connection.close());
        if pool.idle.is_empty() {
            pool.is_swept = false;
            return;
        }
    }
}
