//! Making, changing and deleting inboxes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};
use postal::frame::Version;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::access::{Agent, Refusal};
use super::drafts::given;
use super::listing::{PageHead, Paging};
use super::messages::patiently;
use crate::channels::relay::RelayStatus;
use crate::gateway::Gateway;
use crate::operations::personas::{self, PersonaChange};
use crate::persona::{AddressTaken, InboxNotes, PROFILE_FILE, Persona};
use crate::store::DeleteScope;

/// AgentMail's clients expect every inbox to belong to a pod. The gateway has only this one.
pub const POD: &str = "default";
const MAX_METADATA_BYTES: usize = 64 << 10;
const MAX_NAME_BYTES: usize = 256;
const RELAY_PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    Active,
    Paused,
}

#[derive(Deserialize, JsonSchema)]
pub struct NewInbox {
    /// By default a random one.
    username: Option<String>,
    domain: Option<String>,
    display_name: Option<String>,
    /// Making an inbox with the same one again gives the first.
    client_id: Option<String>,
    status: Option<Status>,
    metadata: Option<Map<String, Value>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InboxChange {
    display_name: Option<String>,
    status: Option<Status>,
    /// It is merged into what is there. Null removes a key, or all of them.
    #[serde(deserialize_with = "given")]
    metadata: Option<Option<Map<String, Value>>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Inbox {
    pod_id: &'static str,
    inbox_id: String,
    email: String,
    display_name: String,
    client_id: Option<String>,
    status: Status,
    metadata: Option<Map<String, Value>>,
    created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
}

#[derive(Serialize, JsonSchema)]
pub struct InboxPage {
    #[serde(flatten)]
    head: PageHead,
    inboxes: Vec<Inbox>,
}

fn created_at(persona: &Persona) -> DateTime<Utc> {
    persona.profile.created_at.parse().unwrap_or_default()
}

pub fn view(persona: &Persona) -> Inbox {
    let InboxNotes { client_id, metadata, paused } = persona.additions().inbox.clone();
    let modified = persona.folder.join(PROFILE_FILE).metadata().and_then(|file| file.modified());
    Inbox {
        pod_id: POD,
        inbox_id: persona.inbox_id(),
        email: persona.inbox_id(),
        display_name: persona.profile.name().into(),
        client_id,
        status: if paused { Status::Paused } else { Status::Active },
        metadata: Some(metadata).filter(|metadata| !metadata.is_empty()),
        created_at: created_at(persona),
        updated_at: modified.map_or(created_at(persona), |time| created_at(persona).max(time.into())),
    }
}

/// Lists the inboxes whose address or name contains every word of `query`.
pub fn list(agent: &Agent, query: &str, paging: &Paging) -> Result<InboxPage> {
    let (mut all, query) = (agent.inboxes(), query.to_lowercase());
    all.retain(|it| {
        query
            .split_whitespace()
            .all(|word| it.inbox_id().contains(word) || it.profile.name().to_lowercase().contains(word))
    });
    let (head, page) = paging.of(all, |persona| (created_at(persona).timestamp_millis(), persona.id().into()))?;
    Ok(InboxPage { head, inboxes: page.iter().map(|persona| view(persona)).collect() })
}

fn check(name: Option<&str>, notes: &InboxNotes) -> Result<()> {
    let fits = [name, notes.client_id.as_deref()].into_iter().flatten().all(|text| text.len() <= MAX_NAME_BYTES);
    ensure!(fits, "a display_name or a client_id has at most {MAX_NAME_BYTES} bytes");
    let is_flat = notes.metadata.values().all(|value| value.is_string() || value.is_number() || value.is_boolean());
    ensure!(is_flat, "a value in metadata is a text, a number, true or false");
    ensure!(
        json!(notes.metadata).to_string().len() <= MAX_METADATA_BYTES,
        "metadata has at most {MAX_METADATA_BYTES} bytes"
    );
    Ok(())
}

pub async fn create(agent: &Agent, new: NewInbox) -> Result<Inbox> {
    agent.permit_administration()?;
    let (gateway, domain) = (agent.gateway.clone(), new.domain.map(|domain| domain.trim().to_lowercase()));
    let domains = gateway.personas.domains().collect::<Vec<_>>().join(", ");
    ensure!(
        domain.iter().all(|domain| gateway.personas.serves(domain)),
        "this gateway has only these domains: {domains}"
    );
    let username = new.username.unwrap_or_else(|| format!("agent-{:010x}", rand::random::<u64>() >> 24));
    let name = new.display_name.filter(|name| !name.trim().is_empty()).unwrap_or(username.clone());
    let paused = new.status == Some(Status::Paused);
    let notes = InboxNotes { client_id: new.client_id, metadata: new.metadata.unwrap_or_default(), paused };
    check(Some(&name), &notes)?;
    // With several domains, an alias without a domain would receive mail at all of them.
    let is_bare = gateway.personas.domains().count() == 1 || username.contains('@');
    let alias = if is_bare {
        username
    } else {
        format!("{username}@{}", domain.as_ref().unwrap_or(&gateway.config.mail_domain))
    };
    let made = tokio::task::spawn_blocking(move || gateway.personas.create_inbox(&name, &alias, notes)).await?;
    let (persona, is_new) = made.map_err(|error| match error.downcast() {
        Ok(AddressTaken(address)) => Refusal::Taken(address).into(),
        Err(error) => error,
    })?;
    if let Some(refusal) = await_relay(&agent.gateway, &persona).await?.filter(|_| is_new) {
        remove_persona(&agent.gateway, persona).await?;
        bail!(Refusal::Forbidden(refusal));
    }
    Ok(view(&persona))
}

/// Waits until a connected relay accepts mail for the inbox. Returns the relay's reason if it refuses.
async fn await_relay(gateway: &Gateway, persona: &Persona) -> Result<Option<String>> {
    let Some(before) = RelayStatus::read(gateway).await? else { return Ok(None) };
    // The relay link is idle until the first persona exists, so for the first inbox "not connected" is no outage.
    let is_down = !before.connected && gateway.personas.all().len() > 1;
    if is_down || before.version == Some(Version::One) {
        return Ok(None);
    }
    let mut known = gateway.personas.known_to_relay.subscribe();
    drop(tokio::time::timeout(RELAY_PATIENCE, known.wait_for(|known| known.contains(persona.id()))).await);
    let refused = RelayStatus::read(gateway).await?.into_iter().flat_map(|status| status.refused);
    Ok(refused.into_iter().find(|refusal| refusal.persona == persona.id()).map(|refusal| refusal.to_string()))
}

pub async fn change(agent: &Agent, mut persona: Arc<Persona>, change: InboxChange) -> Result<Inbox> {
    agent.permit_change()?;
    let (gateway, mut notes) = (agent.gateway.clone(), persona.additions().inbox.clone());
    if let Some(status) = change.status {
        // An operator pauses an inbox to stop its agent, so a key limited to that inbox must not be able to resume it.
        agent.permit_administration()?;
        notes.paused = status == Status::Paused;
    }
    match change.metadata {
        Some(Some(more)) => notes.metadata.extend(more),
        Some(None) => notes.metadata.clear(),
        None => {}
    }
    notes.metadata.retain(|_, value| !value.is_null());
    check(change.display_name.as_deref(), &notes)?;
    let write = move || {
        if change.display_name.is_some() {
            persona = personas::change(
                &gateway,
                &persona,
                PersonaChange { name: change.display_name, ..Default::default() },
            )?;
        }
        gateway.personas.set_keys(&persona, [("inbox", json!(notes))]).map(|changed| view(&changed))
    };
    tokio::task::spawn_blocking(write).await?
}

/// Deletes an inbox with its mail, its drafts, and the keys and webhooks that serve only this inbox.
pub async fn delete(agent: &Agent, persona: Arc<Persona>) -> Result<()> {
    agent.permit_administration()?;
    let (gateway, id) = (&agent.gateway, persona.id().to_owned());
    let has_model = Refusal::Forbidden("this persona has a model; delete it with `protege persona delete`".into());
    ensure!(!gateway.has_model(&persona), has_model);
    // Wait for outgoing mail first, because sending it needs the persona's key.
    let doomed = DeleteScope::AllOf(id.clone());
    patiently(gateway, || gateway.hub.is_done_with(doomed.clone())).await?;
    remove_persona(gateway, persona).await?;
    patiently(gateway, || gateway.hub.delete_mail(doomed.clone())).await?;
    Ok(gateway.histories.remove(&id).await?)
}

async fn remove_persona(gateway: &Arc<Gateway>, persona: Arc<Persona>) -> Result<()> {
    let gateway = gateway.clone();
    tokio::task::spawn_blocking(move || gateway.personas.delete(&persona)).await?
}
