//! Models behind an HTTP API.

mod echo;
mod embeddings;
mod errors;
mod fixes;
mod lessons;
mod ollama;
mod openai;
mod request;
mod response;

use genai::adapter::AdapterKind;
use genai::resolver::AuthData;
use genai::{Headers, ModelIden, ServiceTarget};
use postal::retry::Failure;
use serde_json::Value;
use url::Url;

pub use self::embeddings::embed;
use self::errors::Problem;
pub(crate) use self::fixes::split_fix;
use self::request::Call;
use self::response::Answer;
use super::endpoint::Endpoint;
use super::tuning::Api;
use super::{Abilities, CallError, Choice, Error, Provider, Request, Response};

pub struct Server<'a> {
    choice: Choice<'a>,
    endpoint: Endpoint,
}

impl<'a> Server<'a> {
    pub fn new(choice: Choice<'a>) -> Result<Self, Failure> {
        let unusable = |reason: String| Failure::temporary(format!("{}: {reason}", choice.describe()));
        let endpoint = choice.endpoint().map_err(unusable)?;
        if choice.base_url.is_none() {
            endpoint.check().map_err(unusable)?;
        }
        Ok(Self { choice, endpoint })
    }

    /// Returns the abilities known up front. Only Ollama is queried, because only it truncates a prompt silently.
    pub async fn abilities(&self) -> Result<Abilities, Error> {
        let context = self.choice.tuning.context_tokens.map(|tokens| tokens.get() as usize);
        let shown = match (self.choice.provider, self.choice.tuning.api) {
            (Provider::Ollama, None) => self.in_time(ollama::show(self, context)).await,
            _ => Ok(None),
        };
        let shown = shown.map_err(|problem| problem.classify(&self.choice.describe(), &self.endpoint, false))?;
        Ok(shown.unwrap_or(Abilities { context, ..Abilities::default() }))
    }

    /// Sends the request. If a refusal reveals something about the model, updates `abilities` and tries again.
    pub async fn answer(&self, abilities: &mut Abilities, request: &Request) -> Result<Response, CallError> {
        loop {
            let call = self.call(abilities, request);
            let has_images = call.has_images();
            let problem = match self.send(&call).await {
                Ok(answer) if answer.is_cut_off() => {
                    let problem = "its answer was cut off at the token limit";
                    let detail = fixes::with(format!("{}: {problem}", self.choice.describe()), fixes::MORE_OUTPUT);
                    return Err(CallError::CutOff { detail, usage: answer.usage });
                }
                Ok(answer) => match answer.read(&call) {
                    Ok(response) => return Ok(response),
                    Err(problem) => problem,
                },
                Err(problem) => problem,
            };
            if !lessons::learn(self, &problem, abilities, request).await {
                return Err(problem.classify(&self.choice.describe(), &self.endpoint, has_images).into());
            }
        }
    }

