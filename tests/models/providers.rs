//! What each provider is sent, and what is made of its answer.

use protege::model::{Image, Models, Provider, Request, Response, Settings, ToolCall, ToolSpec, Turn, Usage};
use serde_json::{Value, json};

use super::{Api, asking, assert_sdk_takes, key, user};

/// Starts with the assistant, repeats a role, and has an empty turn, an image and a tool.
fn awkward() -> Request {
    let said = |text: &str| Turn::Assistant { text: text.into(), calls: Vec::new() };
    let image = Image { media_type: "image/png".into(), bytes: b"png".to_vec() };
    Request {
        system: ["rules", "persona", " ", "memory"].map(String::from).into(),
        stable_layers: 2,
        turns: vec![
            said("digest"),
            said("more"),
            user("one"),
            said(""),
            Turn::User { text: "two".into(), images: vec![image] },
        ],
        tools: vec![ToolSpec {
            name: "web_search".into(),
            description: "Finds".into(),
            schema: json!({"type": "object"}),
        }],
        ..Request::default()
    }
}

/// Gets a tool call, and returns its result after a trip through the journal. Gives the second request's body.
async fn round_trip(api: &Api, provider: Provider) -> Value {
    let mut request = awkward();
    let response = api.ask(provider, &request).await.unwrap();
    let Response { text, calls, usage } = serde_json::from_value(json!(response)).unwrap();
    assert_eq!((text.as_str(), usage), ("Looking.", Usage { input: 12, output: 5 }));
    assert_eq!((calls[0].name.as_str(), &calls[0].arguments), ("web_search", &json!({"q": "x"})));
    api.request();
    let result = Turn::ToolResult { call_id: calls[0].id.clone(), name: "web_search".into(), text: "found".into() };
    request.turns.extend([Turn::Assistant { text, calls }, result]);
    api.ask(provider, &request).await.unwrap();
    api.seen.lock().unwrap()[0].body.clone()
}

fn roles(messages: &Value) -> Vec<&str> {
    messages.as_array().unwrap().iter().map(|message| message["role"].as_str().unwrap()).collect()
}

fn completion(message: Value) -> Value {
    json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 12, "completion_tokens": 5}})
}

#[tokio::test]
async fn three_providers_speak_chat_completions() {
    let call =
        json!({"id": "c1", "type": "function", "function": {"name": "web_search", "arguments": "{\"q\":\"x\"}"}});
    let details = json!([{"type": "reasoning.encrypted", "data": "signed"}]);
    let answer =
        completion(json!({"content": "<think>hm</think>Looking.", "tool_calls": [call], "reasoning_details": details}));
    let api = Api::answering(200, answer).await;
    for provider in [Provider::OpenAi, Provider::Grok, Provider::OpenRouter] {
        let body = round_trip(&api, provider).await;
        let (seen, messages) = (api.request(), &body["messages"]);
        let root = if provider == Provider::OpenRouter { "/api/v1" } else { "/v1" };
        assert_eq!(seen.path, format!("{root}/chat/completions"));
        assert_eq!(seen.headers["authorization"], format!("Bearer {}", key()));
        assert_eq!(roles(messages), ["system", "user", "assistant", "user", "assistant", "tool"]);
        assert_eq!(messages[0]["content"], "rules\n\npersona\n\nmemory");
        assert_eq!(messages[3]["content"][2]["image_url"]["url"], "data:image/png;base64,cG5n");
        assert_eq!((&messages[4]["tool_calls"][0], &messages[4]["reasoning_details"]), (&call, &details));
        assert_eq!(messages[5], json!({"role": "tool", "content": "found", "tool_call_id": "c1"}));
        assert_eq!(body["tools"][0]["function"]["parameters"], json!({"type": "object"}));
    }
}

#[tokio::test]
async fn anthropic_gets_a_cache_mark_its_thinking_back_and_our_own_search() {
    let content = json!([
        {"type": "thinking", "thinking": "hm", "signature": "signed"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "toolu_1", "name": "web_search", "input": {"q": "x"}},
    ]);
    let usage = json!({"input_tokens": 2, "cache_read_input_tokens": 10, "output_tokens": 5});
    let api = Api::answering(200, json!({"content": content, "stop_reason": "tool_use", "usage": usage})).await;
    let body = round_trip(&api, Provider::Anthropic).await;
    let (seen, messages) = (api.request(), &body["messages"]);
    assert_eq!((seen.path.as_str(), seen.headers["x-api-key"].to_str().unwrap()), ("/v1/messages", key().as_str()));
    let stable = json!({"type": "text", "text": "rules\n\npersona", "cache_control": {"type": "ephemeral"}});
    assert_eq!(body["system"], json!([stable, {"type": "text", "text": "memory"}]));
    assert_eq!(roles(messages), ["user", "assistant", "user", "assistant", "user"]);
    assert_eq!(messages[2]["content"][2]["source"]["data"], "cG5n");
    assert_eq!(messages[3]["content"], content);
    assert_eq!(messages[4]["content"], json!([{"type": "tool_result", "content": "found", "tool_use_id": "toolu_1"}]));
    let tool =
        json!({"name": "web_search", "type": "custom", "description": "Finds", "input_schema": {"type": "object"}});
    assert_eq!((&body["tools"], &body["max_tokens"]), (&json!([tool]), &json!(8192)));
}

