//! Finding threads and their messages.

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use super::{NotFound, Page, not_found, number};
use crate::envelope::{AttachedFile, Contact, Trust};
use crate::gateway::Gateway;
use crate::mail::{self, Kind};
use crate::outgoing::Post;
use crate::store::{
    CallStatus, Delivery, Direction, Preview, Record, RunReport, Shelf, Thread, ThreadFilter, ToolEvent,
};

#[derive(Serialize, ToSchema)]
#[schema(as = ThreadHead)]
pub struct Listed {
    pub persona: String,
    #[serde(flatten)]
    pub thread: Thread,
    /// In lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest: Option<Preview>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Transcript)]
pub struct Shown {
    #[serde(flatten)]
    pub listed: Listed,
    /// The person who answers in the persona's stead.
    pub handed_to: Option<Contact>,
    pub messages: Vec<Entry>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Message)]
pub struct Entry {
    pub id: String,
    pub direction: Direction,
    pub at: DateTime<Utc>,
    pub from: String,
    pub contact: Contact,
    pub name: Option<String>,
    pub proven: bool,
    pub evidence: String,
    pub parties: Vec<Contact>,
    pub message_id: Option<String>,
    pub subject: String,
    pub text: String,
    /// The text without its quoted history, if it has any.
    pub new_text: Option<String>,
    pub kind: Kind,
    pub set_aside: Option<String>,
    pub attachments: Vec<AttachedFile>,
    pub deliveries: Vec<Delivery>,
    pub run: Option<RunReport>,
    pub calls: Vec<Call>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ToolCall)]
pub struct Call {
    pub tool: String,
    pub arguments: serde_json::Value,
    pub status: CallStatus,
    pub result: String,
}

impl From<ToolEvent> for Call {
    fn from(ToolEvent { tool, arguments, result, .. }: ToolEvent) -> Self {
        Self { tool, arguments, status: result.status, result: result.text }
    }
}

/// Returns the ids of the personas that have a history, filtered by `selector`. A deleted persona's history still
/// counts.
pub fn histories(gateway: &Gateway, selector: Option<&str>) -> Result<Vec<String>> {
    let mut personas = gateway.histories.personas();
    if let Some(selector) = selector {
        let is_id = personas.iter().any(|id| id == selector);
        let id = if is_id { selector.to_owned() } else { gateway.personas.select(selector)?.id().into() };
        personas.retain(|known| *known == id);
    }
    Ok(personas)
}

/// Works like [`histories`], but files accepted mail first, so that a persona whose first message just came is
/// included.
pub(crate) async fn current_histories(gateway: &Gateway, selector: Option<&str>) -> Result<Vec<String>> {
    gateway.hub.file_accepted(&gateway.histories, None).await?;
    histories(gateway, selector)
}

/// Lists threads, newest first.
pub async fn list(
    gateway: &Gateway,
    personas: &[String],
    filter: ThreadFilter,
    cursor: Option<&str>,
    limit: u32,
) -> Result<Page<Listed>> {
    list_shelf(gateway, personas, filter, None, cursor, limit).await
}

/// Works like [`list`], but lists only `shelf` if one is given.
pub(crate) async fn list_shelf(
    gateway: &Gateway,
    personas: &[String],
    mut filter: ThreadFilter,
    shelf: Option<Shelf>,
    cursor: Option<&str>,
    limit: u32,
) -> Result<Page<Listed>> {
    let (at, id) = cursor.map(|cursor| cursor.split_once('.').unwrap_or_default()).unzip();
    filter.after = number(at)?.zip(id.map(Into::into));
    filter.query = filter.query.filter(|query| !query.trim().is_empty());
    gateway.hub.file_accepted(&gateway.histories, None).await?;
    let (activity, mut threads) = (gateway.hub.latest_activity().await?, Vec::<Listed>::new());
    let mut personas: Vec<_> = personas.iter().map(|id| (activity.get(id).copied().unwrap_or(i64::MAX), id)).collect();
    personas.sort_unstable_by(|a, b| b.cmp(a));
    for (latest, persona) in personas {
        // Stop once the page is full of threads newer than any of this persona or the remaining ones.
        if threads.get(limit as usize).is_some_and(|last| last.thread.updated_at.timestamp_millis() > latest) {
            break;
        }
        let own = gateway.histories.of(persona).await?.shelved(filter.clone(), shelf, limit.saturating_add(1)).await?;
        threads.extend(own.into_iter().map(|(thread, latest)| Listed {
            persona: persona.clone(),
            thread,
            latest: Some(latest),
        }));
        threads.sort_by(|a, b| (b.thread.updated_at, &b.thread.id).cmp(&(a.thread.updated_at, &a.thread.id)));
        threads.truncate(limit as usize + 1);
    }
    Ok(Page::of(threads, limit, |Listed { thread, .. }| {
        format!("{}.{}", thread.updated_at.timestamp_millis(), thread.id)
    }))
}

