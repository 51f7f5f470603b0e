//! Bearer token authentication and rights. A handler gets the gateway only by naming the right that it needs.

use std::sync::Arc;

use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{Problem, Result};
use crate::contact::{API, Contact};
use crate::gateway::Gateway;
use crate::operations::inboxes::access::Agent;
use crate::persona::Persona;
use crate::store::{Right, Teammate, Token};

#[derive(Clone)]
pub struct Caller {
    gateway: Arc<Gateway>,
    token: Token,
}

pub async fn authenticate(State(gateway): State<Arc<Gateway>>, mut request: Request, next: Next) -> Result<Response> {
    let Some(token) = gateway.hub.token(bearer(request.headers())).await? else {
        return Ok(([(header::WWW_AUTHENTICATE, "Bearer")], unauthorised()).into_response());
    };
    let (caller, action) = (Caller { gateway, token }, logged_as(&request));
    let in_path =
        request.uri().path().strip_prefix("/v1/threads/").and_then(|rest| rest.split('/').next()).map(String::from);
    request.extensions_mut().insert(caller.clone());
    let response = next.run(request).await;
    if let Some(action) = action.filter(|_| response.status().is_success()) {
        let recorded = caller.gateway.hub.record_action(&caller.actor().address, &action, in_path.as_deref()).await;
        recorded.unwrap_or_else(|error| tracing::warn!(%error, action, "cannot write to the audit log"));
    }
    Ok(response)
}

/// Returns the request's bearer token, or an empty string if there is none.
pub fn bearer(headers: &HeaderMap) -> &str {
    let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.trim().split_once(' '));
    given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, secret)| secret.trim())
}

/// Returns the audit log text for a request that changes something and does not log that itself. The text has the route
/// pattern, because the real path can contain a customer's address.
fn logged_as(request: &Request) -> Option<String> {
    let route = request.extensions().get::<MatchedPath>()?.as_str();
    let is_exempt = ["/v1/messages", "/v1/drafts"].iter().any(|start| route.starts_with(start))
        || ["/v1/threads/{id}", "/v1/threads/{id}/notes", "/v1/personas/{id}/mail"].contains(&route);
    (!request.method().is_safe() && !is_exempt).then(|| format!("used {} {route}", request.method()))
}

fn unauthorised() -> Problem {
    Problem::new(
        StatusCode::UNAUTHORIZED,
        "send `Authorization: Bearer TOKEN`, with a token from `protege token create`",
    )
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.remove().ok_or_else(unauthorised)
    }
}

impl Caller {
    pub fn with(&self, right: Right) -> Result<&Arc<Gateway>> {
        let rights = &self.token.rights;
        match rights.contains(&right) || right == Right::Read && rights.contains(&Right::Manage) {
            true => Ok(&self.gateway),
            false => Err(Problem::new(StatusCode::FORBIDDEN, format!("this token lacks the right `{right}`"))),
        }
    }

    /// Works like [`Self::with`], but also requires a token for all personas. Use it for data that personas share.
    pub fn everywhere(&self, right: Right) -> Result<&Arc<Gateway>> {
        match self.token.personas.is_empty() {
            true => self.with(right),
            false => Err(Problem::new(StatusCode::FORBIDDEN, "this needs a token for all personas")),
        }
    }

    /// Returns the caller as an agent that can send mail. This needs the right `manage`.
    pub fn as_agent(&self) -> Result<Agent> {
        let (gateway, Token { name, personas, .. }) = (self.with(Right::Manage)?.clone(), self.token.clone());
        Ok(Agent { gateway, token: Some(name), personas, may_change: true })
    }

    pub fn actor(&self) -> Teammate {
        Teammate::program(&self.token.name)
    }

    /// Returns the ids of the personas that the token is limited to. An empty list means all personas.
    pub fn personas(&self) -> &[String] {
        &self.token.personas
    }

    pub fn sees(&self, persona: &str) -> bool {
        self.token.personas.is_empty() || self.token.personas.iter().any(|id| id == persona)
    }

    /// Finds a persona. A persona outside the token's scope is reported as not found.
    pub fn persona(&self, selector: &str) -> Result<Arc<Persona>> {
        self.gateway
            .personas
            .select(selector)
            .ok()
            .filter(|persona| self.sees(persona.id()))
            .ok_or(Problem::missing("persona"))
    }

    /// Returns the ids of the personas in the token's scope that have a history.
    pub async fn histories(&self) -> anyhow::Result<Vec<String>> {
        let all = crate::operations::threads::current_histories(&self.gateway, None).await?;
        Ok(all.into_iter().filter(|id| self.sees(id)).collect())
    }

    /// Returns the contact of the calling program, or of one of its users. A token cannot speak as anyone else.
    pub fn contact(&self, user: Option<&str>) -> Contact {
        Contact::new(API, &user.map_or(self.token.name.clone(), |user| format!("{}/{user}", self.token.name)))
    }

    pub fn speaks_for(&self, speaker: &Contact) -> bool {
        speaker.channel() == API && speaker.address().split('/').next() == Some(&self.token.name)
    }
}
