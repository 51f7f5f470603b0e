//! Parses OpenAI's two response formats in the cases that genai gets wrong.
//!
//! genai rejects a whole answer if one tool call's arguments are not JSON. With the Responses API, it also mistakes the
//! model's commentary for the reply, and a stop by the content filter for one at the token limit.

use genai::chat::{ContentPart, StopReason, ToolCall};
use serde_json::{Value, json};

use super::errors::Problem;
use super::response::{Answer, usage};

pub fn read(body: &Value) -> Result<Answer, Problem> {
    Problem::inside_success(body).map_or(Ok(()), Err)?;
    response(body).or_else(|| completion(body)).ok_or_else(Problem::nonsense)
}

/// Reads `reasoning_content` only. Servers that name the field `reasoning` refuse to get it back in a request.
pub fn reasoning_content(body: &Value) -> Option<String> {
    body["choices"][0]["message"]["reasoning_content"].as_str().map(Into::into)
}

/// Builds a tool call from the name and arguments in `function`. Empty arguments become `{}`, and malformed ones are
/// kept as a string.
pub fn tool_call(id: &Value, function: &Value) -> ContentPart {
    let fn_arguments = match &function["arguments"] {
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
        given => given.clone(),
    };
    let [call_id, fn_name] = [id, &function["name"]].map(|text| text.as_str().unwrap_or_default().to_owned());
    ToolCall { call_id, fn_name, fn_arguments, thought_signatures: None }.into()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn completion(body: &Value) -> Option<Answer> {
    let (choice, message) = (&body["choices"][0], &body["choices"][0]["message"]);
    let details = items(&message["reasoning_details"]).map(|detail| ContentPart::from_custom(detail.clone(), None));
    let calls = message["tool_calls"].as_array()?.iter().map(|call| tool_call(&call["id"], &call["function"]));
    Some(Answer {
        parts: details.chain(message["content"].as_str().map(Into::into)).chain(calls).collect(),
        plain_reasoning: reasoning_content(body),
        stop: choice["finish_reason"].as_str().map(|reason| reason.to_owned().into()),
        usage: usage(&body["usage"]["prompt_tokens"], &body["usage"]["completion_tokens"]),
    })
}

fn response(body: &Value) -> Option<Answer> {
    let (output, mut parts) = (body["output"].as_array()?, Vec::new());
    let mut stop = body["incomplete_details"]["reason"].as_str().filter(|reason| *reason == "content_filter");
    let has_final_answer = output.iter().any(|item| item["phase"] == "final_answer");
    for item in output {
        match item["type"].as_str()? {
            "reasoning" => {
                parts.extend(item["encrypted_content"].as_str().map(|it| ContentPart::ThoughtSignature(it.into())))
            }
            "function_call" => parts.push(tool_call(&item["call_id"], item)),
            "message" if has_final_answer && item["phase"] == "commentary" => {}
            "message" => {
                parts.extend(items(&item["content"]).filter_map(|part| part["text"].as_str()).map(ContentPart::from));
                stop = stop.or(items(&item["content"]).any(|part| part["type"] == "refusal").then_some("refusal"));
            }
            _ => {}
        }
    }
    let stop = stop.or(body["status"].as_str()).map(|reason| StopReason::from(reason.to_owned()));
    let usage = usage(&body["usage"]["input_tokens"], &body["usage"]["output_tokens"]);
    Some(Answer { parts, plain_reasoning: None, stop, usage })
}
