//! The gateway socket: hello, heartbeats, and a new or a resumed session.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::Discord;
use super::inbox::Inbox;
use crate::channels::connector::{Connector, Trouble};
use crate::envelope::Cursor;

const DISPATCH: u8 = 0;
const HEARTBEAT: u8 = 1;
const IDENTIFY: u8 = 2;
const RESUME: u8 = 6;
const RECONNECT: u8 = 7;
const INVALID_SESSION: u8 = 9;

/// Subscribes to server messages and direct messages.
const INTENTS: u32 = 1 << 9 | 1 << 12;
/// Without this intent, which the bot's owner must enable, only direct messages and mentions have any text.
const MESSAGE_CONTENT: u32 = 1 << 15;
/// The application flags that show that the Message Content intent is enabled.
const MAY_READ_CONTENT: u64 = 1 << 18 | 1 << 19;
const PATIENCE: Duration = Duration::from_secs(20);

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

#[derive(Deserialize)]
struct Event {
    op: u8,
    #[serde(default)]
    d: Value,
    s: Option<u64>,
    t: Option<String>,
}

/// The session is stored so that a restarted gateway can resume it and receive the events that it had not committed.
#[derive(Clone, Serialize, Deserialize)]
struct Session {
    id: String,
    url: String,
    sequence: u64,
}

enum Ended {
    /// The session cannot be resumed.
    ForGood(Trouble),
    ForNow(Trouble),
}

impl<T: Into<Trouble>> From<T> for Ended {
    fn from(trouble: T) -> Self {
        Self::ForNow(trouble.into())
    }
}

impl Discord {
    pub async fn listen(&self, connector: &Connector) -> Result<Infallible, Trouble> {
        let inbox = Inbox { discord: self, connector, me: self.me().await?, own_roles: Default::default() };
        let key = format!("discord session {}", inbox.me.id);
        match self.converse(&inbox, &key).await {
            Err(Ended::ForNow(trouble)) => Err(trouble),
            Err(Ended::ForGood(trouble)) => {
                connector.gateway.hub.advance(vec![Cursor::new(&key, None::<Session>)]).await?;
                Err(trouble)
            }
        }
    }

    async fn converse(&self, inbox: &Inbox<'_>, key: &str) -> Result<Infallible, Ended> {
        let session =
            inbox.connector.gateway.hub.cursor::<Option<Session>>(key).await?.and_then(|(session, _)| session);
        let (url, opening) = match &session {
            Some(Session { id, url, sequence }) => {
                (url.clone(), json!({"op": RESUME, "d": {"token": self.token, "session_id": id, "seq": sequence}}))
            }
            None => self.identify().await?,
        };
        let connect = timeout(
            PATIENCE,
            tokio_tungstenite::connect_async(format!("{}/?v=10&encoding=json", url.trim_end_matches('/'))),
        );
        let connected = connect.await.map_err(Trouble::temporary).and_then(|socket| socket.map_err(Trouble::temporary));
        // The URL for resuming may no longer work, so a failed connection discards the session.
        let (mut writer, mut reader) = connected.map_err(Ended::ForGood)?.0.split();
        let interval = next(&mut reader, PATIENCE).await?.d["heartbeat_interval"]
            .as_u64()
            .filter(|millis| (1..=600_000).contains(millis));
        let interval = Duration::from_millis(interval.ok_or(Trouble::temporary("Discord sent no hello"))?);
        writer.send(Message::text(opening.to_string())).await.map_err(Trouble::temporary)?;
        let (sequence, beats) = watch::channel(session.as_ref().map(|session| session.sequence));
        // Both run concurrently, so that heartbeats continue while a file is being downloaded.
        tokio::select! {
            ended = read(inbox, key, session, reader, sequence, interval) => ended,
            ended = beat(writer, beats, interval) => ended,
        }
    }

