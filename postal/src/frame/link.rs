//! A WebSocket split into a reader and a writer that never block each other, with heartbeats.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Sink, SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_util::task::AbortOnDropHandle;

use super::control::Control;
use super::stream::{Assembler, Stream};
use super::{Frame, Malformed, Version, WINDOW, json};

const HEARTBEAT: Duration = Duration::from_secs(25);
const SILENCE: Duration = Duration::from_secs(75);
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the connection was closed{}", .0.map(|code| format!(" with code {code}")).unwrap_or_default())]
    Closed(Option<u16>),
    #[error("the other end fell silent")]
    Silent,
    #[error("a frame was too large")]
    Oversized,
    #[error("protocol error: {0}")]
    Malformed(#[from] Malformed),
    #[error("{0}")]
    Socket(Box<tungstenite::Error>),
}

#[derive(Debug)]
pub enum Incoming {
    Control(Control),
    Stream(Stream),
    /// The peer has read everything up to the end of this version 1 stream.
    Read(String),
}

#[derive(Clone)]
pub struct Writer {
    controls: mpsc::Sender<Message>,
    streams: mpsc::Sender<(Version, Stream)>,
}

/// The reading half. Dropping the reader closes the socket.
pub struct Reader {
    messages: Pin<Box<dyn futures_util::Stream<Item = tungstenite::Result<Message>> + Send + Sync>>,
    /// `None` before login, because an unauthenticated peer may not send mail.
    streams: Option<(Version, Assembler)>,
    heard: Instant,
    writer: Writer,
    writing: AbortOnDropHandle<()>,
}

/// Returns WebSocket settings with small buffers, since a relay holds thousands of sockets. A frame larger than
/// `max_frame` is refused as soon as its header is read.
pub fn config(max_frame: usize) -> WebSocketConfig {
    let config = WebSocketConfig::default().read_buffer_size(8 << 10).write_buffer_size(32 << 10);
    config.max_write_buffer_size(1 << 20).max_frame_size(Some(max_frame)).max_message_size(Some(max_frame))
}

pub fn split<S: AsyncRead + AsyncWrite + Send + Unpin + 'static>(socket: WebSocketStream<S>) -> (Writer, Reader) {
    let (sink, messages) = socket.split();
    // The channel can hold the acknowledgements for a full window, so two well-behaved peers cannot deadlock.
    let (controls, waiting_controls) = mpsc::channel(2 * WINDOW);
    let (streams, waiting_streams) = mpsc::channel(WINDOW);
    let writer = Writer { controls, streams };
    let writing = AbortOnDropHandle::new(tokio::spawn(async move {
        write(sink, waiting_controls, waiting_streams).await.ok();
    }));
    (writer.clone(), Reader { messages: Box::pin(messages), streams: None, heard: Instant::now(), writer, writing })
}

/// Writes return no errors. The reader reports a dead socket, and unacknowledged streams are sent again.
impl Writer {
    pub async fn control(&self, control: &Control) {
        // The timeout keeps a peer that sends but never reads from blocking the caller forever.
        let _ = self.controls.send_timeout(Message::text(json(control)), SILENCE).await;
    }

    pub async fn stream(&self, version: Version, stream: Stream) {
        let _ = self.streams.send((version, stream)).await;
    }
}

impl Reader {
    pub fn allow_streams(&mut self, version: Version, max_bytes: usize) {
        self.streams.get_or_insert_with(|| (version, Assembler::new(max_bytes)));
    }

    /// Makes large incoming streams reserve their bytes from `memory`, a budget that many sockets share.
    pub fn share_memory(&mut self, memory: &Arc<Semaphore>) {
        if let Some((_, assembler)) = &mut self.streams {
            assembler.shared = Some(memory.clone());
        }
    }

