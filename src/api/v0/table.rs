//! One list of routes gives both the router and its OpenAPI document, whose schemas are the handlers' own types.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Json, Router};
use futures_util::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::error::Error;
use crate::api::{access, largest_body, reserve_memory};
use crate::gateway::Gateway;
use crate::operations::inboxes::access::Agent;
use crate::operations::inboxes::views::json_without_nulls;
use crate::persona::Persona;

/// For a route without a query, or without a body.
#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

/// A request's authenticated agent, headers and path parameters.
pub struct Call {
    pub agent: Agent,
    pub headers: HeaderMap,
    path: HashMap<String, String>,
}

impl Call {
    pub fn gateway(&self) -> &Gateway {
        &self.agent.gateway
    }

    /// Returns the path parameter `name`, or an empty string if the route has none of that name.
    pub fn id(&self, name: &str) -> &str {
        self.path.get(name).map_or("", String::as_str)
    }

    pub fn inbox(&self) -> anyhow::Result<Arc<Persona>> {
        self.agent.inbox(self.id("inbox_id"))
    }

    /// Returns the inbox that the path names, or `None` on a route for all of the key's inboxes.
    pub fn scope(&self) -> anyhow::Result<Option<Arc<Persona>>> {
        self.path.contains_key("inbox_id").then(|| self.inbox()).transpose()
    }

    /// Returns the base URL of download links, to which a signed token is appended.
    pub fn downloads(&self) -> String {
        let host = self.headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost");
        let root = self.gateway().config.http.url.as_ref().map_or(format!("http://{host}"), ToString::to_string);
        format!("{}/v0/downloads/", root.trim_end_matches('/'))
    }
}

/// A type-erased handler. It takes the query and the body as JSON values, so that little code is generic per route.
type Handler =
    Box<dyn Fn(Call, Value, Value) -> anyhow::Result<BoxFuture<'static, anyhow::Result<Value>>> + Send + Sync>;

struct Route {
    path: String,
    /// The schema of each parameter of the query.
    parameters: Map<String, Value>,
    handler: Handler,
}

pub struct Table {
    pub router: Router<Arc<Gateway>>,
    paths: Value,
    schemas: SchemaGenerator,
}

impl Table {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), paths: json!({}), schemas: settings.into_generator() }
    }

    /// Adds a route to the router and the OpenAPI document. A handler that returns `()` answers 204.
    pub fn add<Q, B, R, F>(&mut self, method: Method, path: &str, handler: fn(Call, Q, B) -> F)
    where
        Q: DeserializeOwned + JsonSchema + 'static,
        B: DeserializeOwned + JsonSchema + 'static,
        R: Serialize + JsonSchema + 'static,
        F: Future<Output = anyhow::Result<R>> + Send + 'static,
    {
        let handler: Handler = Box::new(move |call, query, body| {
            let query = serde_json::from_value(query).context("the query is not as this route takes it")?;
            let answer =
                handler(call, query, serde_json::from_value(body).context("the body is not as this route takes it")?);
            Ok(Box::pin(async { answer.await.map(json_without_nulls) }))
        });
        let query = Q::json_schema(&mut self.schemas).to_value();
        let body = (TypeId::of::<B>() != TypeId::of::<Nothing>()).then(|| self.schemas.subschema_for::<B>().to_value());
        let answer = (TypeId::of::<R>() != TypeId::of::<()>()).then(|| self.schemas.subschema_for::<R>().to_value());
        let parameters = query["properties"].as_object().cloned().unwrap_or_default();
        self.describe(&method, path, &query, body, answer);
        self.serve(method, Route { path: format!("/v0{path}"), parameters, handler });
    }

    fn serve(&mut self, method: Method, route: Route) {
        let (path, route) = (route.path.clone(), Arc::new(route));
        let serve = move |State(gateway): State<Arc<Gateway>>, request: Request| async move {
            route.answer(&gateway, request).await
        };
        if let Ok(method) = MethodFilter::try_from(method) {
            self.router = std::mem::take(&mut self.router).route(&path, on(method, serve));
        }
    }

    fn describe(&mut self, method: &Method, path: &str, query: &Value, body: Option<Value>, answer: Option<Value>) {
        let content = |schema: Value| json!({"application/json": {"schema": schema}});
        let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_path =
            in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
        let is_required =
            |name: &String| query["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let in_query = query["properties"].as_object().into_iter().flatten();
        let in_query = in_query.map(
            |(name, schema)| json!({"name": name, "in": "query", "required": is_required(name), "schema": schema}),
        );
        let refused = json!({"description": "Refused, or failed", "content": content(self.schemas.subschema_for::<Error>().to_value())});
        let operation = &mut self.paths[format!("/v0{path}")][method.as_str().to_lowercase()];
        *operation =
            json!({"parameters": in_path.chain(in_query).collect::<Vec<_>>(), "responses": {"default": refused}});
        if let Some(body) = body {
            operation["requestBody"] = json!({"content": content(body)});
        }
        match answer {
            Some(answer) => operation["responses"]["200"] = json!({"description": "Done", "content": content(answer)}),
            None => operation["responses"]["204"] = json!({"description": "Done"}),
        }
    }

    pub fn document(&self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Protege inboxes", "version": "0"},
            "paths": self.paths,
            "components": {"schemas": self.schemas.definitions(), "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
            "security": [{"key": []}],
        })
    }
}

