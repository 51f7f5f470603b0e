//! Our request in genai's terms, shaped so that the strictest provider takes it.

use data_encoding::BASE64;
use genai::chat::{
    self, CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatRole, ContentPart, JsonSpec, ReasoningEffort, Tool,
    ToolConfig, ToolResponse,
};
use serde_json::json;

use super::response::Echo;
use crate::model::{Provider, Request, Settings, ToolCall, ToolSpec, Turn};

/// Anthropic demands a limit, and OpenRouter wants credit for the model's largest answer without one.
const DEFAULT_OUTPUT_TOKENS: u32 = 8192;

pub fn chat(settings: &Settings, request: &Request) -> ChatRequest {
    let mut messages = system(settings, request);
    messages.extend(conversation(settings, &request.turns));
    let mut chat = ChatRequest::new(messages);
    if !request.tools.is_empty() {
        chat.tools = Some(request.tools.iter().map(|spec| tool(settings.provider, spec)).collect());
    }
    chat
}

pub fn options(settings: &Settings, request: &Request) -> ChatOptions {
    let needs_limit = matches!(settings.provider, Provider::Anthropic | Provider::OpenRouter);
    let chat_completions = !matches!(settings.provider, Provider::Anthropic | Provider::Gemini);
    ChatOptions {
        max_tokens: settings.max_output_tokens.or(needs_limit.then_some(DEFAULT_OUTPUT_TOKENS)),
        response_format: request.json_schema.clone().map(|schema| JsonSpec::new("answer", schema).into()),
        // Never sent. Without it genai takes the end of `qwen3-max` or `mistral-medium` for an effort and cuts it off.
        reasoning_effort: chat_completions.then_some(ReasoningEffort::Budget(0)),
        capture_raw_body: Some(true),
        ..ChatOptions::default()
    }
}

/// One message, as many chat templates demand; two where the cache needs a mark after the stable layers.
fn system(settings: &Settings, request: &Request) -> Vec<ChatMessage> {
    let marks_cache = match settings.provider {
        Provider::Anthropic => true,
        Provider::OpenAi => settings.base_url.is_none(),
        _ => false,
    };
    let stable = if marks_cache { request.stable_layers.min(request.system.len()) } else { 0 };
    let (stable, rest) = request.system.split_at(stable);
    let message = |layers: &[String]| {
        let layers: Vec<_> = layers.iter().map(String::as_str).filter(|layer| !layer.trim().is_empty()).collect();
        (!layers.is_empty()).then(|| ChatMessage::system(layers.join("\n\n")))
    };
    message(stable)
        .map(|stable| stable.with_options(CacheControl::Ephemeral))
        .into_iter()
        .chain(message(rest))
        .collect()
}

/// Roles alternate, no message is empty, and neither end is the assistant's.
fn conversation(settings: &Settings, turns: &[Turn]) -> Vec<ChatMessage> {
    let last_user = turns.iter().rposition(|turn| matches!(turn, Turn::User { .. }));
    let mut messages: Vec<ChatMessage> = Vec::new();
    for (index, turn) in turns.iter().enumerate() {
        let (role, parts) = parts(settings, turn, Some(index) > last_user);
        match messages.last_mut() {
            _ if parts.is_empty() => {}
            Some(last) if last.role == role => last.content.extend(parts),
            _ => messages.push(ChatMessage::new(role, chat::MessageContent::from_parts(parts))),
        }
    }
    if messages.first().is_none_or(|first| first.role != ChatRole::User) {
        messages.insert(0, ChatMessage::user("(The conversation begins.)"));
    }
    if messages.last().is_some_and(|last| last.role == ChatRole::Assistant) {
        messages.push(ChatMessage::user("(Continue.)"));
    }
    messages
}

fn parts(settings: &Settings, turn: &Turn, in_this_run: bool) -> (ChatRole, Vec<ContentPart>) {
    let said = |text: &String| (!text.trim().is_empty()).then(|| ContentPart::from_text(text));
    match turn {
        Turn::User { text, images } => {
            let images = images.iter().filter(|_| settings.takes_images()).map(|image| {
                ContentPart::from_binary_base64(image.media_type.to_lowercase(), BASE64.encode(&image.bytes), None)
            });
            let text = said(text).unwrap_or_else(|| "(No text.)".into());
            (ChatRole::User, std::iter::once(text).chain(images).collect())
        }
        Turn::Assistant { text, calls } => {
            let mut parts: Vec<_> = said(text).into_iter().collect();
            for call in calls {
                let echo = if in_this_run { Echo::of(call, settings) } else { Echo::default() };
                parts.splice(0..0, echo.reasoning);
                parts.push(tool_call(settings.provider, call, echo.signatures).into());
            }
            (ChatRole::Assistant, parts)
        }
        Turn::ToolResult { call_id, name, text } => {
            (ChatRole::Tool, vec![ToolResponse::new(id(settings.provider, call_id), text).with_fn_name(name).into()])
        }
    }
}

fn tool_call(provider: Provider, call: &ToolCall, thought_signatures: Option<Vec<String>>) -> chat::ToolCall {
    let fn_arguments = if call.arguments.is_object() { call.arguments.clone() } else { json!({}) };
    chat::ToolCall { call_id: id(provider, &call.id), fn_name: call.name.clone(), fn_arguments, thought_signatures }
}

/// A thread may hold calls from an earlier provider, with characters that Anthropic refuses in an id.
fn id(provider: Provider, id: &str) -> String {
    match provider {
        Provider::Anthropic => id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"),
        _ => id.to_owned(),
    }
}

fn tool(provider: Provider, spec: &ToolSpec) -> Tool {
    let tool = Tool::new(spec.name.clone()).with_description(&spec.description).with_schema(spec.schema.clone());
    if provider == Provider::Anthropic && spec.name == "web_search" {
        // genai would swap in Anthropic's own search, which runs outside our grants.
        let ours = json!({"type": "custom", "description": spec.description, "input_schema": spec.schema});
        return tool.with_config(ToolConfig::Custom(ours));
    }
    tool
}
