//! The dialogue with one client.

use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio_rustls::TlsAcceptor;

use super::admission::Seat;
use super::command::{self, Command};
use super::connection::{Connection, End};
use super::data::Decoder;
use super::{Handler, Reply, Settings, Transaction};
use crate::address::Address;
use crate::rate::Limiter;
use crate::{net, wire};

/// The limits on malformed commands, and on all commands (plus `max_recipients`), since the last accepted mail.
const MAX_MISTAKES: usize = 20;
const MAX_COMMANDS: usize = 2000;
/// More Received headers than this mean a loop (RFC 5321 §6.3).
const MAX_HOPS: usize = 100;
/// How much of a refused mail is read and discarded. A client reads our reply only after sending the whole mail.
const MAX_DISCARDED: usize = 128 << 20;

/// What all sessions share.
pub struct Service<H> {
    pub settings: Settings,
    pub hostname: String,
    pub tls: Option<TlsAcceptor>,
    pub mail_rate: Option<Limiter<IpAddr>>,
    pub handler: Arc<H>,
}

pub struct Session<H> {
    service: Arc<Service<H>>,
    seat: Seat,
    peer: IpAddr,
    tls: bool,
    helo: Option<String>,
    extended: bool,
    transaction: Option<Transaction>,
    commands: usize,
    mistakes: usize,
}

impl<H: Handler> Session<H> {
    pub fn new(service: Arc<Service<H>>, peer: IpAddr, seat: Seat) -> Self {
        Self {
            service,
            seat,
            peer,
            tls: false,
            helo: None,
            extended: false,
            transaction: None,
            commands: 0,
            mistakes: 0,
        }
    }

    pub async fn run(mut self, mut connection: Connection) {
        connection.say(format_args!("220 {} ESMTP Protege", self.service.hostname));
        let end = loop {
            match self.until_starttls(&mut connection).await {
                Ok(acceptor) => match Box::pin(connection.into_tls(&acceptor)).await {
                    Some(encrypted) => connection = encrypted,
                    None => return tracing::debug!(peer = %self.peer, "TLS handshake failed"),
                },
                Err(end) => break end,
            }
            (self.tls, self.helo, self.transaction) = (true, None, None);
        };
        // Free the connection slot first, because the client may reconnect as soon as it has our last reply.
        drop(self);
        connection.close(end).await;
    }

    async fn until_starttls(&mut self, connection: &mut Connection) -> Result<TlsAcceptor, End> {
        loop {
            let reply = match self.next_command(connection).await? {
                Command::Hello { name, extended } => {
                    (self.helo, self.extended, self.transaction) = (Some(name), extended, None);
                    connection.say(self.hello_reply());
                    continue;
                }
                Command::Mail { from, size } => self.mail(from, size),
                Command::Recipient(to) => self.recipient(to).await,
                Command::Data => self.data(connection).await?,
                Command::StartTls => match self.service.tls.clone().filter(|_| !self.tls) {
                    Some(acceptor) => {
                        connection.say(Reply::new(220, "2.0.0", "Ready for TLS"));
                        return connection.flush().await.map(|()| acceptor);
                    }
                    None => Reply::new(502, "5.5.1", "STARTTLS is not on offer"),
                },
                Command::Reset => {
                    self.transaction = None;
                    Reply::new(250, "2.0.0", "OK")
                }
                Command::Noop => Reply::new(250, "2.0.0", "OK"),
                Command::Verify => Reply::new(252, "2.5.0", "Cannot verify, but try sending"),
                Command::Help => Reply::new(214, "2.0.0", "EHLO HELO STARTTLS MAIL RCPT DATA RSET NOOP VRFY QUIT"),
                Command::Quit => return Err(End::Quit),
                Command::Http => return Err(End::Dismissed(Reply::new(421, "4.7.0", "This is SMTP, not HTTP"))),
            };
            connection.say(reply);
        }
    }

    /// Returns the next valid command, and replies to any malformed lines before it.
    async fn next_command(&mut self, connection: &mut Connection) -> Result<Command, End> {
        let mut inside_long_line = false;
        loop {
            self.commands += 1;
            if self.mistakes >= MAX_MISTAKES || self.commands > MAX_COMMANDS + self.service.settings.max_recipients {
                return Err(End::Dismissed(Reply::new(421, "4.7.0", "Too many commands without a mail")));
            }
            let line = connection.line().await?;
            let is_whole = line.ends_with(b"\n");
            if std::mem::replace(&mut inside_long_line, !is_whole) {
                continue;
            }
            let parsed = is_whole.then(|| command::parse(&line, &self.service.hostname));
            match parsed.unwrap_or_else(|| Err(Reply::new(500, "5.5.2", "Line too long"))) {
                Ok(command) => return Ok(command),
                Err(reply) => connection.say(reply),
            }
            self.mistakes += 1;
        }
    }

    fn hello_reply(&self) -> String {
        let Service { hostname, settings, tls, .. } = &*self.service;
        if !self.extended {
            return format!("250 {hostname}");
        }
        let starttls = if tls.is_some() && !self.tls { "250-STARTTLS\r\n" } else { "" };
        format!(
            "250-{hostname}\r\n250-PIPELINING\r\n250-SIZE {}\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n{starttls}\
             250 ENHANCEDSTATUSCODES",
            settings.max_message_size
        )
    }

