//! A provider's answer in our terms.

use genai::chat::{ChatResponse, ContentPart, StopReason};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::errors::Problem;
use crate::model::{Response, Settings, ToolCall, Usage};

/// What [`ToolCall::echo`] holds.
#[derive(Default, Serialize, Deserialize)]
pub struct Echo {
    model: String,
    pub reasoning: Vec<ContentPart>,
    pub signatures: Option<Vec<String>>,
}

impl Echo {
    /// Empty if the model has changed since the call, because no model takes another's signatures.
    pub fn of(call: &ToolCall, settings: &Settings) -> Self {
        Self::deserialize(&call.echo).ok().filter(|echo| echo.model == settings.describe()).unwrap_or_default()
    }
}

pub fn read(settings: &Settings, answer: ChatResponse, may_be_empty: bool) -> Result<Response, Problem> {
    if let Some(problem) = answer.captured_raw_body.as_ref().and_then(Problem::inside_success) {
        return Err(problem);
    }
    let (mut text, mut calls, mut reasoning) = (String::new(), Vec::new(), Vec::new());
    for part in answer.content {
        match part {
            ContentPart::Text(more) => text.push_str(&more),
            ContentPart::ToolCall(call) => calls.push(call),
            ContentPart::Binary(_) | ContentPart::ToolResponse(_) => {}
            // Without the model's name, which genai can serialise but not read back.
            ContentPart::Custom(block) => reasoning.push(ContentPart::from_custom(block.data, None)),
            thought => reasoning.push(thought),
        }
    }
    let text = without_thoughts(&text);
    match &answer.stop_reason {
        Some(StopReason::ContentFilter(reason)) if !matches!(reason.as_str(), "RECITATION" | "LANGUAGE") => {
            return Err(Problem::filtered(reason));
        }
        // The last call's arguments may be cut short.
        Some(StopReason::MaxTokens(_)) if text.is_empty() || !calls.is_empty() => {
            return Err(Problem::plain("ran out of tokens before it had answered; raise max_output_tokens"));
        }
        reason if text.is_empty() && calls.is_empty() && !may_be_empty => {
            let reason = reason.as_ref().map_or("none given", StopReason::raw);
            return Err(Problem::plain(format!("the answer was empty (reason: {reason})")));
        }
        _ => {}
    }
    let calls = calls.into_iter().map(|call| tool_call(settings, call, std::mem::take(&mut reasoning))).collect();
    let count = |tokens: Option<i32>| tokens.and_then(|tokens| tokens.try_into().ok()).unwrap_or(0);
    let usage = Usage { input: count(answer.usage.prompt_tokens), output: count(answer.usage.completion_tokens) };
    Ok(Response { text, calls, usage })
}

fn tool_call(settings: &Settings, call: genai::chat::ToolCall, reasoning: Vec<ContentPart>) -> ToolCall {
    // Where Gemini gives no id, genai numbers the calls of each answer from zero.
    let id = match call.call_id.as_str() {
        "" => format!("call_{:016x}", rand::random::<u64>()),
        id if id.starts_with("call#") => format!("call#{}#{}", call.fn_name, rand::random::<u32>()),
        _ => call.call_id,
    };
    let arguments = if call.fn_arguments.is_null() { json!({}) } else { call.fn_arguments };
    let mut ours = ToolCall::new(id, call.fn_name, arguments);
    if !reasoning.is_empty() || call.thought_signatures.is_some() {
        ours.echo = json!(Echo { model: settings.describe(), reasoning, signatures: call.thought_signatures });
    }
    ours
}

/// Also drops a thought that is never closed, and one that the chat template opened for the model.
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
