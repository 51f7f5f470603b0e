//! Authenticates an agent, and decides which inboxes it may access and what it may change.

use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::http::StatusCode;
use chrono::Utc;

use crate::gateway::Gateway;
use crate::operations::not_found;
use crate::persona::{Lookup, Persona};
use crate::store::{Credential, Right, Teammate};

/// Why a request is refused although it is well formed and names things that exist.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("that key is unknown, revoked or expired; `protege token create NAME --right manage` makes one")]
    Unauthorised,
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Conflict(String),
    #[error("the inbox {0} already exists")]
    Taken(String),
    #[error("{0}")]
    Undeliverable(String),
    #[error("{0}")]
    OverBudget(String),
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Unauthorised => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) | Self::Taken(_) | Self::Undeliverable(_) => StatusCode::FORBIDDEN,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::OverBudget(_) => StatusCode::TOO_MANY_REQUESTS,
        }
    }
}

#[derive(Clone)]
pub struct Agent {
    pub gateway: Arc<Gateway>,
    /// The name of the agent's token. `None` for a program that the operator started, which has no sending budget.
    pub token: Option<String>,
    /// The ids of the personas that the agent may access. An empty list means all of them.
    pub personas: Vec<String>,
    pub may_change: bool,
}

impl Agent {
    pub async fn with_secret(gateway: &Arc<Gateway>, secret: &str) -> Result<Self> {
        Self::bearing(gateway, gateway.hub.credential(secret).await?)
    }

    pub async fn named(gateway: &Arc<Gateway>, token: &str) -> Result<Self> {
        Self::bearing(gateway, gateway.hub.credential_named(token).await?)
    }

    fn bearing(gateway: &Arc<Gateway>, credential: Option<Credential>) -> Result<Self> {
        let Credential { token, inbox_key } = credential.ok_or(Refusal::Unauthorised)?;
        let expiry = inbox_key.as_ref().and_then(|key| key.expires_at);
        ensure!(expiry.is_none_or(|expiry| expiry > Utc::now()), Refusal::Unauthorised);
        let may_change = inbox_key.is_some() || token.rights.contains(&Right::Manage);
        let lacks_right = Refusal::Forbidden("this token has neither the right `manage` nor `read`".into());
        ensure!(may_change || token.rights.contains(&Right::Read), lacks_right);
        Ok(Self { gateway: gateway.clone(), token: Some(token.name), personas: token.personas, may_change })
    }

    /// Returns the agent's name for the audit log.
    pub fn name(&self) -> String {
        self.token.as_deref().map_or("mcp".into(), |token| Teammate::program(token).address)
    }

    pub fn is_limited(&self) -> bool {
        !self.personas.is_empty()
    }

    pub fn sees(&self, persona: &str) -> bool {
        !self.is_limited() || self.personas.iter().any(|id| id == persona)
    }

    pub fn permit_change(&self) -> Result<()> {
        ensure!(self.may_change, Refusal::Forbidden("this token may only read; this needs the right `manage`".into()));
        Ok(())
    }

    pub fn permit_administration(&self) -> Result<()> {
        ensure!(!self.is_limited(), Refusal::Forbidden("this needs a key for all inboxes".into()));
        self.permit_change()
    }

    /// Finds an inbox by any of its addresses. An inbox outside the key's scope is reported as not found.
    pub fn inbox(&self, id: &str) -> Result<Arc<Persona>> {
        let personas = &self.gateway.personas;
        match personas.address_for(id).map(|address| personas.route(&address)) {
            Some(Lookup::Found(persona)) if self.sees(persona.id()) => Ok(persona),
            _ => Err(not_found("inbox").into()),
        }
    }

    /// Finds an inbox by its persona's id, if the agent may access it.
    pub fn inbox_of(&self, persona: &str) -> Option<Arc<Persona>> {
        self.gateway.personas.get(persona).filter(|_| self.sees(persona))
    }

    /// Returns the inboxes that the agent may access. For a key to all inboxes, they are oldest first.
    pub fn inboxes(&self) -> Vec<Arc<Persona>> {
        match self.is_limited() {
            true => self.personas.iter().filter_map(|id| self.inbox_of(id)).collect(),
            false => self.gateway.personas.all(),
        }
    }
}
