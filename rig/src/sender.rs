//! An SMTP client that pipelines, as large senders do.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

use crate::ledger::Ledger;
use crate::mail::Mail;

pub struct Sender {
    port: u16,
    source: Ipv4Addr,
    stream: Option<BufReader<TcpStream>>,
}

impl Sender {
    pub fn to(port: u16) -> Self {
        Self { port, source: Ipv4Addr::LOCALHOST, stream: None }
    }

    pub fn from(self, source: Ipv4Addr) -> Self {
        Self { source, ..self }
    }

    /// Offers a mail until it is accepted or permanently refused, without recording it in the ledger.
    pub async fn hand_over(&mut self, from: &str, to: &str, text: &str) -> u16 {
        loop {
            match self.transact_text(from, to, text).await {
                Ok(code @ (250 | 500..)) => return code,
                _ => self.stream = None,
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Offers a mail once, and records the SMTP code in the ledger. Returns that code, or 0 if the connection broke.
    pub async fn offer(&mut self, ledger: &Ledger, mail: &Mail) -> u16 {
        let code = self.transact(mail).await.unwrap_or(0);
        self.stream.take_if(|_| code != 250);
        ledger.settled_with(mail.number, code);
        code
    }

    /// Offers a mail until it is accepted or permanently refused.
    pub async fn insist(&mut self, ledger: &Ledger, mail: &Mail) {
        while !matches!(self.offer(ledger, mail).await, 250 | 500..) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Returns once the relay would take mail for `recipient`.
    pub async fn until_ready(port: u16, recipient: &str) -> anyhow::Result<()> {
        let commands = format!("MAIL FROM:<probe@rig.example>\r\nRCPT TO:<{recipient}>\r\n");
        let ready = async {
            while !matches!(Self::to(port).begin(&commands, 2).await, Ok(250)) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), ready).await.context("the gateway does not log in")
    }

    async fn transact(&mut self, mail: &Mail) -> io::Result<u16> {
        self.transact_text(&mail.sender(), &mail.recipient(), &mail.text()).await
    }

    async fn transact_text(&mut self, from: &str, to: &str, text: &str) -> io::Result<u16> {
        let commands = format!("MAIL FROM:<{from}>\r\nRCPT TO:<{to}>\r\nDATA\r\n");
        match self.begin(&commands, 3).await? {
            354 => self.say(&format!("{text}.\r\n"), 1).await,
            refusal => Ok(refusal),
        }
    }

    async fn begin(&mut self, commands: &str, replies: usize) -> io::Result<u16> {
        if self.stream.is_none() {
            let socket = TcpSocket::new_v4()?;
            socket.bind((self.source, 0).into())?;
            let stream = socket.connect((Ipv4Addr::LOCALHOST, self.port).into()).await?;
            stream.set_nodelay(true)?;
            self.stream = Some(BufReader::new(stream));
            for opening in ["", "EHLO rig.example\r\n"] {
                if let refusal @ 400.. = self.say(opening, 1).await? {
                    return Ok(refusal);
                }
            }
        }
        self.say(commands, replies).await
    }

    /// Sends `text` and reads up to `replies` replies. Returns the first error code, or else the last code.
    async fn say(&mut self, text: &str, mut replies: usize) -> io::Result<u16> {
        let stream = self.stream.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        stream.write_all(text.as_bytes()).await?;
        loop {
            let mut line = String::new();
            stream.read_line(&mut line).await?;
            let code = line.get(..3).and_then(|code| code.parse().ok()).ok_or(io::ErrorKind::UnexpectedEof)?;
            replies -= usize::from(line.get(3..4) != Some("-"));
            if replies == 0 || code >= 400 {
                return Ok(code);
            }
        }
    }
}