    fn call<'c>(&'c self, abilities: &'c Abilities, request: &'c Request) -> Call<'c> {
        let adapter = match (self.choice.provider, self.choice.tuning.api) {
            (Provider::Anthropic, _) => AdapterKind::Anthropic,
            (Provider::Gemini, _) => AdapterKind::Gemini,
            (Provider::Grok, _) => AdapterKind::Xai,
            (Provider::OpenRouter, _) => AdapterKind::OpenRouter,
            (Provider::OpenAi, Some(Api::Responses)) => AdapterKind::OpenAIResp,
            (Provider::OpenAi, None) if self.is_openai_itself() => AdapterKind::OpenAIResp,
            _ if abilities.ollama.is_some() => AdapterKind::Ollama,
            _ => AdapterKind::OpenAI,
        };
        Call { choice: self.choice, abilities, request, adapter, is_openai_itself: self.is_openai_itself() }
    }

    /// Regional hosts such as `eu.api.openai.com` count too.
    fn is_openai_itself(&self) -> bool {
        self.endpoint.url.domain().is_some_and(|host| host == "api.openai.com" || host.ends_with(".api.openai.com"))
    }

    async fn send(&self, call: &Call<'_>) -> Result<Answer, Problem> {
        match call.adapter {
            // genai's adapter for Ollama can set neither the context size nor a JSON schema.
            AdapterKind::Ollama => self.in_time(ollama::chat(self, call)).await,
            _ => self.in_time(self.through_genai(call)).await,
        }
    }

    async fn through_genai(&self, call: &Call<'_>) -> Result<Answer, Problem> {
        let client = genai::Client::builder().with_reqwest(self.endpoint.client().map_err(Problem::plain)?).build()?;
        match client.exec_chat(self.target(call.adapter), call.chat(), Some(&call.options())).await {
            Ok(answer) if call.adapter == AdapterKind::OpenAIResp => {
                openai::read(&answer.captured_raw_body.unwrap_or_default())
            }
            Ok(answer) => Answer::try_from(answer),
            Err(genai::Error::ChatResponseGeneration { response_body, .. }) => openai::read(&response_body),
            Err(error) => Err(error.into()),
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
        let limit = self.choice.timeout;
        tokio::time::timeout(limit, work).await.unwrap_or(Err(Problem::plain(format!("no answer within {limit:?}"))))
    }

    fn target(&self, adapter: AdapterKind) -> ServiceTarget {
        let without_key = |operation| AuthData::RequestOverride {
            url: self.endpoint.at(operation).into(),
            headers: Headers::default(),
        };
        let auth = match (&self.endpoint.key, adapter) {
            (Some(key), _) => AuthData::from_single(key),
            (None, AdapterKind::Anthropic | AdapterKind::Gemini) => AuthData::from_single(""),
            (None, AdapterKind::OpenAIResp) => without_key("responses"),
            (None, _) => without_key("chat/completions"),
        };
        let name = self.choice.model_name();
        let name = if adapter == AdapterKind::Gemini { name.trim_start_matches("models/") } else { name };
        let endpoint = genai::resolver::Endpoint::from_owned(self.endpoint.url.as_str());
        ServiceTarget { endpoint, auth, model: ModelIden::new(adapter, name.to_owned()) }
    }
}

/// Posts `body` as JSON, and returns the response's body if its status is a success.
async fn post(endpoint: &Endpoint, url: Url, body: &Value) -> Result<String, Problem> {
    let mut request = endpoint.client().map_err(Problem::plain)?.post(url);
    if let Some(key) = &endpoint.key {
        request = request.bearer_auth(key);
    }
    let response = request.json(body).send().await.map_err(Problem::unreachable)?;
    let (status, headers) = (response.status(), response.headers().clone());
    let body = response.text().await.map_err(Problem::unreachable)?;
    if status.is_success() { Ok(body) } else { Err(Problem::refused(status.as_u16(), &headers, &body)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Settings, Tuning};

    #[test]
    fn openai_itself_gets_responses_and_other_servers_chat_completions() {
        for (base_url, api, expected) in [
            ("https://api.openai.com/v1", None, AdapterKind::OpenAIResp),
            ("https://eu.api.openai.com", None, AdapterKind::OpenAIResp),
            ("https://api.openai.com/v1", Some(Api::ChatCompletions), AdapterKind::OpenAI),
            ("https://notapi.openai.com.example/v1", None, AdapterKind::OpenAI),
            ("http://localhost:8080", Some(Api::Responses), AdapterKind::OpenAIResp),
        ] {
            let settings =
                Settings { provider: Provider::OpenAi, base_url: Some(base_url.into()), ..Settings::default() };
            let server =
                Server::new(Choice { settings: &settings, tuning: Tuning { api, ..Tuning::default() } }).unwrap();
            assert_eq!(server.call(&Abilities::default(), &Request::default()).adapter, expected, "{base_url}");
        }
    }
}
