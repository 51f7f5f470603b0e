//! Model services that refuse what their documentation and their users' reports say that they refuse.
//!
//! Each has the same model behind it. That calls `recall`, if it is offered, when the last message says LOOK. Otherwise
//! it repeats every `WORD…` that it has read.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::{Json, Router};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::support::Gateway;
use crate::support::http::Served;

pub const SMALL_CONTEXT: usize = 4096;
const THOUGHT: &str = "I should look.";

type Reply = Result<Value, (u16, Value)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    OpenAi,
    Anthropic,
    DeepSeek,
    LlamaServer,
    /// The model `plain` has no tools.
    Ollama,
}

#[derive(Default)]
pub struct Log {
    /// The bodies of the requests that were answered.
    pub taken: Vec<Value>,
    pub refused: Vec<String>,
    /// The next request that holds a tool's result gets this error.
    pub mishap: Option<(u16, &'static str)>,
}

pub struct Service {
    pub served: Served,
    log: Arc<Mutex<Log>>,
}

impl Service {
    pub fn start(kind: Kind) -> Self {
        let log = Arc::<Mutex<Log>>::default();
        Self { served: Served::start(Router::new().fallback(respond).with_state((kind, log.clone()))), log }
    }

    pub fn behind(&self, provider: &str, name: &str) -> Gateway {
        let g = Gateway::new().with("model.provider", provider).with("model.name", name);
        g.with("model.base_url", self.served.url())
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock()
    }
}

async fn respond(
    State((kind, log)): State<(Kind, Arc<Mutex<Log>>)>,
    uri: Uri,
    body: String,
) -> (StatusCode, Json<Value>) {
    let (body, mut log) = (serde_json::from_str::<Value>(&body).unwrap_or_default(), log.lock());
    let reply = match (kind, uri.path(), log.mishap.take_if(|_| body.to_string().contains("\"tool_result\""))) {
        (_, _, Some((status, message))) => Err((status, json!({"message": message}))),
        (Kind::OpenAi, "/v1/responses", _) => responses(&body),
        (Kind::Anthropic, "/v1/messages", _) => messages(&body),
        (Kind::Ollama, "/api/show", _) => return (StatusCode::OK, Json(shown(&body))),
        (Kind::Ollama, "/api/tags", _) => Ok(json!({"models": [{"name": "nomic-embed-text"}, {"name": "qwen3:8b"}]})),
        (Kind::Ollama, "/api/chat", _) => ollama(&body),
        (Kind::LlamaServer, "/v1/models", _) => Ok(json!({"object": "list", "data": [{"id": "smol.gguf"}]})),
        (_, "/v1/chat/completions", _) => completions(kind, &body),
        _ => Err((404, json!({"message": "Not Found"}))),
    };
    match reply {
        Ok(answer) => {
            log.taken.push(body);
            (StatusCode::OK, Json(answer))
        }
        Err((status, error)) => {
            log.refused.push(error.to_string());
            (StatusCode::from_u16(status).unwrap(), Json(json!({"error": error})))
        }
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn refuse_if(is_wrong: bool, message: &str) -> Result<(), (u16, Value)> {
    if is_wrong { Err((400, json!({"message": message, "type": "invalid_request_error"}))) } else { Ok(()) }
}

/// The tool that the model calls, or else its text.
fn think(conversation: &Value, tools: &Value) -> Result<&'static str, String> {
    let last = list(conversation).last().unwrap().to_string();
    let wanted = [("LOOK", "recall"), ("Call the tool", "check_connection")].into_iter();
    let mut calls = wanted.filter(|(order, tool)| last.contains(order) && tools.to_string().contains(tool));
    let read = conversation.to_string();
    let words: Vec<_> = read.match_indices("WORD").filter_map(|(at, _)| read.get(at..at + 16)).collect();
    calls.next().map(|(_, tool)| tool).ok_or(format!("Seen: {}", words.join(" ")))
}

fn tokens(body: &Value) -> usize {
    (body["messages"].to_string().len() + body["tools"].to_string().len()) / 4
}

fn check_openai_schema(name: &Value, schema: &Value) -> Result<(), (u16, Value)> {
    let is_plain =
        schema["type"] == "object" && ["oneOf", "anyOf", "allOf"].iter().all(|key| schema.get(key).is_none());
    refuse_if(
        !is_plain,
        &format!("Invalid schema for function {name}: schema must have type 'object' at the top level."),
    )?;
    let mut properties = schema["properties"].as_object().into_iter().flatten();
    let lacks_items = properties.any(|(_, property)| property["type"] == "array" && property.get("items").is_none());
    refuse_if(lacks_items, &format!("Invalid schema for function {name}: array schema missing items."))
}

fn responses(body: &Value) -> Reply {
    refuse_if(
        body["reasoning"]["effort"] == "none",
        "Unsupported value: 'none' is not supported for 'reasoning.effort'.",
    )?;
    for tool in list(&body["tools"]).iter().filter(|tool| tool["type"] == "function") {
        check_openai_schema(&tool["name"], &tool["parameters"])?;
    }
    let message = |phase: &str, text: &str| {
        let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
        json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": phase, "content": content})
    };
    let output = match think(&body["input"], &body["tools"]) {
        Ok(tool) => json!([
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
            {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": tool, "arguments": "{\"query\":\"x\"}"},
        ]),
        Err(text) => json!([message("commentary", "Let me see."), message("final_answer", &text)]),
    };
    let usage = json!({"input_tokens": 12, "output_tokens": 5});
    Ok(
        json!({"id": "resp_1", "status": "completed", "error": null, "model": body["model"], "output": output, "usage": usage}),
    )
}

fn completions(kind: Kind, body: &Value) -> Reply {
    let (has_tools, mut calls) =
        (body["tools"].is_array(), list(&body["messages"]).iter().filter(|it| it["tool_calls"].is_array()));
    let moved = "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
    refuse_if(kind == Kind::OpenAi && has_tools && body["model"] == "gpt-5.6", moved)?;
    let lacks_reasoning = kind == Kind::DeepSeek && calls.any(|message| !message["reasoning_content"].is_string());
    refuse_if(lacks_reasoning, "The `reasoning_content` in the thinking mode must be passed back to the API.")?;
    refuse_if(has_tools && body["model"] == "plain", "tools param requires --jinja flag")?;
    if kind == Kind::LlamaServer && tokens(body) > SMALL_CONTEXT {
        let message = "the request exceeds the available context size, try increasing it";
        return Err((
            400,
            json!({"code": 400, "message": message, "type": "exceed_context_size_error", "n_ctx": SMALL_CONTEXT}),
        ));
    }
    let message = match think(&body["messages"], &body["tools"]) {
        Ok(tool) => {
            let call = json!({"id": "call_1", "type": "function", "function": {"name": tool, "arguments": "{\"query\":\"x\"}"}});
            json!({"content": null, "tool_calls": [call], "reasoning_content": (kind == Kind::DeepSeek).then_some(THOUGHT)})
        }
        Err(text) => json!({"content": text}),
    };
    Ok(json!({"choices": [{"message": message, "finish_reason": "stop"}]}))
}

fn messages(body: &Value) -> Reply {
    for (n, tool) in list(&body["tools"]).iter().enumerate() {
        let has_choice = ["oneOf", "anyOf", "allOf"].iter().any(|key| tool["input_schema"].get(key).is_some());
        refuse_if(
            has_choice,
            &format!(
                "tools.{n}.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
            ),
        )?;
    }
    let all = list(&body["messages"]);
    let signature = |upto: usize| {
        let prefix = json!([body["system"], body["tools"], all[..upto]]).to_string();
        data_encoding::HEXLOWER.encode(&protege::mail::fingerprint(prefix.as_bytes()))
    };
    for (n, message) in all.iter().enumerate() {
        let is_foreign =
            list(&message["content"]).iter().any(|it| it["type"] == "thinking" && it["signature"] != signature(n));
        refuse_if(
            is_foreign,
            "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
        )?;
    }
    let content = match think(&body["messages"], &body["tools"]) {
        Ok(tool) => json!([
            {"type": "thinking", "thinking": THOUGHT, "signature": signature(all.len())},
            {"type": "tool_use", "id": "toolu_1", "name": tool, "input": {"query": "x"}},
        ]),
        Err(text) => json!([{"type": "text", "text": text}]),
    };
    Ok(json!({"content": content, "stop_reason": "end_turn", "usage": {"input_tokens": 12, "output_tokens": 5}}))
}

fn shown(body: &Value) -> Value {
    let capabilities =
        if body["model"] == "plain" { json!(["completion"]) } else { json!(["completion", "tools", "thinking"]) };
    let info = json!({"general.architecture": "llama", "llama.context_length": 2 * SMALL_CONTEXT});
    json!({"details": {"family": "llama"}, "model_info": info, "capabilities": capabilities})
}

fn ollama(body: &Value) -> Reply {
    let refuse = |message: &str| Err((400, json!(message)));
    let context =
        body["options"]["num_ctx"].as_u64().map_or(SMALL_CONTEXT, |tokens| tokens as usize).min(2 * SMALL_CONTEXT);
    let (is_plain, is_too_long) = (body["model"] == "plain", tokens(body) > context);
    let read = match () {
        () if is_plain && !list(&body["tools"]).is_empty() => return refuse("plain does not support tools"),
        () if is_plain && !body["think"].is_null() => return refuse("\"plain\" does not support thinking"),
        () if is_too_long && body["truncate"] == false => return refuse("the input length exceeds the context length"),
        () if is_too_long => json!([list(&body["messages"]).last()]),
        () => body["messages"].clone(),
    };
    let message = match think(&read, &body["tools"]) {
        Ok(tool) => {
            json!({"content": "", "thinking": THOUGHT, "tool_calls": [{"function": {"name": tool, "arguments": {"query": "x"}}}]})
        }
        Err(text) => json!({"content": text}),
    };
    Ok(json!({"message": message, "done": true, "done_reason": "stop", "prompt_eval_count": 12, "eval_count": 5}))
}