/// Finds a thread by its id, or by a unique prefix of the id.
pub async fn find(gateway: &Gateway, personas: &[String], prefix: &str) -> Result<Listed> {
    gateway.hub.file_accepted(&gateway.histories, None).await?;
    let (mut found, id) = (Vec::new(), prefix.trim().to_lowercase());
    let known = gateway.hub.desk_rows(vec![id.clone()]).await?.remove(&id).map(|row| row.persona);
    for persona in personas.iter().filter(|persona| known.as_ref().is_none_or(|known| known == *persona)) {
        let own = gateway.histories.of(persona).await?.threads(&id, 10).await?;
        found.extend(own.into_iter().map(|thread| Listed { persona: persona.clone(), thread, latest: None }));
    }
    match found.len() {
        0 => Err(NotFound(format!("no thread matches {prefix:?}; `protege thread list` shows them")).into()),
        1 => Ok(found.remove(0)),
        _ => bail!(
            "{prefix:?} could be any of: {}",
            found.iter().map(|it| &*it.thread.id).collect::<Vec<_>>().join(", ")
        ),
    }
}

/// Loads a thread with its last `latest` messages, oldest first.
pub async fn show(gateway: &Gateway, listed: Listed, latest: usize) -> Result<Shown> {
    let records = gateway.histories.of(&listed.persona).await?.latest(&listed.thread.id, latest).await?;
    let messages = entries(gateway, &listed.persona, records).await?;
    Ok(Shown { handed_to: gateway.hub.handed_to(&listed.thread.id).await?, listed, messages })
}

/// Adds deliveries, run reports and tool calls to history records.
pub(super) async fn entries(gateway: &Gateway, persona: &str, records: Vec<Record>) -> Result<Vec<Entry>> {
    let history = gateway.histories.of(persona).await?;
    let mut events =
        history.tool_events(records.iter().map(|record| record.id.clone()).collect(), &gateway.hub.admins()).await?;
    let mut messages = Vec::new();
    for Record { id, direction, at, set_aside, message, .. } in records {
        let is_ours = direction == Direction::Outbound;
        messages.push(Entry {
            calls: events.extract_if(.., |event| event.message == id).map(Call::from).collect(),
            deliveries: if is_ours { gateway.hub.deliveries(&id).await? } else { Vec::new() },
            run: if is_ours { None } else { gateway.hub.run_report(&id).await? },
            id,
            direction,
            at: DateTime::from_timestamp_millis(at).unwrap_or_default(),
            from: message.speaker.contact.address().into(),
            contact: message.speaker.contact,
            name: message.speaker.name,
            proven: message.speaker.trust != Trust::Unproven,
            evidence: message.speaker.evidence,
            parties: message.parties,
            message_id: message.external_id,
            subject: message.subject,
            text: message.text,
            new_text: message.new_text,
            kind: message.kind,
            set_aside,
            attachments: message.attachments,
        });
    }
    Ok(messages)
}

/// Finds a message by its id, and fails unless it is in this thread.
pub(crate) async fn message_in(gateway: &Gateway, Listed { persona, thread, .. }: &Listed, id: &str) -> Result<Record> {
    let record = gateway.histories.of(persona).await?.record(&id.trim().to_lowercase()).await?;
    Ok(record.filter(|record| record.thread == thread.id).ok_or(not_found("message in this thread"))?)
}

pub async fn message(gateway: &Gateway, persona: &str, id: &str) -> Result<Record> {
    let persona = histories(gateway, Some(persona))?.pop().filter(|id| id == persona).ok_or(not_found("persona"))?;
    Ok(gateway.histories.of(&persona).await?.record(id).await?.ok_or(not_found("message"))?)
}

/// Returns an attachment's name and bytes. A file that the persona sent is not stored separately, so it is read from
/// the outgoing message.
pub async fn attachment(gateway: &Gateway, persona: &str, id: &str, number: usize) -> Result<(String, Vec<u8>)> {
    let mut files = message(gateway, persona, id).await?.message.attachments.into_iter();
    let AttachedFile { name, file, .. } = files.nth(number).ok_or(not_found("attachment"))?;
    if let Some(file) = file {
        return Ok((name, tokio::fs::read(gateway.workspace.attachments_of(persona).join(file)).await?));
    }
    let raw = gateway.hub.original(id).await?.unwrap_or_default();
    let in_post = serde_json::from_slice(&raw).map(|post: Post| post.attachments);
    let sent = in_post.or_else(|_| mail::read(&raw).map(|mail| mail.attachments))?;
    Ok((name, sent.into_iter().nth(number).ok_or(not_found("attachment"))?.bytes))
}
