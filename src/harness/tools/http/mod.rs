//! Tools that are one HTTP request each, from `[tools.http]` or from an OpenAPI document.

mod openapi;

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context as _, Result, anyhow};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::{Map, Value};

use super::{Done, Error, Invocation, outage, secret};
use crate::config::{Endpoint, HttpTools, OpenApi, SPEAKER};
use crate::harness::conversation::defuse;
use crate::model::ToolSpec;
use crate::{mail, web_client};

static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| web_client::client().build());

#[derive(Clone)]
pub struct Http {
    pub name: String,
    /// The name of the OpenAPI document that the tool comes from.
    pub group: Option<String>,
    pub endpoint: Endpoint,
}

pub fn declared(settings: &HttpTools) -> impl Iterator<Item = Http> {
    settings.http.iter().map(|(name, it)| Http { name: name.0.clone(), group: None, endpoint: it.clone() })
}

pub fn from_document(root: &Path, group: &str, settings: &OpenApi) -> Result<Vec<Http>> {
    openapi::tools(root, group, settings).with_context(|| format!("tools.openapi.{group}"))
}

impl Http {
    pub fn is_read_only(&self) -> bool {
        self.endpoint.method == Method::GET
    }

    pub fn names_speaker(&self) -> bool {
        self.endpoint.placeholders().iter().any(|name| name == SPEAKER)
    }

    pub fn spec(&self) -> ToolSpec {
        let Endpoint { description, schema, .. } = &self.endpoint;
        ToolSpec { name: self.name.clone(), description: description.clone(), schema: schema.clone() }
    }

    /// Builds a request with the endpoint's credentials. Fails if one of them is not set.
    pub fn request(&self, url: &str) -> Result<RequestBuilder> {
        let client = CLIENT.as_ref().map_err(|error| anyhow!("{error}"))?;
        let mut request = client.request(self.endpoint.method.clone(), url).header(ACCEPT, "application/json, */*");
        if let Some(variable) = &self.endpoint.token_env {
            request = request.bearer_auth(secret(variable)?);
        }
        self.endpoint
            .headers_env
            .iter()
            .try_fold(request, |it, (name, variable)| Ok(it.header(name, secret(variable)?)))
    }

    pub async fn run(&self, call: &Invocation<'_>) -> Result<Done, Error> {
        let mut arguments: Map<String, Value> = call.arguments()?;
        // A chat user id keeps its channel prefix, so that it cannot pass for a mail address or a phone number.
        arguments.insert(SPEAKER.into(), call.run.envelope.message.speaker.contact.label().into());
        let (url, body) = self.endpoint.fill(&arguments).map_err(Error::refused)?;
        let broken = async |error: anyhow::Error, may_have_acted: bool| {
            let refusal = outage(call.run, &self.name, &error).await;
            if may_have_acted && !self.is_read_only() { Ok(Done::unknown("the service failed")) } else { Err(refusal) }
        };
        let mut request = match self.request(url.as_str()) {
            Ok(request) => request,
            Err(error) => return broken(error, false).await,
        };
        if let Some((media_type, text)) = body.map(|body| self.endpoint.encode(&body)) {
            request = request.header(CONTENT_TYPE, media_type).body(text);
        }
        if !self.is_read_only() {
            request = request.header("Idempotency-Key", call.key());
        }
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => {
                let was_sent = !error.is_connect() && !error.is_builder();
                return broken(error.without_url().into(), was_sent).await;
            }
        };
        let status = response.status();
        let text = match web_client::body(response).await {
            Ok(bytes) => defuse(&mail::decode_text(&bytes, None)),
            Err(error) => return broken(error, true).await,
        };
        let done = match status {
            StatusCode::UNAUTHORIZED => return broken(anyhow!("it answered {status}"), false).await,
            _ if status.is_success() && text.trim().is_empty() => Done::text(format!("It answered {status}.")),
            _ if status.is_success() => Done::text(text),
            _ if status.is_client_error() => Done::failed(format!("it answered {status}. {text}")),
            _ if status.is_redirection() => {
                return broken(anyhow!("it answered {status}, and redirects are not followed"), true).await;
            }
            _ => return broken(anyhow!("it answered {status}"), true).await,
        };
        Ok(if self.endpoint.trusted { done.private() } else { done.private().foreign() })
    }
}