    fn mail(&mut self, mail_from: Option<Address>, size: u64) -> Reply {
        let Some(helo) = self.helo.clone() else { return out_of_order("Send EHLO first") };
        if self.transaction.is_some() {
            return out_of_order("A mail is already under way");
        }
        if size > self.service.settings.max_message_size as u64 {
            return self.too_large();
        }
        if self.service.mail_rate.as_ref().is_some_and(|rate| !rate.allow(net::client_of(self.peer))) {
            return Reply::new(450, "4.7.1", "Too much mail from your address, try again later");
        }
        self.transaction =
            Some(Transaction { peer: self.peer, helo, tls: self.tls, mail_from, recipients: Vec::new() });
        Reply::new(250, "2.1.0", "OK")
    }

    async fn recipient(&mut self, to: Address) -> Reply {
        let Some(transaction) = &mut self.transaction else { return out_of_order("Send MAIL first") };
        if !transaction.recipients.contains(&to) {
            if transaction.recipients.len() >= self.service.settings.max_recipients {
                return Reply::new(452, "4.5.3", "Too many recipients");
            }
            if let Err(refusal) = contained(async { self.service.handler.recipient(transaction, &to).await }).await {
                return refusal;
            }
            transaction.recipients.push(to);
        }
        Reply::new(250, "2.1.5", "OK")
    }

    async fn data(&mut self, connection: &mut Connection) -> Result<Reply, End> {
        let Some(transaction) = self.transaction.take_if(|transaction| !transaction.recipients.is_empty()) else {
            return Ok(out_of_order("No recipient was accepted"));
        };
        connection.say("354 End with <CRLF>.<CRLF>");
        let outcome = match self.receive(connection, self.received_header(&transaction)).await? {
            Ok(raw) if wire::values(&raw, "Received").count() > MAX_HOPS => {
                Err(Reply::new(554, "5.4.6", "Too many hops, the mail is looping"))
            }
            Ok(raw) => {
                self.seat.begin_commit();
                contained(async { self.service.handler.message(transaction, raw).await }).await
            }
            Err(refusal) => Err(refusal),
        };
        self.seat.release(outcome.is_ok());
        Ok(outcome.map_or_else(std::convert::identity, |id| {
            (self.commands, self.mistakes) = (0, 0);
            Reply::new(250, "2.0.0", format!("Queued as {id}"))
        }))
    }

    async fn receive(&mut self, connection: &mut Connection, header: String) -> Result<Result<Vec<u8>, Reply>, End> {
        let limit = self.service.settings.max_message_size.saturating_add(header.len());
        let (mut raw, mut decoder) = (header.into_bytes(), Decoder::default());
        let mut ended;
        let refusal = loop {
            ended = read_chunk(connection, &mut decoder, &mut raw).await?;
            if raw.len() > limit {
                break self.too_large();
            } else if !self.seat.reserve(raw.len()).await {
                break Reply::new(452, "4.3.1", "Too many large mails at once, try again later");
            } else if ended {
                return Ok(Ok(raw));
            }
        };
        let mut size = std::mem::take(&mut raw).len();
        self.seat.release(false);
        while !ended && size <= limit.saturating_add(MAX_DISCARDED) {
            ended = read_chunk(connection, &mut decoder, &mut raw).await?;
            size += raw.len();
            raw.clear();
        }
        let refusal = if size > limit { self.too_large() } else { refusal };
        if ended { Ok(Err(refusal)) } else { Err(End::Dismissed(refusal)) }
    }

    /// Builds the Received header (RFC 5321 §4.4, RFC 3848). Recipients are left out, because one might be a Bcc.
    fn received_header(&self, Transaction { helo, peer, .. }: &Transaction) -> String {
        let protocol = match (self.extended, self.tls) {
            (_, true) => "ESMTPS",
            (true, false) => "ESMTP",
            (false, false) => "SMTP",
        };
        let (family, hostname) = (if peer.is_ipv6() { "IPv6:" } else { "" }, &self.service.hostname);
        let date = chrono::Utc::now().to_rfc2822();
        format!("Received: from {helo} ([{family}{peer}])\r\n\tby {hostname} with {protocol};\r\n\t{date}\r\n")
    }

    fn too_large(&self) -> Reply {
        Reply::new(552, "5.3.4", format!("Message is larger than {} bytes", self.service.settings.max_message_size))
    }
}

/// Reads and decodes one chunk into `raw`. Returns whether the mail ended in this chunk.
async fn read_chunk(connection: &mut Connection, decoder: &mut Decoder, raw: &mut Vec<u8>) -> Result<bool, End> {
    let chunk = connection.chunk().await?;
    let (end, length) = (decoder.feed(chunk, raw), chunk.len());
    connection.consume(end.unwrap_or(length));
    Ok(end.is_some())
}

fn out_of_order(text: &str) -> Reply {
    Reply::new(503, "5.5.1", text)
}

/// Turns a panic in the handler into a 451 reply, so that the client retries and the session continues.
async fn contained<T>(work: impl Future<Output = Result<T, Reply>>) -> Result<T, Reply> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| {
        tracing::error!("the SMTP handler panicked");
        Err(Reply::try_later())
    })
}
