//! Keys that are made through the API, for one inbox or for all.

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::access::Agent;
use super::listing::{PageHead, Paging};
use crate::envelope::new_id;
use crate::operations::not_found;
use crate::persona::Persona;
use crate::store::{Credential, Token};

const MAX_NAME_BYTES: usize = 256;

#[derive(Deserialize, JsonSchema)]
pub struct KeyRequest {
    name: Option<String>,
    /// Only when it is made.
    expires_at: Option<DateTime<Utc>>,
    /// These two are refused, since ignoring them would make a key stronger than was asked.
    permissions: Option<Value>,
    public_key: Option<Value>,
}

#[derive(Serialize, JsonSchema)]
pub struct Key {
    r#type: &'static str,
    api_key_id: String,
    /// The secret, shown only when it is made.
    api_key: Option<String>,
    prefix: String,
    name: String,
    inbox_id: Option<String>,
    created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
    expires_at: Option<DateTime<Utc>>,
}

#[derive(Serialize, JsonSchema)]
pub struct KeyPage {
    #[serde(flatten)]
    head: PageHead,
    api_keys: Vec<Key>,
}

#[derive(Serialize, JsonSchema)]
pub struct Holder {
    /// `organization` or `inbox`.
    scope_type: &'static str,
    scope_id: String,
    organization_id: String,
    inbox_id: Option<String>,
    api_key_id: Option<String>,
}

impl KeyRequest {
    fn check(&self) -> Result<()> {
        ensure!(
            self.permissions.is_none(),
            "permissions are not served; `protege token create --right read` makes a key that only reads"
        );
        ensure!(self.public_key.is_none(), "public keys are not served");
        ensure!(
            self.name.as_ref().is_none_or(|name| name.len() <= MAX_NAME_BYTES),
            "a name has at most {MAX_NAME_BYTES} bytes"
        );
        ensure!(self.expires_at.is_none_or(|expiry| expiry > Utc::now()), "expires_at has passed");
        Ok(())
    }
}

pub fn holder(agent: &Agent) -> Holder {
    let inbox_id = agent.personas.first().and_then(|id| agent.inbox_of(id)).map(|inbox| inbox.inbox_id());
    let domain = &agent.gateway.config.mail_domain;
    Holder {
        scope_type: if agent.is_limited() { "inbox" } else { "organization" },
        scope_id: inbox_id.clone().unwrap_or(domain.clone()),
        organization_id: domain.clone(),
        inbox_id,
        api_key_id: agent.token.clone(),
    }
}

/// Returns the view of a key, or `None` if it is not for `inbox` or is hidden. A limited key sees only itself.
fn visible(agent: &Agent, inbox: Option<&Persona>, Credential { token, inbox_key }: Credential) -> Option<Key> {
    let key = inbox_key.filter(|_| !agent.is_limited() || agent.token.as_ref() == Some(&token.name))?;
    let persona = token.personas.first();
    inbox.is_none_or(|inbox| persona.is_some_and(|id| id == inbox.id())).then(|| Key {
        r#type: "bearer",
        api_key_id: token.name.clone(),
        api_key: None,
        prefix: key.prefix,
        name: key.label,
        inbox_id: persona.map(|id| agent.inbox_of(id).map_or(id.clone(), |inbox| inbox.inbox_id())),
        created_at: token.created_at,
        updated_at: key.updated_at,
        expires_at: key.expires_at,
    })
}

pub async fn list(agent: &Agent, inbox: Option<&Persona>, paging: &Paging) -> Result<KeyPage> {
    let all = agent.gateway.hub.inbox_keys().await?.into_iter().filter_map(|key| visible(agent, inbox, key));
    let (head, api_keys) =
        paging.of(all.collect(), |key: &Key| (key.created_at.timestamp_millis(), key.api_key_id.clone()))?;
    Ok(KeyPage { head, api_keys })
}

pub async fn get(agent: &Agent, inbox: Option<&Persona>, id: &str) -> Result<Key> {
    Ok(agent
        .gateway
        .hub
        .credential_named(id)
        .await?
        .and_then(|key| visible(agent, inbox, key))
        .ok_or(not_found("key"))?)
}

/// Creates a key. A limited key may not do so, because each new key would give it a fresh sending budget.
pub async fn create(agent: &Agent, inbox: Option<&Persona>, request: KeyRequest) -> Result<Key> {
    agent.permit_administration()?;
    request.check()?;
    let (id, personas) = (format!("key-{}", new_id()), inbox.iter().map(|inbox| inbox.id().into()).collect());
    let token = Token { name: id.clone(), rights: Vec::new(), personas, created_at: Utc::now() };
    let secret =
        agent.gateway.hub.create_inbox_key(token, request.name.unwrap_or(id.clone()), request.expires_at).await?;
    Ok(Key { api_key: Some(secret), ..get(agent, inbox, &id).await? })
}

pub async fn rename(agent: &Agent, inbox: Option<&Persona>, id: &str, request: KeyRequest) -> Result<Key> {
    agent.permit_administration()?;
    request.check()?;
    ensure!(request.expires_at.is_none(), "a key's expiry cannot be changed");
    let key = get(agent, inbox, id).await?;
    agent.gateway.hub.relabel_inbox_key(key.api_key_id, request.name.unwrap_or(key.name)).await?;
    get(agent, inbox, id).await
}

pub async fn revoke(agent: &Agent, inbox: Option<&Persona>, id: &str) -> Result<()> {
    agent.permit_change()?;
    Ok(agent.gateway.hub.revoke_token(get(agent, inbox, id).await?.api_key_id).await.map(drop)?)
}
