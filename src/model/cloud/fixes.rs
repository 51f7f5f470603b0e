//! Suggests fixes to the operator for provider errors that retrying will not resolve.

use super::errors::Problem;
use crate::model::endpoint::Endpoint;

/// A failure is stored as one string. This marker separates the advice from the error.
const MARK: &str = " (likely fix: ";

pub const MORE_OUTPUT: &str = "raise max_output_tokens or context_tokens, or lower reasoning_effort";

/// Phrases to look for in the provider's error, each with its fix. The first match wins.
const BY_PHRASE: [(&[&str], &str); 7] = [
    (&["credit balance", "insufficient_quota", "billing"], "add credit to the account"),
    (&["api key", "api_key", "api-key"], "check the API key"),
    (&["/v1/responses"], "set api = \"responses\" for this model"),
    (&["try pulling"], "fetch the model with `ollama pull`, or correct its name"),
    (&["max_tokens", "max_output_tokens", "max_completion_tokens"], "change or remove max_output_tokens"),
    (&["effort", "thinking", "reasoning"], "change or remove reasoning_effort"),
    (&["model_not_found", "invalid model", "not a valid model", "deprecated"], "check the model's name"),
];

/// Returns the likely fix, or `None` if retrying later may be enough.
pub fn likely(problem: &Problem, endpoint: &Endpoint) -> Option<String> {
    let by_phrase = BY_PHRASE.iter().find(|(phrases, _)| problem.says(phrases)).map(|(_, fix)| *fix);
    let fix = match problem.status? {
        300..=399 => "set base_url to the address that it redirects to",
        401 | 403 => return Some(endpoint.check().err().unwrap_or("check the API key".into())),
        402 => "add credit to the account",
        404 if problem.says(&["model '"]) => "fetch the model with `ollama pull`, or correct its name",
        404 => by_phrase.unwrap_or("check the model's name and base_url"),
        400 | 405 | 410 | 415 | 422 => by_phrase.unwrap_or("check the model's name and its other settings"),
        429 if problem.says(&["insufficient_quota"]) => "add credit to the account",
        _ => return None,
    };
    Some(fix.into())
}

pub fn with(detail: String, fix: &str) -> String {
    format!("{detail}{MARK}{fix})")
}

/// Splits a failure's text into the provider's error and the likely fix. Returns `None` if it has no fix.
pub fn split_fix(detail: &str) -> Option<(&str, &str)> {
    detail.strip_suffix(')')?.rsplit_once(MARK)
}
