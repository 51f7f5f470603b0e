//! An SMTP client that pipelines, as large senders do.

use std::io;
use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::ledger::Ledger;
use crate::mail::Mail;

pub struct Sender {
    port: u16,
    stream: Option<BufReader<TcpStream>>,
}

impl Sender {
    pub fn to(port: u16) -> Self {
        Self { port, stream: None }
    }

    /// Offers a mail once, and enters the answer in the ledger. 0 means that the connection broke.
    pub async fn offer(&mut self, ledger: &Ledger, mail: &Mail) -> u16 {
        let code = self.transact(mail).await.unwrap_or(0);
        self.stream.take_if(|_| code != 250);
        ledger.settled_with(mail.number, code);
        code
    }

    /// Offers it until it is accepted or refused for good.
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
        let commands = format!("MAIL FROM:<{}>\r\nRCPT TO:<{}>\r\nDATA\r\n", mail.sender(), mail.recipient());
        match self.begin(&commands, 3).await? {
            354 => self.say(&(mail.text() + ".\r\n"), 1).await,
            refusal => Ok(refusal),
        }
    }

    async fn begin(&mut self, commands: &str, replies: usize) -> io::Result<u16> {
        if self.stream.is_none() {
            let stream = TcpStream::connect(("127.0.0.1", self.port)).await?;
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

    /// The first refusal among the replies, or else the last code.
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
