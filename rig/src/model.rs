//! An OpenAI-compatible model that answers at once, and an MCP server whose one tool has an effect.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use memchr::memmem;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::ledger::Ledger;
use crate::mail::{self, Mail};

#[derive(Clone, Copy, Default)]
pub struct Manner {
    pub delay: Duration,
    /// While this is set, calls wait without an answer.
    pub stalled: bool,
    /// With `Some(n)`, every nth call fails.
    pub fails_every: Option<u64>,
    /// Reply by calling `send_email`, for a peer that sends mail only that way and so needs two calls for a reply.
    pub replies_by_tool: bool,
    /// The process that a poisoned mail kills.
    pub victim: Option<Pid>,
    /// The prompt token count to report, for stages in which the small default would never use up a budget.
    pub prompt_tokens: Option<u32>,
}

#[derive(Default)]
pub struct Model {
    pub manner: watch::Sender<Manner>,
    pub calls: AtomicU64,
}

pub fn routes(model: Arc<Model>, ledger: Arc<Ledger>) -> Router {
    Router::new()
        .route("/v1/chat/completions", post(complete).with_state(model))
        .route("/mcp", post(serve_tool).with_state(ledger))
}

/// Answers a chat completion. It searches the raw request, since parsing would take CPU from the server being measured.
async fn complete(State(model): State<Arc<Model>>, request: Bytes) -> Response {
    let call = model.calls.fetch_add(1, Relaxed) + 1;
    let manner = model.manner.subscribe().wait_for(|manner| !manner.stalled).await.map(|it| *it).unwrap_or_default();
    if !manner.delay.is_zero() {
        tokio::time::sleep(manner.delay).await;
    }
    if manner.fails_every.is_some_and(|period| call.is_multiple_of(period)) {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let holds = |text: &[u8], part: &str| memmem::find(text, part.as_bytes()).is_some();
    let message = match mail::last_mark(&request) {
        _ if holds(&request, "\"json_schema\"") => said(r#"{"facts": [{"text": "They wait for an order."}]}"#),
        Some((number, rest)) if holds(&request, "\"tools\"") => {
            let (answer, has_called) = (format!("About {}.", mail::mark(number)), holds(rest, "\"tool_call_id\""));
            if let Some(victim) = manner.victim.filter(|_| holds(rest, mail::POISON)) {
                let _ = kill_process(victim, Signal::KILL);
            }
            match () {
                () if has_called => said(&answer),
                () if manner.replies_by_tool => {
                    let to = [Mail::new(number).sender()];
                    calling("send_email", json!({"to": to, "subject": "Re: My order", "body": answer}))
                }
                () if holds(rest, mail::ORDER) => calling("shop__refund", json!({"order": number})),
                () => said(&answer),
            }
        }
        _ => said("They asked where their order is."),
    };
    let choices = json!([{"index": 0, "message": message, "finish_reason": "stop"}]);
    let usage = json!({"prompt_tokens": manner.prompt_tokens.unwrap_or(11), "completion_tokens": 7});
    Json(json!({"model": "rig", "choices": choices, "usage": usage})).into_response()
}

fn said(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

fn calling(name: &str, arguments: Value) -> Value {
    let function = json!({"name": name, "arguments": arguments.to_string()});
    json!({"role": "assistant", "content": null, "tool_calls": [{"id": "c1", "type": "function", "function": function}]})
}

/// Serves MCP over streamable HTTP without a session. Calls are not deduplicated, so the ledger sees every repeat.
async fn serve_tool(State(ledger): State<Arc<Ledger>>, Json(request): Json<Value>) -> Response {
    let result = match request["method"].as_str() {
        Some("initialize") => json!({
            "protocolVersion": request["params"]["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "shop", "version": "1"},
        }),
        Some("tools/list") => json!({"tools": [{"name": "refund", "inputSchema": {"type": "object"}}]}),
        Some("tools/call") => {
            ledger.took_effect(request["params"]["arguments"]["order"].as_u64().unwrap_or(u64::MAX));
            json!({"content": [{"type": "text", "text": "Refunded."}]})
        }
        _ if request.get("id").is_some() => {
            let error = json!({"code": -32601, "message": "Method not found"});
            return Json(json!({"jsonrpc": "2.0", "id": request["id"], "error": error})).into_response();
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
}
