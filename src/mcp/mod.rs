//! An MCP server that exposes one persona's mail as tools for another agent.

mod reading;
mod sending;

use std::sync::Arc;

use anyhow::Result;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use rmcp::handler::server::tool::ToolRouter;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, tool_handler};
use serde_json::Value;

use crate::operations::inboxes::access::Agent;
use crate::operations::{not_found, threads};
use crate::persona::Persona;

#[derive(Clone)]
pub struct Mail {
    agent: Agent,
    persona: [String; 1],
    tools: ToolRouter<Self>,
}

impl Mail {
    pub fn new(agent: Agent, persona: &Persona) -> Self {
        let tools = if agent.may_change { Self::reading() + Self::sending() } else { Self::reading() };
        Self { agent, persona: [persona.id().into()], tools }
    }

    /// Handles one streamable HTTP request. There are no sessions, so each request is authorised by its own key.
    pub async fn answer(self, request: Request, largest_body: usize) -> Response {
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(largest_body)
            // The `Host` check is only needed by servers that require no key.
            .disable_allowed_hosts();
        let service =
            StreamableHttpService::new(move || Ok(self.clone()), Arc::new(NeverSessionManager::default()), config);
        service.handle(request).await.into_response()
    }

    /// Returns the persona, with the latest edits to its files.
    fn inbox(&self) -> Result<Arc<Persona>> {
        if self.agent.token.is_none() {
            self.agent.gateway.personas.refresh();
        }
        Ok(self.agent.inbox_of(&self.persona[0]).ok_or(not_found("persona"))?)
    }

    async fn find(&self, thread: &str) -> Result<threads::Listed> {
        threads::find(&self.agent.gateway, &self.persona, thread).await
    }
}

async fn outcome(work: impl Future<Output = Result<Value>>) -> Result<String, String> {
    work.await.map(|value| value.to_string()).map_err(|error| format!("{error:#}"))
}

#[tool_handler(router = self.tools, name = "protege")]
impl ServerHandler for Mail {}
