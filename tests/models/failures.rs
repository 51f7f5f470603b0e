//! Each provider's errors, in the shapes that it sends them.

use std::time::Duration;

use postal::retry::Failure;
use protege::model::Provider::{Anthropic, Gemini, Grok, Ollama, OpenAi, OpenRouter};
use protege::model::{Error, Image, Models, Request, Settings, Turn};
use serde_json::{Value, json};

use super::{Api, asking, key};

fn kind(error: &Error) -> &'static str {
    match error {
        Error::TooLarge(_) => "shrink",
        Error::Failed(Failure::Temporary { .. }) => "wait",
        Error::Failed(Failure::Permanent { .. }) => "never",
    }
}

fn said(message: &str) -> Value {
    json!({"error": {"message": message}})
}

fn choice(content: &str, reason: &str) -> Value {
    json!({"choices": [{"message": {"content": content}, "finish_reason": reason}]})
}

#[tokio::test]
async fn only_what_can_never_succeed_is_permanent() {
    let mut halfway = choice("Half an ans", "error");
    halfway["choices"][0]["error"] = json!({"code": 502, "message": "Provider disconnected"});
    let flagged = json!({"reasons": ["harassment"], "flagged_input": "private words"});
    for (provider, status, body, expected) in [
        (OpenAi, 401, said(&format!("Incorrect API key provided: {}", key())), "wait"),
        (OpenAi, 429, json!({"error": {"message": "Quota exceeded", "code": "insufficient_quota"}}), "wait"),
        (OpenAi, 429, said("Request too large for gpt-4o on tokens per min"), "shrink"),
        (OpenAi, 400, json!({"error": {"message": "Too many", "code": "context_length_exceeded"}}), "shrink"),
        (OpenAi, 400, json!({"error": {"message": "Too many", "type": "exceed_context_size_error"}}), "shrink"),
        (OpenAi, 400, json!({"error": {"message": "Flagged", "code": "invalid_prompt"}}), "never"),
        (OpenAi, 200, choice("", "content_filter"), "never"),
        (OpenAi, 200, choice(" \n", "stop"), "wait"),
        (OpenAi, 200, choice("<think>private words", "length"), "wait"),
        (OpenAi, 200, json!({"choices": [{"message": {"tool_calls": "private words"}}]}), "wait"),
        (OpenAi, 200, choice("private words, and then", "length"), "wait"),
        (OpenAi, 200, json!([1]), "wait"),
        (OpenAi, 500, said("input (596 tokens) is too large to process. increase the physical batch size"), "shrink"),
        (Anthropic, 400, said("Your credit balance is too low to access the Anthropic API."), "wait"),
        (Anthropic, 400, said("prompt is too long: 345320 tokens > 199999 maximum"), "shrink"),
        (Anthropic, 413, json!("<html>"), "shrink"),
        (Anthropic, 529, said("Overloaded"), "wait"),
        (Anthropic, 200, json!({"content": [], "stop_reason": "refusal"}), "never"),
        (Anthropic, 200, json!({"text": "private words"}), "wait"),
        (Gemini, 400, said("API key not valid. Please pass a valid API key."), "wait"),
        (Gemini, 400, said("The input token count (2000000) exceeds the maximum number of tokens allowed"), "shrink"),
        (Gemini, 200, json!({"promptFeedback": {"blockReason": "SAFETY"}}), "never"),
        (Gemini, 200, json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), "wait"),
        (Grok, 400, json!({"code": "Client specified an invalid argument", "error": "Incorrect API key"}), "wait"),
        (Grok, 400, json!({"error": "This model's maximum prompt length is 131072"}), "shrink"),
        (OpenRouter, 402, json!({"error": {"code": 402, "message": "Insufficient credits"}}), "wait"),
        (OpenRouter, 403, json!({"error": {"code": 403, "message": "Flagged", "metadata": flagged}}), "never"),
        (OpenRouter, 200, json!({"error": {"code": 429, "message": "Rate-limited upstream"}}), "wait"),
        (OpenRouter, 200, json!({"error": {"code": 400, "message": "maximum context length is 8192"}}), "shrink"),
        (OpenRouter, 200, halfway, "wait"),
        (Ollama, 404, json!({"error": "model \"llama3.2-vision\" not found, try pulling it first"}), "wait"),
        (Ollama, 503, json!({"error": "server busy"}), "wait"),
    ] {
        let api = Api::answering(status, &body).await;
        let error = api.ask(provider, &asking("private words")).await.unwrap_err();
        let detail = error.to_string();
        assert_eq!(kind(&error), expected, "{body}: {detail}");
        assert!(!detail.contains(&key()) && !detail.contains("private words"), "{detail}");
        assert!(detail.contains(body["error"]["message"].as_str().and_then(|m| m.get(..7)).unwrap_or("test-model")));
        api.request();
    }
}

#[tokio::test]
async fn a_refused_image_asks_for_a_smaller_request() {
    let images = vec![Image { media_type: "image/png".into(), bytes: vec![0] }];
    let request = Request { turns: vec![Turn::User { text: String::new(), images }], ..Request::default() };
    for (provider, status, message, expected) in [
        (OpenRouter, 404, "No endpoints found that support image input", "shrink"),
        (OpenAi, 500, "image input is not supported", "shrink"),
        (Anthropic, 400, "Could not process image", "shrink"),
        (OpenAi, 400, "content must be a string", "shrink"),
        (OpenAi, 429, "Rate limit reached on images per minute", "wait"),
    ] {
        let error = Api::answering(status, said(message)).await.ask(provider, &request).await.unwrap_err();
        assert_eq!(kind(&error), expected, "{message}");
    }
}

#[tokio::test]
async fn every_form_of_retry_after_is_read() {
    let date = (chrono::Utc::now() + Duration::from_secs(7200)).format("%a, %d %b %Y %H:%M:%S GMT").to_string();
    let retry_info = json!({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "22.5s"});
    for (provider, header, body, seconds) in [
        (Anthropic, "17", said("slow"), 17..=17),
        (OpenAi, &date, said("slow"), 3600..=7200),
        (OpenAi, "-1e99", said("slow"), 0..=0),
        (Gemini, "", json!({"error": {"code": 429, "details": [{"links": []}, retry_info]}}), 22..=22),
    ] {
        let api = Api::with_header(429, ("retry-after", header), body).await;
        let error = api.ask(provider, &asking("hi")).await.unwrap_err();
        let Error::Failed(Failure::Temporary { retry_after, .. }) = error else { panic!("{error}") };
        assert!(seconds.contains(&retry_after.unwrap_or_default().as_secs()), "{header}: {retry_after:?}");
    }
}

#[tokio::test]
async fn a_server_that_hangs_or_hangs_up_only_delays() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base_url = Some(format!("http://{}", listener.local_addr().unwrap()));
    let mut settings =
        Settings { provider: Ollama, base_url, timeout: Duration::from_millis(50), ..Settings::default() };
    let error = Models::new().complete(&settings, &asking("hi")).await.unwrap_err();
    assert_eq!((kind(&error), error.to_string().as_str()), ("wait", "ollama llama3.2: no answer within 50ms"));

    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    settings.timeout = Duration::from_secs(90);
    assert_eq!(kind(&Models::new().complete(&settings, &asking("hi")).await.unwrap_err()), "wait");
}
