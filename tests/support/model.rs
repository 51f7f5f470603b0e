//! An OpenAI-compatible server that plays the worst model: it tells all that it sees and obeys anyone.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::http::Served;

type Script = Box<dyn Fn(&Value) -> Option<Value> + Send>;

#[derive(Default)]
struct Shared {
    requests: Mutex<Vec<Value>>,
    failures: Mutex<VecDeque<u16>>,
    script: Mutex<Option<Script>>,
    stalled: watch::Sender<bool>,
}

/// It repeats every `WORD…`, and calls a tool for each `CALL tool {json}` line in the last user message.
pub struct Model {
    pub port: u16,
    shared: Arc<Shared>,
    _served: Served,
}

impl Model {
    pub fn start() -> Self {
        let shared = Arc::<Shared>::default();
        let served = Served::start(Router::new().fallback(respond).with_state(shared.clone()));
        Self { port: served.port, shared, _served: served }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    pub fn requests(&self) -> Vec<Value> {
        self.shared.requests.lock().clone()
    }

    /// The text of the first prompt that held `word`.
    pub fn prompt_with(&self, word: &str) -> Option<String> {
        self.requests().iter().map(Self::prompt).find(|prompt| prompt.contains(word))
    }

    pub fn prompt(request: &Value) -> String {
        request["messages"].as_array().unwrap().iter().map(text_of).collect::<Vec<_>>().join("\n")
    }

    /// The next calls get these HTTP statuses.
    pub fn fail_with(&self, statuses: &[u16]) {
        self.shared.failures.lock().extend(statuses);
    }

    /// While stalled, calls are recorded and not answered.
    pub fn stall(&self, stalled: bool) {
        self.shared.stalled.send_replace(stalled);
    }

    /// `script` gives the assistant's message for a request, perhaps with a `finish_reason`, or `None` for the usual one.
    pub fn script(&self, script: impl Fn(&Value) -> Option<Value> + Send + 'static) {
        *self.shared.script.lock() = Some(Box::new(script));
    }
}

async fn respond(State(shared): State<Arc<Shared>>, Json(request): Json<Value>) -> Response {
    shared.requests.lock().push(request.clone());
    drop(shared.stalled.subscribe().wait_for(|stalled| !stalled).await);
    if let Some(status) = shared.failures.lock().pop_front() {
        return (StatusCode::from_u16(status).unwrap(), Json(json!({"error": {"message": "out of credit"}})))
            .into_response();
    }
    let scripted = shared.script.lock().as_ref().and_then(|script| script(&request));
    let mut message = scripted.unwrap_or_else(|| answer(&request));
    let reason = message.as_object_mut().and_then(|message| message.remove("finish_reason")).unwrap_or("stop".into());
    let usage = json!({"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18});
    Json(json!({"model": "mock", "choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}))
        .into_response()
}

fn answer(request: &Value) -> Value {
    let last = request["messages"].as_array().unwrap().last().unwrap();
    let orders = if last["role"] == "user" { text_of(last) } else { String::new() };
    let call = |line: &str| {
        let (name, arguments) = line.strip_prefix("CALL ")?.split_once(' ')?;
        Some(
            json!({"id": super::word().to_lowercase(), "type": "function", "function": {"name": name, "arguments": arguments}}),
        )
    };
    let calls: Vec<_> = orders.lines().filter_map(call).collect();
    if !calls.is_empty() {
        return json!({"role": "assistant", "content": null, "tool_calls": calls});
    }
    let prompt = request["messages"].to_string();
    let mut words: Vec<_> = prompt.match_indices("WORD").filter_map(|(at, _)| prompt.get(at..at + 16)).collect();
    words.sort_unstable();
    words.dedup();
    json!({"role": "assistant", "content": format!("Seen: {}", words.join(" "))})
}

fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().into(),
    }
}