    /// Returns the next message from the peer. This method is cancel-safe.
    pub async fn next(&mut self) -> Result<Incoming, Error> {
        loop {
            let message = tokio::time::timeout_at(self.heard + SILENCE, self.messages.next()).await;
            self.heard = Instant::now();
            match message.map_err(|_| Error::Silent)? {
                Some(Ok(Message::Text(text))) => {
                    let control =
                        serde_json::from_str(&text).map_err(|_| Malformed("unknown or incomplete message"))?;
                    return Ok(Incoming::Control(control));
                }
                Some(Ok(Message::Binary(bytes))) => {
                    let frame = Frame::decode(&bytes)?;
                    let agreed = self.streams.as_mut().filter(|(version, _)| *version == frame.version);
                    if let Some(stream) = agreed.ok_or(Malformed("a frame without a login"))?.1.push(frame)? {
                        return Ok(Incoming::Stream(stream));
                    }
                }
                Some(Ok(Message::Pong(id))) if !id.is_empty() => {
                    return Ok(Incoming::Read(String::from_utf8_lossy(&id).into()));
                }
                Some(Ok(Message::Close(close))) => return Err(Error::Closed(close.map(|close| close.code.into()))),
                Some(Ok(_)) => {}
                Some(Err(tungstenite::Error::Capacity(_))) => return Err(Error::Oversized),
                Some(Err(error)) => return Err(Error::Socket(error.into())),
                None => return Err(Error::Closed(None)),
            }
        }
    }

    /// Sends the queued text messages, and then a close frame with `code`.
    pub async fn close(self, code: u16, reason: &'static str) {
        let close = Message::Close(Some(CloseFrame { code: code.into(), reason: reason.into() }));
        if self.writer.controls.try_send(close).is_ok() {
            let _ = timeout(FAREWELL, self.writing).await;
        }
    }
}

async fn write(
    mut sink: impl Sink<Message, Error = tungstenite::Error> + Unpin,
    mut controls: mpsc::Receiver<Message>,
    mut streams: mpsc::Receiver<(Version, Stream)>,
) -> tungstenite::Result<()> {
    let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            _ = heartbeat.tick() => sink.feed(Message::Ping(Default::default())).await?,
            Some(message) = controls.recv() => match message {
                Message::Close(_) => return sink.send(message).await,
                _ => sink.feed(message).await?,
            },
            Some((version, stream)) = streams.recv() => {
                for frame in stream.frames(version) {
                    sink.feed(Message::binary(frame.encode())).await?;
                }
                // Version 1 has no acknowledgement, but every WebSocket answers a ping (RFC 6455 §5.5.2).
                if version == Version::One {
                    sink.feed(Message::Ping(stream.id.into())).await?;
                }
            }
        }
        if controls.is_empty() && streams.is_empty() {
            sink.flush().await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
    use tokio_tungstenite::tungstenite::protocol::Role;

    use super::*;
    use crate::frame::MAX_FRAME;

    async fn end(pipe: DuplexStream, role: Role) -> (Writer, Reader) {
        split(WebSocketStream::from_raw_socket(pipe, role, Some(config(MAX_FRAME))).await)
    }

    #[tokio::test]
    async fn both_ends_may_send_more_than_the_pipe_holds() {
        let (near, far) = duplex(1024);
        let stream = Stream::new("s", &(), vec![1; 300_000]);
        let exchange = async |(writer, mut reader): (Writer, Reader)| {
            reader.allow_streams(Version::Two, 300_000);
            writer.stream(Version::Two, stream.clone()).await;
            assert!(matches!(reader.next().await, Ok(Incoming::Stream(read)) if read == stream));
            reader
        };
        tokio::join!(exchange(end(near, Role::Client).await), exchange(end(far, Role::Server).await));
    }

    #[tokio::test]
    async fn an_oversized_frame_is_refused_at_its_header() {
        let (mut near, far) = duplex(1024);
        let (_, mut reader) = end(far, Role::Server).await;
        near.write_all(&[&[0x82, 0xff][..], &(MAX_FRAME as u64 + 1).to_be_bytes(), &[0; 4]].concat()).await.unwrap();
        assert!(matches!(reader.next().await, Err(Error::Oversized)));
    }
}
