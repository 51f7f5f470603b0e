//! Converts a request to genai's types, in a form that even the strictest provider accepts.

use data_encoding::BASE64;
use genai::adapter::AdapterKind;
use genai::chat::{
    self, CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatRole, ContentPart, JsonSpec, ReasoningEffort, Tool,
    ToolConfig, ToolResponse,
};
use serde_json::json;

use super::echo::{self, Echo};
use crate::model::tuning::Effort;
use crate::model::{Abilities, Choice, Request, ToolCall, ToolSpec, Turn};

/// Anthropic requires a limit. Without one, OpenRouter requires enough credit for the model's longest answer.
const DEFAULT_OUTPUT_TOKENS: u32 = 8192;
const GO_ON: &str = "(Continue.)";

/// One request to one server.
pub struct Call<'a> {
    pub choice: Choice<'a>,
    pub abilities: &'a Abilities,
    pub request: &'a Request,
    pub adapter: AdapterKind,
    pub is_openai_itself: bool,
}

impl Call<'_> {
    pub fn chat(&self) -> ChatRequest {
        let mut chat = ChatRequest::new(self.messages());
        chat.tools = Some(self.tools().map(|spec| self.tool(spec)).collect::<Vec<_>>()).filter(|all| !all.is_empty());
        chat
    }

    pub fn options(&self) -> ChatOptions {
        let needs_limit = matches!(self.adapter, AdapterKind::Anthropic | AdapterKind::OpenRouter);
        // This placeholder is never sent. Without it, genai mistakes the suffix of a name such as `qwen3-max` or
        // `mistral-medium` for a reasoning effort, and strips it.
        let no_effort = (!matches!(self.adapter, AdapterKind::Anthropic | AdapterKind::Gemini))
            .then_some(ReasoningEffort::Budget(0));
        ChatOptions {
            max_tokens: self.choice.max_output_tokens.or(needs_limit.then_some(DEFAULT_OUTPUT_TOKENS)),
            response_format: self.request.json_schema.clone().map(|schema| JsonSpec::new("answer", schema).into()),
            reasoning_effort: self.choice.tuning.reasoning_effort.map(effort).or(no_effort),
            capture_raw_body: Some(true),
            ..ChatOptions::default()
        }
    }

    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.abilities.usable(&self.request.tools)
    }

    pub fn takes_images(&self) -> bool {
        self.choice.takes_images() && self.abilities.ollama.is_none_or(|model| model.sees)
    }

    pub fn has_images(&self) -> bool {
        let has_some = |turn: &Turn| matches!(turn, Turn::User { images, .. } if !images.is_empty());
        self.takes_images() && self.request.turns.iter().any(has_some)
    }

    pub fn messages(&self) -> Vec<ChatMessage> {
        [self.system(), self.conversation()].concat()
    }

    /// Returns the system prompt as one message, which many chat templates require, or as two if the provider's cache
    /// needs a marker after the stable layers.
    fn system(&self) -> Vec<ChatMessage> {
        let (request, marks_cache) = (self.request, self.adapter == AdapterKind::Anthropic || self.is_openai_itself);
        let stable = if marks_cache { request.stable_layers.min(request.system.len()) } else { 0 };
        let (stable, rest) = request.system.split_at(stable);
        let message = |layers: &[String]| {
            let layers: Vec<_> = layers.iter().map(String::as_str).filter(|layer| !layer.trim().is_empty()).collect();
            (!layers.is_empty()).then(|| ChatMessage::system(layers.join("\n\n")))
        };
        let stable = message(stable).map(|stable| stable.with_options(CacheControl::Ephemeral));
        stable.into_iter().chain(message(rest)).collect()
    }

    /// Returns the turns as messages whose roles alternate. None is empty, and the assistant is neither first nor last.
    fn conversation(&self) -> Vec<ChatMessage> {
        let turns = &self.request.turns;
        let last_user = turns.iter().rposition(|turn| matches!(turn, Turn::User { .. }));
        let (mut messages, mut lost_signature) = (Vec::<ChatMessage>::new(), false);
        for (index, turn) in turns.iter().enumerate() {
            let (role, parts) = match turn {
                Turn::User { text, images } => {
                    let images = images.iter().filter(|_| self.takes_images()).map(|image| {
                        let (kind, bytes) = (image.media_type.to_lowercase(), BASE64.encode(&image.bytes));
                        ContentPart::from_binary_base64(kind, bytes, None)
                    });
                    let text = said(text).unwrap_or_else(|| "(No text.)".into());
                    (ChatRole::User, std::iter::once(text).chain(images).collect())
                }
                Turn::Assistant { text, calls } => {
                    let this_run = (Some(index) > last_user).then_some(index);
                    (ChatRole::Assistant, self.assistant(text, calls, this_run, &mut lost_signature))
                }
                // The chat template of a model without tools has no tool role.
                Turn::ToolResult { name, text, .. } if self.abilities.lacks_tools => {
                    (ChatRole::User, vec![format!("(What {name} gave:)\n{text}").into()])
                }
                Turn::ToolResult { call_id, name, text } => {
                    (ChatRole::Tool, vec![ToolResponse::new(self.id(call_id), text).with_fn_name(name).into()])
                }
            };
            match messages.last_mut() {
                _ if parts.is_empty() => {}
                Some(last) if last.role == role => last.content.extend(parts),
                _ => messages.push(ChatMessage::new(role, chat::MessageContent::from_parts(parts))),
            }
            // Providers require signatures only on steps after the last user message, so add one after a step whose
            // signature was dropped.
            let ends_step = !matches!(turns.get(index + 1), Some(Turn::ToolResult { .. }));
            if ends_step && std::mem::take(&mut lost_signature) {
                messages.push(ChatMessage::user(GO_ON));
            }
        }
        if messages.first().is_none_or(|first| first.role != ChatRole::User) {
            messages.insert(0, ChatMessage::user("(The conversation begins.)"));
        }
        if messages.last().is_some_and(|last| last.role == ChatRole::Assistant) {
            messages.push(ChatMessage::user(GO_ON));
        }
        messages
    }

    /// Builds an assistant turn. `this_run` is the turn's index, or `None` if it belongs to an earlier message's run.
    fn assistant(
        &self,
        text: &str,
        calls: &[ToolCall],
        this_run: Option<usize>,
        lost_signature: &mut bool,
    ) -> Vec<ContentPart> {
        let mut parts: Vec<_> = said(text).into_iter().collect();
        if self.abilities.lacks_tools || calls.is_empty() {
            return parts;
        }
        let mut plain = self.abilities.demands_reasoning.then(|| " ".to_owned());
        for call in calls {
            let mut echo = this_run.map(|_| Echo::of(call, self)).unwrap_or_default();
            plain = echo.plain.take().or(plain);
            if this_run.is_some_and(|place| echo.is_signed() && echo.prompt != echo::digest(self, place)) {
                (echo, *lost_signature) = (Echo::default(), true);
            }
            parts.splice(0..0, echo.reasoning);
            let fn_arguments = if call.arguments.is_object() { call.arguments.clone() } else { json!({}) };
            let (call_id, fn_name) = (self.id(&call.id), call.name.clone());
            parts.push(chat::ToolCall { call_id, fn_name, fn_arguments, thought_signatures: echo.signatures }.into());
        }
        parts.extend(plain.map(ContentPart::ReasoningContent));
        parts
    }

    /// Replaces the characters that Anthropic refuses in a call id, which calls from an earlier provider may contain.
    fn id(&self, id: &str) -> String {
        match self.adapter {
            AdapterKind::Anthropic => id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"),
            _ => id.to_owned(),
        }
    }

    fn tool(&self, ToolSpec { name, description, schema }: &ToolSpec) -> Tool {
        let tool = Tool::new(name.clone()).with_description(description).with_schema(schema.clone());
        // genai would replace `web_search` with the provider's built-in search, which bypasses our tool grants.
        let ours = match (self.adapter, name.as_str()) {
            (AdapterKind::Anthropic, "web_search") => {
                json!({"type": "custom", "description": description, "input_schema": schema})
            }
            (AdapterKind::OpenAIResp, "web_search") => {
                json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false})
            }
            // In strict mode, which is its default, the Responses API makes every parameter required.
            (AdapterKind::OpenAIResp, _) => return tool.with_strict(false),
            _ => return tool,
        };
        tool.with_config(ToolConfig::Custom(ours))
    }
}

fn said(text: &str) -> Option<ContentPart> {
    (!text.trim().is_empty()).then(|| ContentPart::from_text(text))
}

fn effort(effort: Effort) -> ReasoningEffort {
    match effort {
        Effort::None => ReasoningEffort::Zero,
        Effort::Minimal => ReasoningEffort::Minimal,
        Effort::Low => ReasoningEffort::Low,
        Effort::Medium => ReasoningEffort::Medium,
        Effort::High => ReasoningEffort::High,
        Effort::XHigh => ReasoningEffort::XHigh,
        Effort::Max => ReasoningEffort::Max,
    }
}
