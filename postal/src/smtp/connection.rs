//! Buffered I/O for one connection. Every wait for the client has a timeout and can be cancelled.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::Reply;

/// Four times what RFC 5321 §4.5.3.1.4 asks for, which leaves room for extensions.
pub const MAX_LINE: usize = 2048;
const BUFFER: usize = 16 << 10;
const FAREWELL: Duration = Duration::from_secs(2);
const LINGER: Duration = Duration::from_millis(100);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for S {}

/// Why a session ends.
pub enum End {
    Gone,
    Quit,
    Dismissed(Reply),
}

pub struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    /// Replies wait here while pipelined commands are left to read (RFC 2920 §3.2).
    unsent: Vec<u8>,
    patience: Patience,
}

struct Patience {
    idle: Duration,
    leave: CancellationToken,
}

impl Patience {
    async fn wait<T>(&self, work: impl Future<Output = io::Result<T>>) -> Result<T, End> {
        match self.leave.run_until_cancelled(timeout(self.idle, work)).await {
            Some(Ok(done)) => done.map_err(|_| End::Gone),
            Some(Err(_)) => Err(End::Dismissed(Reply::new(421, "4.4.2", "Idle for too long"))),
            None => Err(End::Dismissed(Reply::new(421, "4.3.2", "Closing the connection, try again later"))),
        }
    }
}

impl Connection {
    pub fn new(stream: impl Stream, idle: Duration, leave: CancellationToken) -> Self {
        let stream = BufReader::with_capacity(BUFFER, Box::new(stream) as Box<dyn Stream>);
        Self { stream, unsent: Vec::new(), patience: Patience { idle, leave } }
    }

    pub fn say(&mut self, line: impl std::fmt::Display) {
        self.unsent.extend_from_slice(format!("{line}\r\n").as_bytes());
    }

    /// Reads a line of up to [`MAX_LINE`] bytes. The result ends in LF unless the line is longer than that.
    pub async fn line(&mut self) -> Result<Vec<u8>, End> {
        if !self.stream.buffer().contains(&b'\n') {
            self.flush().await?;
        }
        let mut line = Vec::new();
        self.patience.wait((&mut self.stream).take(MAX_LINE as u64).read_until(b'\n', &mut line)).await?;
        if line.ends_with(b"\n") || line.len() == MAX_LINE { Ok(line) } else { Err(End::Gone) }
    }

    /// Waits for input and returns what is buffered. The bytes stay in the buffer until [`Self::consume`] is called.
    pub async fn chunk(&mut self) -> Result<&[u8], End> {
        self.flush().await?;
        match self.patience.wait(self.stream.fill_buf()).await? {
            [] => Err(End::Gone),
            chunk => Ok(chunk),
        }
    }

    pub fn consume(&mut self, length: usize) {
        self.stream.consume(length);
    }

    pub async fn flush(&mut self) -> Result<(), End> {
        if self.unsent.is_empty() { Ok(()) } else { self.patience.wait(send(&mut self.stream, &mut self.unsent)).await }
    }

    /// Starts TLS. Input buffered before the handshake is dropped, as an attacker could have injected it (RFC 3207 §6).
    pub async fn into_tls(self, acceptor: &TlsAcceptor) -> Option<Self> {
        let stream = self.patience.wait(acceptor.accept(self.stream.into_inner())).await.ok()?;
        Some(Self::new(stream, self.patience.idle, self.patience.leave))
    }

    pub async fn close(mut self, end: End) {
        match &end {
            End::Gone => {}
            End::Quit => self.say(Reply::new(221, "2.0.0", "Bye")),
            End::Dismissed(reply) => self.say(reply),
        }
        let farewell = async {
            send(&mut self.stream, &mut self.unsent).await?;
            self.stream.shutdown().await?;
            // Drain the input. Closing with unread input resets the connection, and the client might miss our reply.
            while matches!(end, End::Dismissed(_))
                && let length @ 1.. = timeout(LINGER, self.stream.fill_buf()).await??.len()
            {
                self.stream.consume(length);
            }
            io::Result::Ok(())
        };
        let _ = timeout(FAREWELL, farewell).await;
    }
}

/// Writes out `unsent`. This is cancel-safe: `unsent` always holds exactly the bytes that are not yet written.
async fn send(stream: &mut (impl AsyncWrite + Unpin), unsent: &mut Vec<u8>) -> io::Result<()> {
    while !unsent.is_empty() {
        match stream.write(unsent).await? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => drop(unsent.drain(..written)),
        }
    }
    stream.flush().await
}
