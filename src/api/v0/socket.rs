//! The WebSocket that streams mail events to an agent. Events are not stored for a client that is disconnected.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::extract::ws::{Message, WebSocket};
use axum::extract::{Query, State, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::broadcast::error::RecvError;

use super::error::Error;
use crate::api::access;
use crate::gateway::Gateway;
use crate::operations::inboxes::access::Agent;
use crate::operations::inboxes::views::json_without_nulls;
use crate::operations::inboxes::{events, webhooks};
use crate::store::MailEvent;

const LARGEST_REQUEST: usize = 1 << 20;
/// The interval of the pings that keep proxies from closing the socket. Also the timeout for sending to a client.
const PING_PERIOD: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
pub struct Login {
    /// The key as a query parameter, because a browser cannot set headers on a WebSocket.
    api_key: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Subscription {
    r#type: String,
    event_types: Option<Vec<String>>,
    inbox_ids: Option<Vec<String>>,
    pod_ids: Option<Vec<String>>,
}

struct Listener {
    gateway: Arc<Gateway>,
    secret: String,
    /// The subscribed event types by persona, where `None` means all of the key's inboxes. Subscriptions accumulate.
    wanted: HashMap<Option<String>, HashSet<String>>,
}

pub async fn open(
    State(gateway): State<Arc<Gateway>>,
    Query(login): Query<Login>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Error> {
    let secret = login.api_key.filter(|key| !key.is_empty()).unwrap_or(access::bearer(&headers).into());
    let listener = Listener { gateway, secret, wanted: HashMap::new() };
    listener.agent().await?;
    Ok(upgrade.max_message_size(LARGEST_REQUEST).on_upgrade(|socket| listener.serve(socket)))
}

fn frame(value: Value) -> Message {
    Message::text(value.to_string())
}

fn complaint(error: anyhow::Error) -> Message {
    let mut complaint = json_without_nulls(Error::from(error));
    complaint["type"] = "error".into();
    frame(complaint)
}

impl Listener {
    /// Authenticates the key. This is repeated for each event and ping, so that revoking a key closes its sockets.
    async fn agent(&self) -> Result<Agent> {
        Agent::with_secret(&self.gateway, &self.secret).await
    }

    async fn serve(mut self, mut socket: WebSocket) {
        let mut events = self.gateway.hub.mail_events();
        let mut pings = tokio::time::interval_at(tokio::time::Instant::now() + PING_PERIOD, PING_PERIOD);
        let last_word = loop {
            let next = tokio::select! {
                heard = socket.recv() => match heard {
                    Some(Ok(Message::Text(text))) => Ok(Some(self.subscribe(&text).await.map_or_else(complaint, frame))),
                    Some(Ok(_)) => Ok(None),
                    Some(Err(_)) | None => return,
                },
                event = events.recv() => self.tell(event).await,
                _ = pings.tick() => self.agent().await.map(|_| Some(Message::Ping(Default::default()))),
            };
            match next {
                Ok(None) => {}
                Ok(Some(message)) => {
                    if !matches!(tokio::time::timeout(PING_PERIOD, socket.send(message)).await, Ok(Ok(()))) {
                        return;
                    }
                }
                Err(error) => break complaint(error),
            }
        };
        for message in [last_word, Message::Close(None)] {
            let _ = tokio::time::timeout(PING_PERIOD, socket.send(message)).await;
        }
    }

    async fn subscribe(&mut self, text: &str) -> Result<Value> {
        let asked = serde_json::from_str::<Subscription>(text).ok().filter(|asked| asked.r#type == "subscribe");
        let (asked, agent) =
            (asked.context("this socket takes only messages of the type `subscribe`")?, self.agent().await?);
        let types = asked.event_types.clone().filter(|types| !types.is_empty());
        let types = types.unwrap_or(events::USUAL.iter().map(|name| name.to_string()).collect());
        events::check_types(&types)?;
        webhooks::check_pods(&asked.pod_ids)?;
        let named = asked.inbox_ids.iter().flatten().map(|id| Ok(Some(agent.inbox(id)?.id().to_owned())));
        let mut personas = named.collect::<Result<Vec<_>>>()?;
        match &personas[..] {
            [] => personas.push(None),
            // Create a new inbox's history database now, so that its first mail is not delayed by that.
            [Some(only)] => drop(self.gateway.histories.of(only).await?),
            _ => {}
        }
        let raised = || types.iter().filter(|name| events::RAISED.contains(&name.as_str())).cloned();
        personas.into_iter().for_each(|persona| self.wanted.entry(persona).or_default().extend(raised()));
        Ok(json_without_nulls(Subscription { r#type: "subscribed".into(), ..asked }))
    }

    async fn tell(&self, event: std::result::Result<MailEvent, RecvError>) -> Result<Option<Message>> {
        let Ok(event) = event else {
            bail!("this socket has fallen behind and missed events; list the messages, and connect again")
        };
        let wants = |persona| self.wanted.get(&persona).is_some_and(|types| types.contains(&event.what.name()));
        if !(wants(None) || wants(Some(event.persona.clone()))) || !self.agent().await?.sees(&event.persona) {
            return Ok(None);
        }
        self.gateway.hub.await_commit().await?;
        Ok(events::render(&self.gateway, &event).await?.map(frame))
    }
}