    async fn identify(&self) -> Result<(String, Value), Trouble> {
        let gateway = self.get("gateway/bot").await?;
        // Discord resets the token of a bot that exceeds its limit on new sessions.
        if let limit @ Value::Object(_) = &gateway["session_start_limit"]
            && limit["remaining"] == 0
        {
            return Err(Trouble::rate_limited(limit["reset_after"].as_f64().unwrap_or_default() / 1000.0));
        }
        let flags = self.get("applications/@me").await.ok().and_then(|application| application["flags"].as_u64());
        let intents = INTENTS | if flags.unwrap_or(0) & MAY_READ_CONTENT == 0 { 0 } else { MESSAGE_CONTENT };
        let properties = json!({"os": std::env::consts::OS, "browser": "protege", "device": "protege"});
        let url = gateway["url"].as_str().ok_or(Trouble::temporary("Discord named no gateway"))?;
        Ok((
            url.into(),
            json!({"op": IDENTIFY, "d": {"token": self.token, "intents": intents, "properties": properties}}),
        ))
    }
}

/// Sends a heartbeat every `interval`, and immediately when `sequence` signals a change.
async fn beat(
    mut writer: SplitSink<Socket, Message>,
    mut sequence: watch::Receiver<Option<u64>>,
    interval: Duration,
) -> Result<Infallible, Ended> {
    let mut wait = interval.mul_f64(rand::random());
    loop {
        let _ = timeout(wait, sequence.changed()).await;
        let heartbeat = json!({"op": HEARTBEAT, "d": *sequence.borrow_and_update()});
        // The reader finds out why the socket closed, so it is left to report the error.
        if writer.send(Message::text(heartbeat.to_string())).await.is_err() {
            return std::future::pending().await;
        }
        wait = interval;
    }
}

async fn read(
    inbox: &Inbox<'_>,
    key: &str,
    mut session: Option<Session>,
    mut reader: SplitStream<Socket>,
    sequence: watch::Sender<Option<u64>>,
    interval: Duration,
) -> Result<Infallible, Ended> {
    loop {
        // Discord acknowledges every heartbeat, so a longer silence means that the connection is dead.
        let event = next(&mut reader, interval * 2).await?;
        sequence.send_if_modified(|latest| {
            *latest = event.s.or(*latest);
            event.op == HEARTBEAT
        });
        if let (Some(session), Some(sequence)) = (&mut session, event.s) {
            session.sequence = sequence;
        }
        match (event.op, event.t.as_deref()) {
            (DISPATCH, Some("READY")) => {
                let text = |name: &str| event.d[name].as_str().unwrap_or_default().into();
                session = Some(Session {
                    id: text("session_id"),
                    url: text("resume_gateway_url"),
                    sequence: event.s.unwrap_or(0),
                });
                // New events wait in the socket meanwhile. The session is stored only after catching up, so that a
                // crash cannot skip missed messages.
                inbox.catch_up().await?;
                inbox.connector.gateway.hub.advance(vec![Cursor::new(key, &session)]).await?;
                inbox.connector.report_up(&inbox.me.username).await;
            }
            (DISPATCH, Some("RESUMED")) => inbox.connector.report_up(&inbox.me.username).await,
            (DISPATCH, Some("MESSAGE_CREATE")) => inbox.take(&event.d, None, vec![Cursor::new(key, &session)]).await?,
            (INVALID_SESSION, _) if event.d != true => {
                return Err(Ended::ForGood(Trouble::temporary("the session has ended")));
            }
            (RECONNECT | INVALID_SESSION, _) => {
                return Err(Trouble::temporary("Discord asked for a new connection").into());
            }
            _ => {}
        }
    }
}

async fn next(reader: &mut SplitStream<Socket>, patience: Duration) -> Result<Event, Ended> {
    loop {
        let frame =
            timeout(patience, reader.next()).await.map_err(|_| Trouble::temporary("Discord has gone silent"))?;
        match frame.transpose().map_err(Trouble::temporary)? {
            Some(Message::Text(text)) => return Ok(serde_json::from_str(&text).map_err(Trouble::temporary)?),
            Some(Message::Close(Some(frame))) => {
                let (code, reason) = (u16::from(frame.code), frame.reason.escape_debug());
                let detail = format!("Discord closed the connection: {code} {reason}");
                return Err(match code {
                    4004 | 4010..=4014 => Ended::ForGood(Trouble::Refused(detail)),
                    4007 | 4009 => Ended::ForGood(Trouble::temporary(detail)),
                    _ => Trouble::temporary(detail).into(),
                });
            }
            None | Some(Message::Close(None)) => return Err(Trouble::temporary("the connection was dropped").into()),
            Some(_) => {}
        }
    }
}
