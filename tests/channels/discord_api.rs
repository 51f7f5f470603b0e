//! Discord's HTTP API and gateway socket, as its documentation describes them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::ws::{CloseFrame, Message, WebSocket};
use axum::extract::{Query, Request, State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use parking_lot::{Mutex, MutexGuard};

use super::*;
use crate::support::http::{Served, broken, fields};

pub const TOKEN: &str = "bot.secret.token";
pub const BOT: &str = "99";
pub const BOTS_ROLE: &str = "51";
/// Channels of a server. A person's direct channel has the id 1 and then theirs.
pub const LOBBY: &str = "700";
pub const THREAD: &str = "701";

pub enum Order {
    Drop,
    Close(u16),
    /// It answers nothing more, and stays open.
    GoSilent,
}

#[derive(Default)]
pub struct World {
    pub token: String,
    pub order: Option<Order>,
    /// The events of the session, if there is one.
    pub session: Option<Vec<Value>>,
    pub identified: usize,
    pub resumed: usize,
    pub heartbeats: usize,
    pub sent: Vec<Value>,
    /// For the next messages: `None` takes it and then breaks the connection.
    pub retry_afters: VecDeque<Option<f64>>,
    pub impatient: usize,
    limited_until: Option<Instant>,
    history: Vec<Value>,
    port: u16,
}

type Shared = Arc<Mutex<World>>;

pub struct Discord(Shared, Served);

impl Discord {
    pub fn start() -> Self {
        let world = Arc::new(Mutex::new(World { token: TOKEN.into(), ..World::default() }));
        let upgrade = async |State(world): State<Shared>, socket: WebSocketUpgrade| {
            socket.on_upgrade(|socket| converse(world, socket))
        };
        let file = async |axum::extract::Path(content): axum::extract::Path<String>| content;
        let routes = Router::new().route("/", get(upgrade)).route("/cdn/{content}", get(file)).fallback(call);
        let served = Served::start(routes.with_state(world.clone()));
        world.lock().port = served.port;
        Self(world, served)
    }

    pub fn url(&self) -> String {
        self.1.url()
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock()
    }

    /// `more` replaces fields of the message. It mentions the bot if its text does.
    pub fn say(&self, user: i64, channel: &str, text: &str, more: Value) {
        let mut world = self.world();
        let author = json!({"id": user.to_string(), "username": "ann", "global_name": "Ann Archer"});
        let mentions =
            Vec::from_iter(text.contains(&format!("<@{BOT}>")).then(|| json!({"id": BOT, "username": "support"})));
        let id = (1000 + world.history.len()).to_string();
        let mut message = json!({"id": id, "channel_id": channel, "type": 0, "author": author, "content": text, "mentions": mentions, "attachments": []});
        message.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        world.history.push(message.clone());
        if [LOBBY, THREAD].contains(&channel) {
            message["guild_id"] = "5".into();
        }
        dispatch(&mut world, "MESSAGE_CREATE", message);
    }

    pub fn sent_to(&self, channel: &str) -> Vec<String> {
        let world = self.world();
        world
            .sent
            .iter()
            .filter(|it| it["channel_id"] == channel)
            .map(|it| it["content"].as_str().unwrap_or_default().into())
            .collect()
    }

    #[track_caller]
    pub fn wait_for(&self, channel: &str, nth: usize) -> String {
        until("a message from the bot", || self.sent_to(channel).get(nth - 1).cloned())
    }

    #[track_caller]
    pub fn ask_in(&self, user: i64, channel: &str, text: &str) -> String {
        let before = self.sent_to(channel).len();
        self.say(user, channel, text, Value::Null);
        self.wait_for(channel, before + 1)
    }

    #[track_caller]
    pub fn ask(&self, user: i64, text: &str) -> String {
        self.ask_in(user, &direct(user), text)
    }
}

pub fn direct(user: i64) -> String {
    format!("1{user}")
}

fn dispatch(world: &mut World, name: &str, data: Value) {
    if let Some(events) = &mut world.session {
        events.push(json!({"op": 0, "t": name, "s": events.len() + 1, "d": data}));
    }
}

async fn converse(world: Shared, mut socket: WebSocket) {
    let (mut outgoing, mut told) = (vec![json!({"op": 10, "d": {"heartbeat_interval": 1000}})], None);
    loop {
        for event in outgoing.drain(..) {
            let _ = socket.send(Message::text(event.to_string())).await;
        }
        let heard = match tokio::time::timeout(Duration::from_millis(10), socket.recv()).await {
            Ok(Some(Ok(Message::Text(text)))) => serde_json::from_str(&text).unwrap(),
            Ok(_) => return,
            Err(_) => Value::Null,
        };
        let order = step(&mut world.lock(), &heard, &mut told, &mut outgoing);
        match order {
            Some(Order::Drop) => return,
            Some(Order::Close(code)) => {
                drop(socket.send(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await)
            }
            Some(Order::GoSilent) => std::future::pending().await,
            None => {}
        }
    }
}

/// `told` counts the session's events that this connection has had.
fn step(world: &mut World, heard: &Value, told: &mut Option<usize>, outgoing: &mut Vec<Value>) -> Option<Order> {
    match heard["op"].as_u64() {
        Some(2 | 6) if heard["d"]["token"] != world.token => return Some(Order::Close(4004)),
        Some(1) => {
            world.heartbeats += 1;
            outgoing.push(json!({"op": 11}));
        }
        Some(2) => {
            (world.session, world.identified, *told) = (Some(Vec::new()), world.identified + 1, Some(0));
            let ready = json!({"session_id": world.identified.to_string(), "resume_gateway_url": format!("ws://127.0.0.1:{}", world.port)});
            dispatch(world, "READY", ready);
        }
        Some(6) if world.session.is_some() && heard["d"]["session_id"] == json!(world.identified.to_string()) => {
            (world.resumed, *told) = (world.resumed + 1, heard["d"]["seq"].as_u64().map(|seq| seq as usize));
            dispatch(world, "RESUMED", json!({}));
        }
        Some(6) => outgoing.push(json!({"op": 9, "d": false})),
        _ => {}
    }
    if let Some(order) = world.order.take() {
        return Some(order);
    }
    if let (Some(told), Some(events)) = (told, &world.session) {
        outgoing.extend(events.iter().skip(*told).cloned());
        *told = events.len();
    }
    None
}

fn refusal(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

async fn call(State(shared): State<Shared>, Query(query): Query<HashMap<String, u64>>, request: Request) -> Response {
    let (method, path, headers) =
        (request.method().to_string(), request.uri().path().to_owned(), request.headers().clone());
    let mut fields = fields(request).await;
    let mut world = shared.lock();
    if headers["Authorization"] != format!("Bot {}", world.token)
        || !headers["User-Agent"].as_bytes().starts_with(b"DiscordBot (")
    {
        return refusal(401, json!({"message": "401: Unauthorized", "code": 0}));
    }
    let result = match (method.as_str(), &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
        ("GET", ["users", "@me"]) => json!({"id": BOT, "username": "support", "bot": true}),
        ("GET", ["applications", "@me"]) => json!({"flags": 1 << 19}),
        ("GET", ["gateway", "bot"]) => {
            json!({"url": format!("ws://127.0.0.1:{}", world.port), "session_start_limit": {"remaining": 999}})
        }
        ("GET", ["guilds", "5", "roles"]) => {
            json!([{"id": "50", "name": "staff"}, {"id": BOTS_ROLE, "name": "support", "tags": {"bot_id": BOT}}])
        }
        ("GET", ["channels", id]) => {
            json!({"id": id, "guild_id": "5", "name": "kettles", "type": if *id == THREAD { 11 } else { 0 }})
        }
        ("POST", ["users", "@me", "channels"]) => {
            json!({"id": format!("1{}", fields["recipient_id"].as_str().unwrap())})
        }
        ("POST", ["channels", _, "typing"]) => return StatusCode::NO_CONTENT.into_response(),
        ("GET", ["channels", id, "messages"]) => {
            let is_wanted = |it: &&Value| {
                it["channel_id"] == *id && it["id"].as_str().unwrap().parse::<u64>().unwrap() > query["after"]
            };
            let page: Vec<_> = world.history.iter().filter(is_wanted).take(query["limit"].min(100) as usize).collect();
            json!(page.into_iter().rev().collect::<Vec<_>>())
        }
        ("POST", ["channels", id, "messages"]) => {
            world.impatient += usize::from(world.limited_until > Some(Instant::now()));
            let fault = world.retry_afters.pop_front();
            if let Some(Some(seconds)) = fault {
                world.limited_until = Some(Instant::now() + Duration::from_secs_f64(seconds));
                return refusal(
                    429,
                    json!({"message": "You are being rate limited.", "retry_after": seconds, "global": false}),
                );
            } else if fields["content"].as_str().is_some_and(|text| !(1..=2000).contains(&text.chars().count())) {
                return refusal(400, json!({"message": "Invalid Form Body", "code": 50035}));
            }
            fields["channel_id"] = json!(id);
            if fields["enforce_nonce"] != true || world.sent.iter().all(|sent| sent["nonce"] != fields["nonce"]) {
                world.sent.push(fields.clone());
            }
            if fault.is_some() {
                return broken();
            }
            fields
        }
        _ => return refusal(404, json!({"message": "404: Not Found", "code": 0})),
    };
    Json(result).into_response()
}