impl Route {
    async fn answer(&self, gateway: &Arc<Gateway>, request: Request) -> Result<Response, Error> {
        let agent = Agent::with_secret(gateway, access::bearer(request.headers())).await?;
        let (mut parts, body) = request.into_parts();
        let _room = reserve_memory(gateway, &body).await;
        let most = largest_body(gateway);
        let body = axum::body::to_bytes(body, most)
            .await
            .map_err(|_| anyhow!("the body is cut short, or larger than {most} bytes"))?;
        let body =
            if body.is_empty() { None } else { serde_json::from_slice(&body).context("the body is not JSON")? };
        let Path(path) =
            Path::from_request_parts(&mut parts, &()).await.map_err(|_| anyhow!("the path is not UTF-8"))?;
        let (query, actor) = (self.query(parts.uri.query().unwrap_or_default()), agent.name());
        let answer =
            (self.handler)(Call { agent, headers: parts.headers, path }, query, body.unwrap_or(json!({})))?.await?;
        // Apart from deletions, mail routes are not logged here. A send logs itself, and labels and drafts concern only
        // the agent.
        let is_about_mail = ["/messages", "/threads", "/drafts"].iter().any(|part| self.path.contains(part));
        if parts.method == Method::DELETE || !parts.method.is_safe() && !is_about_mail {
            let recorded =
                gateway.hub.record_action(&actor, &format!("used {} {}", parts.method, self.path), None).await;
            recorded.unwrap_or_else(|error| tracing::warn!(%error, "cannot write to the audit log"));
        }
        Ok(if answer.is_null() { StatusCode::NO_CONTENT.into_response() } else { Json(answer).into_response() })
    }

    /// Converts a query string to JSON by the route's schema. Lists come as repeated parameters from one client and as
    /// JSON from the other, so both are accepted.
    fn query(&self, written: &str) -> Value {
        let mut query = json!({});
        for (name, text) in url::form_urlencoded::parse(written.as_bytes()) {
            let Some(kind) = self.parameters.get(&*name).map(|schema| schema["type"].to_string()) else { continue };
            query[&*name] = if kind.contains("array") {
                let more = serde_json::from_str(&text).unwrap_or_else(|_| vec![json!(text)]);
                [query[&*name].take().as_array().cloned().unwrap_or_default(), more].concat().into()
            } else if kind.contains("string") {
                text.into()
            } else {
                serde_json::from_str(&text.to_lowercase()).unwrap_or(text.into())
            };
        }
        query
    }
}
