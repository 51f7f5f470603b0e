//! Ollama's native API. Its OpenAI-compatible API cannot set the context size, and silently drops what does not fit.

use genai::chat::{BinarySource, ChatMessage, ContentPart};
use serde_json::{Value, json};

use super::errors::Problem;
use super::openai::{items, tool_call};
use super::request::Call;
use super::response::{Answer, usage};
use super::{Server, post};
use crate::model::abilities::Ollama;
use crate::model::tuning::Effort;
use crate::model::{Abilities, ToolSpec};

/// The default context size. It is small because Ollama allocates memory for all of it, and fixed because Ollama
/// reloads the model whenever it changes.
const USUAL_CONTEXT: usize = 16_384;

/// Asks `api/show` for the model's abilities. Returns `None` if that API is missing, as behind a proxy for `/v1` only.
pub async fn show(
    Server { choice, endpoint }: &Server<'_>,
    wanted: Option<usize>,
) -> Result<Option<Abilities>, Problem> {
    let shown = match post(endpoint, endpoint.beside("api/show"), &json!({"model": choice.model_name()})).await {
        Err(problem) if matches!(problem.status, Some(404 | 405 | 501)) && !problem.says(&["model"]) => {
            return Ok(None);
        }
        shown => serde_json::from_str::<Value>(&shown?).unwrap_or_default(),
    };
    if !shown["details"].is_object() {
        return Ok(None);
    }
    let info = &shown["model_info"];
    let trained =
        info[format!("{}.context_length", info["general.architecture"].as_str().unwrap_or_default())].as_u64();
    let mut parameters = shown["parameters"].as_str().unwrap_or_default().lines();
    let in_modelfile = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    let context =
        wanted.or(in_modelfile).unwrap_or(USUAL_CONTEXT).min(trained.map_or(usize::MAX, |most| most as usize));
    // Ollama before 0.6.4 lists no capabilities, and instead refuses requests that the model cannot handle.
    let can = |what: &str| shown["capabilities"].as_array().map(|all| all.contains(&what.into()));
    Ok(Some(Abilities {
        context: Some(context),
        lacks_tools: can("tools") == Some(false),
        ollama: Some(Ollama { sees: can("vision") != Some(false), thinks: can("thinking") == Some(true) }),
        ..Abilities::default()
    }))
}

pub async fn chat(Server { endpoint, .. }: &Server<'_>, call: &Call<'_>) -> Result<Answer, Problem> {
    let body = post(endpoint, endpoint.beside("api/chat"), &request(call)).await?;
    let body: Value = serde_json::from_str(&body).unwrap_or_default();
    Problem::inside_success(&body).map_or(Ok(()), Err)?;
    let message = &body["message"];
    let text = message["content"].as_str().ok_or_else(Problem::nonsense)?;
    if body["done"] != true {
        return Err(Problem::plain("failed in mid-answer"));
    }
    let calls = items(&message["tool_calls"]).map(|made| tool_call(&made["id"], &made["function"]));
    Ok(Answer {
        parts: std::iter::once(text.into()).chain(calls).collect(),
        plain_reasoning: message["thinking"].as_str().map(Into::into),
        stop: body["done_reason"].as_str().map(|reason| reason.to_owned().into()),
        usage: usage(&body["prompt_eval_count"], &body["eval_count"]),
    })
}

fn request(call: &Call<'_>) -> Value {
    let tool = |ToolSpec { name, description, schema }: &ToolSpec| json!({"type": "function", "function": {"name": name, "description": description, "parameters": schema}});
    let mut body = json!({
        "model": call.choice.model_name(),
        "messages": call.messages().into_iter().flat_map(messages).collect::<Value>(),
        "tools": call.tools().map(tool).collect::<Value>(),
        "stream": false,
        // Make an overlong prompt or answer an error, instead of silently losing text.
        "truncate": false,
        "shift": false,
        "options": {"num_ctx": call.abilities.context},
    });
    if let Some(most) = call.choice.max_output_tokens {
        body["options"]["num_predict"] = most.into();
    }
    if let Some(schema) = &call.request.json_schema {
        body["format"] = schema.clone();
    }
    let thinks = call.abilities.ollama.is_some_and(|model| model.thinks);
    if let Some(effort) = call.choice.tuning.reasoning_effort.filter(|_| thinks) {
        body["think"] = match effort {
            Effort::None => false.into(),
            Effort::Minimal | Effort::Low => "low".into(),
            Effort::Medium => "medium".into(),
            Effort::High | Effort::XHigh | Effort::Max => "high".into(),
        };
    }
    body
}

/// Converts a message to Ollama's format, where each tool result is a message of its own.
fn messages(ChatMessage { role, content, .. }: ChatMessage) -> Vec<Value> {
    let mut message =
        json!({"role": role.to_string().to_lowercase(), "content": content.joined_texts().unwrap_or_default()});
    let (mut images, mut calls, mut results) = (Vec::new(), Vec::new(), Vec::new());
    for part in content {
        match part {
            ContentPart::ReasoningContent(thought) => message["thinking"] = thought.into(),
            ContentPart::Binary(genai::chat::Binary { source: BinarySource::Base64(image), .. }) => {
                images.push(json!(&*image))
            }
            ContentPart::ToolCall(call) => {
                calls.push(json!({"id": call.call_id, "function": {"name": call.fn_name, "arguments": call.fn_arguments}}))
            }
            ContentPart::ToolResponse(result) => results.push(
                json!({"role": "tool", "tool_name": result.fn_name, "tool_call_id": result.call_id, "content": result.content}),
            ),
            _ => {}
        }
    }
    for (key, list) in [("images", images), ("tool_calls", calls)].into_iter().filter(|(_, list)| !list.is_empty()) {
        message[key] = list.into();
    }
    if results.is_empty() { vec![message] } else { results }
}
