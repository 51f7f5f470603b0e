//! Telegram's Bot API, as its documentation describes it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::{Mutex, MutexGuard};

use super::*;
use crate::support::http::{Served, broken, fields};

pub const TOKEN: &str = "1234:AAsecret-of_the-bot";
const BOT: i64 = 1234;
/// Updates in one answer. The real limit is 100.
const PAGE: usize = 3;

pub enum Fault {
    Drop,
    TooMany(u64),
    Blocked,
    /// The request goes through.
    None,
}

#[derive(Default)]
pub struct World {
    pub token: String,
    /// Those that no offset has confirmed.
    pub updates: Vec<Value>,
    pub sent: Vec<Value>,
    pub typing: usize,
    pub send_faults: VecDeque<Fault>,
    pub poll_faults: VecDeque<Fault>,
    /// Requests that came before a `retry_after` was over.
    pub impatient: usize,
    /// Offsets confirm nothing, as when the poll that bears one never arrives.
    pub forgetful: bool,
    /// The ids of a group before and after it became a supergroup.
    pub upgraded: Option<(i64, i64)>,
    limited_until: Option<Instant>,
    numbers: i64,
}

type Shared = Arc<Mutex<World>>;

pub struct Telegram(Shared, Served);

impl Telegram {
    pub fn start() -> Self {
        let world = Arc::new(Mutex::new(World { token: TOKEN.into(), ..World::default() }));
        let file = async |Path((_, content)): Path<(String, String)>| content;
        let routes = Router::new().route("/{bot}/{method}", post(call)).route("/file/{bot}/files/{content}", get(file));
        Self(world.clone(), Served::start(routes.with_state(world)))
    }

    pub fn url(&self) -> String {
        self.1.url()
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock()
    }

    /// `more` replaces fields of a plain private message.
    pub fn say(&self, user: i64, text: &str, more: Value) {
        let mut world = self.world();
        world.numbers += 1;
        let from = json!({"id": user, "is_bot": false, "first_name": "Ann", "last_name": "Archer"});
        let mut message =
            json!({"message_id": world.numbers, "date": 1, "from": from, "chat": {"id": user, "type": "private"}});
        message[if more.get("photo").or(more.get("document")).is_some() { "caption" } else { "text" }] = text.into();
        message.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        let update = json!({"update_id": 900 + world.numbers, "message": message});
        world.updates.push(update);
    }

    pub fn sent_to(&self, chat: i64) -> Vec<Value> {
        self.world().sent.iter().filter(|message| message["chat_id"] == chat).cloned().collect()
    }

    #[track_caller]
    pub fn wait_for(&self, chat: i64, nth: usize) -> Value {
        until("a message from the bot", || self.sent_to(chat).get(nth - 1).cloned())
    }

    /// The text of the bot's next message in that chat.
    #[track_caller]
    pub fn ask_with(&self, user: i64, text: &str, more: Value) -> String {
        let chat = more["chat"]["id"].as_i64().unwrap_or(user);
        let before = self.sent_to(chat).len();
        self.say(user, text, more);
        self.wait_for(chat, before + 1)["text"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn ask(&self, user: i64, text: &str) -> String {
        self.ask_with(user, text, Value::Null)
    }
}

/// The field that makes a message an answer to one that the bot sent.
pub fn answering(sent: &Value) -> Value {
    json!({"message_id": sent["message_id"], "date": 1, "from": {"id": BOT, "is_bot": true}, "chat": {"id": sent["chat_id"]}, "text": sent["text"]})
}

fn refusal(code: u16, description: &str, parameters: Value) -> Response {
    let body = json!({"ok": false, "error_code": code, "description": description, "parameters": parameters});
    (StatusCode::from_u16(code).unwrap(), Json(body)).into_response()
}

fn inflict(world: &mut World, fault: Option<Fault>) -> Option<Response> {
    Some(match fault? {
        Fault::Drop => broken(),
        Fault::Blocked => refusal(403, "Forbidden: bot was blocked by the user", json!({})),
        Fault::None => return None,
        Fault::TooMany(seconds) => {
            world.limited_until = Some(Instant::now() + Duration::from_secs(seconds));
            refusal(429, "Too Many Requests", json!({"retry_after": seconds}))
        }
    })
}

async fn call(State(shared): State<Shared>, Path((bot, method)): Path<(String, String)>, request: Request) -> Response {
    let mut fields = fields(request).await;
    let deadline = Instant::now() + Duration::from_secs(fields["timeout"].as_u64().unwrap_or(0));
    loop {
        if let Some(response) = answer(&mut shared.lock(), &bot, &method, &mut fields, deadline) {
            return response;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// `None` while a long poll has nothing to tell.
fn answer(world: &mut World, bot: &str, method: &str, fields: &mut Value, deadline: Instant) -> Option<Response> {
    if bot != format!("bot{}", world.token) {
        return Some(refusal(401, "Unauthorized", json!({})));
    }
    let result = match method {
        "getMe" => {
            json!({"id": world.token.split(':').next()?.parse::<i64>().ok(), "is_bot": true, "first_name": "Support", "username": "Support_Bot"})
        }
        "getFile" => {
            json!({"file_id": fields["file_id"], "file_path": format!("files/{}", fields["file_id"].as_str().unwrap())})
        }
        "sendChatAction" => {
            world.typing += 1;
            json!(true)
        }
        "getUpdates" => {
            let fault = world.poll_faults.pop_front();
            if let Some(response) = inflict(world, fault) {
                return Some(response);
            }
            let is_new = |update: &Value| update["update_id"].as_i64() >= fields["offset"].as_i64();
            let forgetful = world.forgetful;
            world.updates.retain(|update| forgetful || is_new(update));
            let page: Vec<_> = world.updates.iter().filter(|update| is_new(update)).take(PAGE).collect();
            (!page.is_empty() || Instant::now() >= deadline).then(|| json!(page))?
        }
        "sendMessage" | "sendDocument" => {
            world.impatient += usize::from(world.limited_until > Some(Instant::now()));
            let fault = world.send_faults.pop_front();
            if let Some(response) = inflict(world, fault) {
                return Some(response);
            }
            if let Some((_, new)) = world.upgraded.filter(|(old, _)| fields["chat_id"] == *old) {
                let description = "Bad Request: group chat was upgraded to a supergroup chat";
                return Some(refusal(400, description, json!({"migrate_to_chat_id": new})));
            }
            if fields["text"].as_str().is_some_and(|text| !(1..=4096).contains(&text.encode_utf16().count())) {
                return Some(refusal(400, "Bad Request: message is too long", json!({})));
            }
            world.numbers += 1;
            fields["message_id"] = world.numbers.into();
            world.sent.push(fields.clone());
            fields.clone()
        }
        _ => return Some(refusal(404, "Not Found", json!({}))),
    };
    Some(Json(json!({"ok": true, "result": result})).into_response())
}
