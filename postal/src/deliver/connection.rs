//! One outgoing SMTP connection, with a deadline on every step and an outcome for each recipient.

use std::net::IpAddr;
use std::time::Duration;

use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::{ClientId, Extension};
use lettre::transport::smtp::response::Response;

use super::Outcome;
use crate::address::Address;
use crate::retry::Failure;
use crate::wire;

/// How long a server may take over one command.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// The reply to a mail's data gets a longer timeout, because giving up then risks a duplicate (RFC 5321 §4.5.3.2.6).
const FINAL_PATIENCE_FACTOR: u32 = 10;
const SLOWEST_BYTES_PER_SECOND: u64 = 20_000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_DETAIL: usize = 500;

/// Returns the SMTP reply code that a failure quotes, or `None` if the connection itself failed.
pub fn reply_code(failure: &Failure) -> Option<u16> {
    failure.to_string().split_once(" error (")?.1.get(..3)?.parse().ok()
}

pub struct Connection {
    smtp: AsyncSmtpConnection,
    peer: Peer,
    /// Whether the server has agreed to the latest MAIL command.
    began: bool,
    /// The text with which the server has accepted the latest mail.
    acceptance: Option<String>,
}

struct Peer {
    name: String,
    patience: Duration,
    /// Whether client and server still agree on the state of the SMTP session.
    in_step: bool,
}

impl Peer {
    /// Runs one step with a timeout. Only a 5xx reply about the mail is permanent, never a connection error.
    async fn wait<T>(&mut self, step: Step, work: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
        let limit = match step {
            Step::Content(size) => {
                self.patience * FINAL_PATIENCE_FACTOR + Duration::from_secs(size as u64 / SLOWEST_BYTES_PER_SECOND)
            }
            _ => self.patience,
        };
        let (code, problem) = match tokio::time::timeout(limit, work).await {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(error)) => (error.status().map(u16::from), error.to_string()),
            Err(_) => (None, format!("no answer in {} s", limit.as_secs())),
        };
        self.in_step &= code.is_some_and(|code| code != 421);
        let problem: String = problem.chars().filter(|c| !c.is_control()).take(MAX_DETAIL).collect();
        let detail = format!("{}: {problem}", self.name);
        match (step, code) {
            // These codes ask for a login or for TLS (RFC 4954 §6). The operator can fix that, so the mail is retried.
            (Step::Setup, _) | (_, Some(530 | 534 | 535 | 538)) => Err(Failure::temporary(detail)),
            // Status 5.7.25 means that our IP address lacks reverse DNS (RFC 7372), which the operator can also fix.
            (_, Some(500..)) if problem.contains("5.7.25") => Err(Failure::temporary(detail)),
            (_, Some(500..)) => Err(Failure::permanent(detail)),
            _ => Err(Failure::temporary(detail)),
        }
    }
}

#[derive(Clone, Copy)]
enum Step {
    Setup,
    Command,
    Content(usize),
}

impl Connection {
    /// Connects and says EHLO, inside TLS if `implicit_tls` is given.
    pub async fn open(
        server: (&str, u16),
        helo: &ClientId,
        implicit_tls: Option<TlsParameters>,
        patience: Duration,
    ) -> Result<Self, Failure> {
        Self::open_from(None, server, helo, implicit_tls, patience).await
    }

    /// Connects like [`Self::open`], from the local address `source` if given.
    pub async fn open_from(
        source: Option<IpAddr>,
        (host, port): (&str, u16),
        helo: &ClientId,
        implicit_tls: Option<TlsParameters>,
        patience: Duration,
    ) -> Result<Self, Failure> {
        let mut peer = Peer { name: format!("{host} port {port}"), patience, in_step: true };
        let connect =
            AsyncSmtpConnection::connect_tokio1((host, port), Some(CONNECT_TIMEOUT), helo, implicit_tls, source);
        Ok(Self { smtp: peer.wait(Step::Setup, Box::pin(connect)).await?, peer, began: false, acceptance: None })
    }

    pub fn offers_tls(&self) -> bool {
        self.smtp.can_starttls()
    }

    pub async fn start_tls(&mut self, tls: TlsParameters, helo: &ClientId) -> Result<(), Failure> {
        self.peer.wait(Step::Setup, Box::pin(self.smtp.starttls(tls, helo))).await
    }

