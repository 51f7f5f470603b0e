//! Webhooks that are made through the API. `hooks` calls them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use axum::http::{HeaderName, HeaderValue};
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::access::{Agent, Refusal};
use super::events;
use super::inbox::POD;
use super::listing::{PageHead, Paging};
use super::views::non_empty;
use crate::envelope::new_id;
use crate::operations::not_found;
use crate::persona::Persona;
use crate::store::Webhook;
use crate::web_client::guard;

const MAX_PER_LIMITED_KEY: usize = 10;
const MAX_HEADERS: usize = 20;
/// Prefixes of the headers that the gateway sets on each call, and that a webhook therefore cannot set.
const RESERVED_HEADERS: [&str; 6] = ["content-", "svix-", "webhook-", "host", "connection", "transfer-encoding"];

#[derive(Deserialize, JsonSchema)]
pub struct NewWebhook {
    url: String,
    event_types: Vec<String>,
    /// By default, all that the key reaches.
    inbox_ids: Option<Vec<String>>,
    pod_ids: Option<Vec<String>>,
    /// Making a webhook with the same one again gives the first.
    client_id: Option<String>,
    /// They are sent with each call, and never shown again.
    headers: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct WebhookChange {
    add_inbox_ids: Option<Vec<String>>,
    remove_inbox_ids: Option<Vec<String>>,
    add_pod_ids: Option<Vec<String>>,
    event_types: Option<Vec<String>>,
    enabled: Option<bool>,
    headers: Option<BTreeMap<String, String>>,
    remove_headers: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
pub struct WebhookView {
    webhook_id: String,
    url: String,
    event_types: Vec<String>,
    inbox_ids: Option<Vec<String>>,
    secret: String,
    enabled: bool,
    client_id: Option<String>,
    created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
}

#[derive(Serialize, JsonSchema)]
pub struct WebhookPage {
    #[serde(flatten)]
    head: PageHead,
    webhooks: Vec<WebhookView>,
}

pub fn view(agent: &Agent, webhook: Webhook) -> WebhookView {
    let Webhook { id, url, event_types, personas, secret, enabled, client_id, created_at, updated_at, .. } = webhook;
    let inbox_ids =
        non_empty(personas.iter().map(|id| agent.inbox_of(id).map_or(id.clone(), |it| it.inbox_id())).collect());
    WebhookView {
        webhook_id: id,
        url: url.into(),
        event_types,
        inbox_ids,
        secret,
        enabled,
        client_id,
        created_at,
        updated_at,
    }
}

/// Returns the token's name if the key is limited, and so sees only its own webhooks. A read-only token is refused,
/// because a webhook's view includes its secret.
fn owner(agent: &Agent) -> Result<Option<String>> {
    agent.permit_change().map(|()| agent.token.clone().filter(|_| agent.is_limited()))
}

fn is_for(webhook: &Webhook, inbox: Option<&Persona>) -> bool {
    inbox.is_none_or(|inbox| webhook.personas == [inbox.id()])
}

fn personas(agent: &Agent, inbox_ids: Option<Vec<String>>) -> Result<Vec<String>> {
    inbox_ids.iter().flatten().map(|id| Ok(agent.inbox(id)?.id().into())).collect()
}

pub fn check_pods(pod_ids: &Option<Vec<String>>) -> Result<()> {
    ensure!(pod_ids.iter().flatten().all(|pod| pod == POD), "pods are not served; name inboxes instead");
    Ok(())
}

fn check(Webhook { event_types, headers, .. }: &Webhook) -> Result<()> {
    ensure!(!event_types.is_empty(), "a webhook needs an event type");
    ensure!(headers.len() <= MAX_HEADERS, "a webhook has at most {MAX_HEADERS} headers");
    for (name, value) in headers {
        let is_valid =
            name.parse::<HeaderName>().is_ok() && HeaderValue::from_str(value).is_ok() && value.len() <= 4096;
        ensure!(is_valid, "the header {name:?} is not valid in HTTP");
        ensure!(
            !RESERVED_HEADERS.iter().any(|start| name.to_lowercase().starts_with(start)),
            "the header {name} cannot be set"
        );
    }
    events::check_types(event_types)
}

pub async fn list(agent: &Agent, inbox: Option<&Persona>, paging: &Paging) -> Result<WebhookPage> {
    let mut all = agent.gateway.hub.webhooks(owner(agent)?).await?;
    all.retain(|webhook| is_for(webhook, inbox));
    let (head, page) = paging.of(all, |webhook| (webhook.created_at.timestamp_millis(), webhook.id.clone()))?;
    Ok(WebhookPage { head, webhooks: page.into_iter().map(|webhook| view(agent, webhook)).collect() })
}

/// Finds a webhook. A limited key finds only the webhooks that it created.
pub async fn find(agent: &Agent, inbox: Option<&Persona>, id: &str) -> Result<Webhook> {
    let owner = owner(agent)?;
    let found =
        agent.gateway.hub.webhook(id).await?.filter(|it| (owner.is_none() || it.owner == owner) && is_for(it, inbox));
    Ok(found.ok_or(not_found("webhook"))?)
}

pub async fn create(agent: &Agent, inbox: Option<&Persona>, new: NewWebhook) -> Result<WebhookView> {
    let (gateway, owner) = (&agent.gateway, owner(agent)?);
    let url = new.url.trim().parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("a webhook's url begins with https:// or http://")?;
    check_pods(&new.pod_ids)?;
    if owner.is_some() {
        // This check only fails early. Each call is checked again, against the addresses that the host resolves to
        // then.
        let allowed = &gateway.additions().inboxes.allow_private;
        let is_local = url.host_str() == Some("localhost") && !allowed.iter().any(|it| it.origin() == url.origin());
        let reached = guard::client_for(&url, allowed)
            .await
            .and_then(|_| if is_local { Err(anyhow!("localhost is private")) } else { Ok(()) });
        reached.map_err(|error| {
            Refusal::Forbidden(format!("{error:#}; the operator can list it in inboxes.allow_private"))
        })?;
        let others = gateway.hub.webhooks(owner.clone()).await?;
        let has_room = others.len() < MAX_PER_LIMITED_KEY
            || others.iter().any(|it| it.client_id.is_some() && it.client_id == new.client_id);
        ensure!(has_room, "this key can have at most {MAX_PER_LIMITED_KEY} webhooks");
    }
    let named = non_empty(personas(agent, new.inbox_ids)?);
    let webhook = Webhook {
        id: format!("wh_{}", new_id()),
        owner,
        client_id: new.client_id,
        url,
        secret: format!("whsec_{}", data_encoding::BASE64.encode(&rand::random::<[u8; 24]>())),
        event_types: new.event_types,
        headers: new.headers.unwrap_or_default(),
        enabled: true,
        created_at: Utc::now(),
        updated_at: Utc::now(),
        personas: inbox.map(|inbox| vec![inbox.id().into()]).or(named).unwrap_or(agent.personas.clone()),
    };
    check(&webhook)?;
    Ok(view(agent, gateway.hub.add_webhook(webhook).await?))
}

pub async fn change(agent: &Agent, mut webhook: Webhook, change: WebhookChange) -> Result<WebhookView> {
    check_pods(&change.add_pod_ids)?;
    let (added, removed) = (personas(agent, change.add_inbox_ids)?, personas(agent, change.remove_inbox_ids)?);
    webhook.personas.retain(|id| !added.contains(id));
    webhook.personas.extend(added);
    webhook.personas.retain(|id| !removed.contains(id));
    // An empty list means all inboxes, so removing the last inbox would widen the webhook's scope.
    ensure!(
        removed.is_empty() || !webhook.personas.is_empty(),
        "that would leave it no inbox; disable or delete it instead"
    );
    let (headers, dropped) = (change.headers.unwrap_or_default(), change.remove_headers.unwrap_or_default());
    webhook.headers.retain(|name, _| !dropped.iter().chain(headers.keys()).any(|it| it.eq_ignore_ascii_case(name)));
    webhook.headers.extend(headers);
    webhook.event_types = change.event_types.and_then(non_empty).unwrap_or(webhook.event_types);
    (webhook.enabled, webhook.updated_at) = (change.enabled.unwrap_or(webhook.enabled), Utc::now());
    check(&webhook)?;
    agent.gateway.hub.change_webhook(webhook.clone()).await?;
    Ok(view(agent, webhook))
}
