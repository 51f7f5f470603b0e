//! Classifies a provider's errors as temporary, permanent or caused by too large a request.
//!
//! An HTTP status alone never makes an error permanent: Anthropic answers 400 when the credit has run out, and Gemini
//! and xAI do so for a wrong key.

use std::sync::LazyLock;
use std::time::Duration;

use chrono::{DateTime, Utc};
use genai::webc;
use postal::retry::Failure;
use regex::Regex;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use super::fixes;
use crate::model::Error;
use crate::model::endpoint::Endpoint;

const TOO_LONG: [&str; 12] = [
    "context_length_exceeded",    // OpenAI
    "string_above_max_length",    // OpenAI
    "request too large",          // OpenAI, with 429: more than a whole minute's tokens
    "prompt is too long",         // Anthropic
    "context limit",              // Anthropic
    "input token count",          // Gemini
    "payload size exceeds",       // Gemini
    "maximum prompt length",      // xAI
    "context length",             // OpenRouter, Ollama, vLLM
    "exceed_context_size_error",  // llama.cpp
    "too large to process",       // llama.cpp, of a text to embed
    "exceeds the context window", // OpenAI
];
const ABOUT_IMAGES: [&str; 2] = ["image", "multimodal"];
const FILTERED: [&str; 4] = ["content_policy_violation", "content_filter", "invalid_prompt", "flagged_input"];

#[derive(Default)]
pub struct Problem {
    pub status: Option<u16>,
    pub message: String,
    /// The provider's whole error in lower case, for matching. It must never be shown, as it may quote the prompt.
    evidence: String,
    retry_after: Option<Duration>,
}

impl Problem {
    pub fn plain(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn nonsense() -> Self {
        Self::plain("the answer is not in this provider's format; check provider and base_url")
    }

    pub fn filtered(reason: &str) -> Self {
        Self { evidence: "content_filter".into(), ..Self::plain(format!("its content filter refused ({reason})")) }
    }

    pub fn unreachable(error: reqwest::Error) -> Self {
        Self::plain(format!("{:#}", anyhow::Error::new(error.without_url())))
    }

    pub fn refused(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        let problem = Self::reported(body.get("error").unwrap_or(&body));
        Self { status: Some(status), retry_after: retry_after(headers).or(problem.retry_after), ..problem }
    }

    /// Finds an error in a 200 response. OpenRouter sends 200 before its model starts, and Gemini sends 200 for a
    /// blocked prompt.
    pub fn inside_success(body: &Value) -> Option<Self> {
        let error = [&body["error"], &body["choices"][0]["error"]].into_iter().find(|error| !error.is_null());
        error
            .map(Self::reported)
            .or_else(|| body["promptFeedback"]["blockReason"].as_str().map(Self::filtered))
            .or_else(|| (body["choices"][0]["finish_reason"] == "error").then(|| Self::plain("failed in mid-answer")))
    }

    fn reported(error: &Value) -> Self {
        let mut details = error["details"].as_array().into_iter().flatten();
        Self {
            status: error["code"].as_u64().and_then(|code| code.try_into().ok()),
            message: error["message"].as_str().or(error.as_str()).unwrap_or("no reason given").to_owned(),
            evidence: error.to_string().to_lowercase(),
            retry_after: details.find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?)),
        }
    }

    pub fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.evidence.contains(phrase))
    }

    /// Returns the context size stated in a "prompt too long" error from llama.cpp, vLLM or Anthropic.
    pub fn context_size(&self) -> Option<usize> {
        static SIZE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?:"n_ctx":|maximum context length is |tokens > )(\d{3,9})"#).expect("it is valid")
        });
        SIZE.captures(&self.evidence).filter(|_| self.says(&TOO_LONG))?.get(1)?.as_str().parse().ok()
    }

    pub fn classify(self, model: &str, endpoint: &Endpoint, has_images: bool) -> Error {
        let status = self.status.map(|status| format!("HTTP {status}: ")).unwrap_or_default();
        let detail = format!("{model}: {status}{}", endpoint.redact(&self.message));
        let says = |phrases: &[&str]| self.says(phrases);
        // For a model without vision, OpenRouter answers 404, llama.cpp 500, and others 400 with varying messages.
        let blames_image = matches!(self.status, Some(400 | 415 | 422))
            || (matches!(self.status, Some(404 | 500)) && says(&ABOUT_IMAGES));
        if self.status == Some(413) || says(&TOO_LONG) || (has_images && blames_image) {
            Error::TooLarge(detail)
        } else if says(&FILTERED) && matches!(self.status, None | Some(400 | 403)) {
            Failure::Permanent { detail }.into()
        } else {
            let detail = fixes::likely(&self, endpoint).iter().fold(detail, |detail, fix| fixes::with(detail, fix));
            Failure::Temporary { detail, retry_after: self.retry_after }.into()
        }
    }
}

/// genai's messages for HTTP failures quote the request and the response, so they are not used.
impl From<genai::Error> for Problem {
    fn from(error: genai::Error) -> Self {
        match error {
            genai::Error::WebModelCall { webc_error, .. } => match webc_error {
                webc::Error::ResponseFailedStatus { status, body, headers } => {
                    Self::refused(status.as_u16(), &headers, &body)
                }
                webc::Error::Reqwest(error) => Self::unreachable(error),
                _ => Self::nonsense(),
            },
            other => Self::plain(other.to_string()),
        }
    }
}

/// Parses `Retry-After`, which is a number of seconds or a date (RFC 9110 §10.2.3).
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    seconds(value).or_else(|| (DateTime::parse_from_rfc2822(value).ok()?.to_utc() - Utc::now()).to_std().ok())
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}
