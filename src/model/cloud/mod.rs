//! Models behind an HTTP API.

mod embeddings;
mod errors;
mod request;
mod response;

use genai::adapter::AdapterKind;
use genai::resolver::AuthData;
use genai::{Headers, ModelIden, ServiceTarget};
use postal::retry::Failure;

use super::endpoint::Endpoint;
use super::{Error, Provider, Request, Response, Settings};
pub use embeddings::embed;
use errors::Problem;

pub async fn complete(settings: &Settings, request: &Request) -> Result<Response, Error> {
    let unusable = |reason: String| Failure::temporary(format!("{}: {reason}", settings.describe()));
    let endpoint = settings.endpoint().map_err(unusable)?;
    if settings.base_url.is_none() {
        endpoint.check().map_err(unusable)?;
    }
    let client = genai::Client::builder().with_reqwest(endpoint.client().map_err(unusable)?).build();
    let client = client.map_err(|error| unusable(error.to_string()))?;

    let (chat, options) = (request::chat(settings, request), request::options(settings, request));
    let has_images = chat.messages.iter().any(|message| message.content.contains_binary());
    let call = client.exec_chat(target(settings, &endpoint), chat, Some(&options));
    let outcome = match tokio::time::timeout(settings.timeout, call).await {
        Ok(Ok(answer)) => response::read(settings, answer, request.may_be_empty),
        Ok(Err(error)) => Err(Problem::from(error)),
        Err(_) => Err(Problem::plain(format!("no answer within {:?}", settings.timeout))),
    };
    outcome.map_err(|problem| problem.classify(&settings.describe(), &endpoint, has_images))
}

fn target(settings: &Settings, endpoint: &Endpoint) -> ServiceTarget {
    let adapter = match settings.provider {
        Provider::Anthropic => AdapterKind::Anthropic,
        Provider::Gemini => AdapterKind::Gemini,
        Provider::Grok => AdapterKind::Xai,
        Provider::OpenRouter => AdapterKind::OpenRouter,
        // genai's adapter for Ollama's own API drops keys and JSON schemas; its chat completions take both.
        Provider::OpenAi | Provider::Ollama | Provider::Embedded => AdapterKind::OpenAI,
    };
    let auth = match (&endpoint.key, adapter) {
        (Some(key), _) => AuthData::from_single(key),
        (None, AdapterKind::Anthropic | AdapterKind::Gemini) => AuthData::from_single(""),
        (None, _) => {
            AuthData::RequestOverride { url: endpoint.at("chat/completions").into(), headers: Headers::default() }
        }
    };
    let name = settings.model_name();
    let name = if adapter == AdapterKind::Gemini { name.trim_start_matches("models/") } else { name };
    let endpoint = genai::resolver::Endpoint::from_owned(endpoint.url.as_str());
    ServiceTarget { endpoint, auth, model: ModelIden::new(adapter, name.to_owned()) }
}