fn gemini_call() -> Value {
    let call = json!({"functionCall": {"name": "web_search", "args": {"q": "x"}}, "thoughtSignature": "signed"});
    let usage = json!({"promptTokenCount": 12, "candidatesTokenCount": 2, "thoughtsTokenCount": 3});
    json!({"candidates": [{"content": {"parts": [{"text": "Looking."}, call]}, "finishReason": "STOP"}], "usageMetadata": usage})
}

#[tokio::test]
async fn gemini_gets_its_thought_signature_back() {
    let api = Api::answering(200, gemini_call()).await;
    let body = round_trip(&api, Provider::Gemini).await;
    let (seen, contents) = (api.request(), &body["contents"]);
    assert_eq!(seen.path, "/v1beta/models/test-model:generateContent");
    assert_eq!(seen.headers["x-goog-api-key"], key());
    assert_eq!(roles(contents), ["user", "model", "user", "model", "user"]);
    assert_eq!(contents[2]["parts"][2]["inline_data"]["data"], "cG5n");
    assert_eq!(contents[3]["parts"], gemini_call()["candidates"][0]["content"]["parts"]);
    assert_eq!(contents[4]["parts"][0]["functionResponse"]["response"]["content"], "found");
    assert_eq!(body["tools"][0]["functionDeclarations"][0]["name"], "web_search");
    // The SDK reads a signature as base64.
    assert_sdk_takes("gemini", &[serde_json::from_str(&body.to_string().replace("signed", "c2lnbmVk")).unwrap()]);
}

#[tokio::test]
async fn a_run_survives_a_change_of_provider() {
    let (gemini, mut request) = (Api::answering(200, gemini_call()).await, asking("hi"));
    let mut calls: Vec<ToolCall> = gemini.ask(Provider::Gemini, &request).await.unwrap().calls;
    calls.extend(gemini.ask(Provider::Gemini, &request).await.unwrap().calls);
    assert_ne!(calls[0].id, calls[1].id);
    request.turns.push(Turn::Assistant { text: String::new(), calls: calls.clone() });
    request.turns.extend(calls.into_iter().map(|call| Turn::ToolResult {
        call_id: call.id,
        name: call.name,
        text: "ok".into(),
    }));

    let anthropic = Api::answering(200, json!({"content": [{"type": "text", "text": "Done."}]})).await;
    anthropic.ask(Provider::Anthropic, &request).await.unwrap();
    let messages = anthropic.request().body["messages"].take();
    assert_eq!(messages[1]["content"][1]["id"], messages[2]["content"][1]["tool_use_id"]);
    assert!(!messages.to_string().contains('#') && !messages.to_string().contains("signed"), "{messages}");
}

#[tokio::test]
async fn a_compatible_server_needs_no_key_and_gets_any_name_unchanged() {
    let api = Api::answering(200, completion(json!({"content": "{}"}))).await;
    let request = Request { json_schema: Some(json!({"type": "object"})), ..awkward() };
    for name in ["qwen3-max", "mistral-medium", "gpt-5-codex", "claude-sonnet-4-6", "hf.co/a/b:Q8_0"] {
        let (name, api_key_env) = (Some(name.into()), Some("PROTEGE_UNSET".into()));
        let settings = Settings { name, api_key_env, images: Some(false), ..api.settings(Provider::OpenAi) };
        assert_eq!(Models::new().complete(&settings, &request).await.unwrap().text, "{}");
        let seen = api.request();
        assert_eq!((seen.path.as_str(), seen.headers.get("authorization")), ("/v1/chat/completions", None));
        assert_eq!((&seen.body["model"], seen.body.get("reasoning_effort")), (&json!(settings.name), None));
        assert_eq!(seen.body["response_format"]["json_schema"]["schema"]["type"], "object");
        assert_eq!(seen.body["messages"][3]["content"], "one\n\ntwo");
    }
}
