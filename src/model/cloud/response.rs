//! Converts a provider's answer to a [`Response`].

use genai::chat::{ChatResponse, ContentPart, StopReason};
use serde_json::{Value, json};

use super::echo::{self, Echo};
use super::errors::Problem;
use super::request::Call;
use crate::model::{Response, ToolCall, Usage};

/// A provider's answer before it is checked for being cut off, filtered or empty.
pub struct Answer {
    pub parts: Vec<ContentPart>,
    /// Unsigned reasoning, if it came in a field that the server also accepts in requests.
    pub plain_reasoning: Option<String>,
    pub stop: Option<StopReason>,
    pub usage: Usage,
}

impl TryFrom<ChatResponse> for Answer {
    type Error = Problem;

    fn try_from(answer: ChatResponse) -> Result<Self, Problem> {
        let body = answer.captured_raw_body.unwrap_or_default();
        Problem::inside_success(&body).map_or(Ok(()), Err)?;
        Ok(Self {
            parts: answer.content.into_iter().collect(),
            plain_reasoning: super::openai::reasoning_content(&body),
            stop: answer.stop_reason,
            usage: usage(&json!(answer.usage.prompt_tokens), &json!(answer.usage.completion_tokens)),
        })
    }
}

impl Answer {
    pub fn is_cut_off(&self) -> bool {
        matches!(self.stop, Some(StopReason::MaxTokens(_)))
    }

    pub fn read(self, call: &Call<'_>) -> Result<Response, Problem> {
        let (mut text, mut calls, mut reasoning) = (String::new(), Vec::new(), Vec::new());
        for part in self.parts {
            match part {
                ContentPart::Text(more) => text.push_str(&more),
                ContentPart::ToolCall(call) => calls.push(call),
                ContentPart::Binary(_) | ContentPart::ToolResponse(_) => {}
                // Drop the model's name, which genai can serialise but not deserialise.
                ContentPart::Custom(block) => reasoning.push(ContentPart::from_custom(block.data, None)),
                thought => reasoning.push(thought),
            }
        }
        let text = without_thoughts(&text);
        match &self.stop {
            // Gemini stops in mid-answer for these two reasons, but a retry may succeed.
            Some(StopReason::ContentFilter(reason)) if matches!(reason.as_str(), "RECITATION" | "LANGUAGE") => {
                return Err(Problem::plain(format!("it broke off its answer ({reason})")));
            }
            Some(StopReason::ContentFilter(reason)) => return Err(Problem::filtered(reason)),
            reason if text.is_empty() && calls.is_empty() && !call.request.may_be_empty => {
                let reason = reason.as_ref().map_or("none given", StopReason::raw);
                return Err(Problem::plain(format!("the answer was empty (reason: {reason})")));
            }
            _ => {}
        }
        // Only the first tool call stores the reasoning.
        let mut echo = Echo { reasoning, plain: self.plain_reasoning, ..Echo::default() };
        let calls = calls.into_iter().map(|made| tool_call(call, made, std::mem::take(&mut echo))).collect();
        Ok(Response { text, calls, usage: self.usage })
    }
}

pub fn usage(input: &Value, output: &Value) -> Usage {
    let count = |tokens: &Value| tokens.as_u64().and_then(|tokens| tokens.try_into().ok()).unwrap_or(0);
    Usage { input: count(input), output: count(output) }
}

fn tool_call(call: &Call<'_>, made: genai::chat::ToolCall, echo: Echo) -> ToolCall {
    // If Gemini gives no id, genai numbers each answer's calls from zero, so those ids are not unique.
    let id = match made.call_id.as_str() {
        "" => format!("call_{:016x}", rand::random::<u64>()),
        id if id.starts_with("call#") => format!("call#{}#{}", made.fn_name, rand::random::<u32>()),
        _ => made.call_id,
    };
    let arguments = if made.fn_arguments.is_null() { json!({}) } else { made.fn_arguments };
    let (mut ours, echo) =
        (ToolCall::new(id, made.fn_name, arguments), Echo { signatures: made.thought_signatures, ..echo });
    if echo.is_signed() || echo.plain.is_some() {
        ours.echo = json!(Echo { model: call.choice.describe(), prompt: echo::digest(call, usize::MAX), ..echo });
    }
    ours
}

/// Removes `<think>` and `<thinking>` blocks, including an unclosed one and one that the chat template opened.
fn without_thoughts(text: &str) -> String {
    let mut text = text.to_owned();
    for (open, close) in [("<think>", "</think>"), ("<thinking>", "</thinking>")] {
        let mut pieces = text.split(open);
        let first = pieces.next().and_then(|piece| piece.rsplit(close).next());
        let rest = pieces.filter_map(|piece| Some(piece.rsplit_once(close)?.1));
        text = first.into_iter().chain(rest).collect();
    }
    text.trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::without_thoughts;

    #[test]
    fn thoughts_are_dropped() {
        for (answer, kept) in [
            ("I think so.", "I think so."),
            ("<think>hm</think>\n\nYes.", "Yes."),
            ("hm\n</think>Yes.", "Yes."),
            ("Yes<think>a</think>, <thinking>b</thinking>now.", "Yes, now."),
            ("<think>a<think>b</think>c</think>Yes.", "Yes."),
            ("<think>never closed", ""),
        ] {
            assert_eq!(without_thoughts(answer), kept);
        }
    }
}