    pub async fn log_in(&mut self, mechanisms: &[Mechanism], credentials: &Credentials) -> Result<(), Failure> {
        self.peer.wait(Step::Setup, self.smtp.auth(mechanisms, credentials)).await.map(drop)
    }

    /// Returns the certificate chain from the TLS handshake, with the server's own certificate first.
    pub fn certificates(&self) -> Vec<Vec<u8>> {
        self.smtp.certificate_chain().unwrap_or_default()
    }

    pub fn is_reusable(&self) -> bool {
        self.peer.in_step
    }

    /// Returns whether the last `send` found the connection closed before any of the mail was sent.
    pub fn was_stale(&self) -> bool {
        !self.peer.in_step && !self.began
    }

    pub fn acceptance(&self) -> Option<&str> {
        self.acceptance.as_deref()
    }

    /// Sends one mail and returns an outcome for each recipient. `raw` must have CRLF line ends.
    pub async fn send(&mut self, from: Option<&Address>, to: &[Address], raw: &[u8]) -> Vec<Outcome> {
        let mut outcomes = vec![Ok(()); to.len()];
        if let Err(failure) = self.transact(from, to, raw, &mut outcomes).await {
            outcomes.iter_mut().filter(|outcome| outcome.is_ok()).for_each(|outcome| *outcome = Err(failure.clone()));
        }
        if self.began && self.peer.in_step && outcomes.iter().all(Result::is_err) {
            self.peer.in_step = self.command("RSET").await.is_ok();
        }
        outcomes
    }

    /// Runs one SMTP transaction and marks refused recipients in `outcomes`. An error applies to all other recipients.
    async fn transact(
        &mut self,
        from: Option<&Address>,
        to: &[Address],
        raw: &[u8],
        outcomes: &mut [Outcome],
    ) -> Outcome {
        let offers = |extension| self.smtp.server_info().supports_feature(extension);
        let (utf8, eight_bit) = (offers(Extension::SmtpUtfEight), offers(Extension::EightBitMime));
        let is_ascii = |address: &Address| address.as_str().is_ascii();
        let needs_utf8 = !from.into_iter().chain(to).all(is_ascii) || !wire::split(raw).0.is_ascii();
        let no_utf8 = Failure::permanent(format!("{}: does not take addresses beyond ASCII", self.peer.name));
        (self.began, self.acceptance) = (false, None);
        if !utf8 && !from.is_none_or(is_ascii) {
            return Err(no_utf8);
        }
        let body = if eight_bit && !raw.is_ascii() { " BODY=8BITMIME" } else { "" };
        let international = if utf8 && needs_utf8 { " SMTPUTF8" } else { "" };
        self.command(&format!("MAIL FROM:<{}>{body}{international}", from.map_or("", Address::as_str))).await?;
        self.began = true;
        for (address, outcome) in to.iter().zip(outcomes.iter_mut()) {
            *outcome = match utf8 || is_ascii(address) {
                true => self.command(&format!("RCPT TO:<{address}>")).await.map(drop),
                false => Err(no_utf8.clone()),
            };
            if !self.peer.in_step {
                return outcome.clone();
            }
        }
        if outcomes.iter().all(Result::is_err) {
            return Ok(());
        }
        let go_on = self.command("DATA").await?;
        self.expect(&go_on, 3)?;
        let verdict = self.peer.wait(Step::Content(raw.len()), self.smtp.message_iter(raw.chunks(64 << 10))).await?;
        self.expect(&verdict, 2)?;
        self.acceptance = Some(verdict.message().collect::<Vec<_>>().join(" "));
        Ok(())
    }

    async fn command(&mut self, line: &str) -> Result<Response, Failure> {
        self.peer.wait(Step::Command, self.smtp.command(format!("{line}\r\n"))).await
    }

    fn expect(&mut self, response: &Response, class: u16) -> Outcome {
        self.peer.in_step &= u16::from(response.code()) / 100 == class;
        let unexpected = || Failure::temporary(format!("{}: unexpected reply {}", self.peer.name, response.code()));
        self.peer.in_step.then_some(()).ok_or_else(unexpected)
    }

    /// Sends QUIT in the background, so the caller does not wait for the reply.
    pub fn close(mut self) {
        if self.peer.in_step {
            tokio::spawn(async move { self.command("QUIT").await.map(drop) });
        }
    }
}
