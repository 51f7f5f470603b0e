//! Whose token a request bears, and what that allows. A handler gets the gateway only by naming the right that it needs.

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

/// Empty if there is none.
pub fn bearer(headers: &HeaderMap) -> &str {
    let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.trim().split_once(' '));
    given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, secret)| secret.trim())
}

/// What the audit log says of a request that changes something and does not log that itself. The route stands for its
/// path, which can hold a customer's address.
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

    /// For what belongs to no one persona.
    pub fn everywhere(&self, right: Right) -> Result<&Arc<Gateway>> {
        match self.token.personas.is_empty() {
            true => self.with(right),
            false => Err(Problem::new(StatusCode::FORBIDDEN, "this needs a token for all personas")),
        }
    }

    /// For sending mail.
    pub fn as_agent(&self) -> Result<Agent> {
        let (gateway, Token { name, personas, .. }) = (self.with(Right::Manage)?.clone(), self.token.clone());
        Ok(Agent { gateway, token: Some(name), personas, may_change: true })
    }

    pub fn actor(&self) -> Teammate {
        Teammate::program(&self.token.name)
    }

    /// Empty for all of them.
    pub fn personas(&self) -> &[String] {
        &self.token.personas
    }

    pub fn sees(&self, persona: &str) -> bool {
        self.token.personas.is_empty() || self.token.personas.iter().any(|id| id == persona)
    }

    /// One outside the token's scope is not said to exist.
    pub fn persona(&self, selector: &str) -> Result<Arc<Persona>> {
        self.gateway
            .personas
            .select(selector)
            .ok()
            .filter(|persona| self.sees(persona.id()))
            .ok_or(Problem::missing("persona"))
    }

    /// The ids of those in its scope that have a history.
    pub async fn histories(&self) -> anyhow::Result<Vec<String>> {
        let all = crate::operations::threads::current_histories(&self.gateway, None).await?;
        Ok(all.into_iter().filter(|id| self.sees(id)).collect())
    }

    /// The program itself, or one of its users. It can speak for nobody else.
    pub fn contact(&self, user: Option<&str>) -> Contact {
        Contact::new(API, &user.map_or(self.token.name.clone(), |user| format!("{}/{user}", self.token.name)))
    }

    pub fn speaks_for(&self, speaker: &Contact) -> bool {
        speaker.channel() == API && speaker.address().split('/').next() == Some(&self.token.name)
    }
}
