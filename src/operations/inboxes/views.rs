//! Messages and threads in the form that the API gives to an agent.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::envelope::{Speaker, Trust};
use crate::gateway::Gateway;
use crate::mail::{self, Source};
use crate::persona::Persona;
use crate::store::{Delivery, Direction, ListedMail};

const PREVIEW_CHARS: usize = 200;

#[derive(Clone, Serialize, JsonSchema)]
pub struct MessageItem {
    inbox_id: String,
    thread_id: String,
    pub message_id: String,
    labels: Vec<String>,
    timestamp: DateTime<Utc>,
    from: String,
    to: Vec<String>,
    cc: Option<Vec<String>>,
    bcc: Option<Vec<String>>,
    reply_to: Option<Vec<String>>,
    subject: String,
    preview: String,
    pub attachments: Option<Vec<AttachmentView>>,
    in_reply_to: Option<String>,
    /// Of the raw mail, in bytes.
    size: u32,
    /// `person`, `auto_reply`, `bounce`, `report` or `bulk`.
    kind: &'static str,
    /// Of a mail that was received.
    proof: Option<Proof>,
    /// Of a mail that was sent.
    deliveries: Option<Vec<DeliveryView>>,
    created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
}

#[derive(Serialize, JsonSchema)]
pub struct Message {
    #[serde(flatten)]
    pub item: MessageItem,
    pub text: Option<String>,
    /// The text without its quoted history.
    pub extracted_text: Option<String>,
    pub html: Option<String>,
    references: Option<Vec<String>>,
    /// The first field of each name, as its sender wrote it.
    headers: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, JsonSchema)]
struct Proof {
    /// `proven`, `signed` (they wrote it, but perhaps not to this inbox) or `unproven`.
    trust: &'static str,
    /// Such as `spf=pass dkim=none dmarc=pass`.
    evidence: String,
}

#[derive(Clone, Serialize, JsonSchema)]
struct DeliveryView {
    address: String,
    /// `pending`, `relayed`, `sent`, `failed` or `dropped`.
    state: String,
    detail: Option<String>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct AttachmentView {
    pub attachment_id: String,
    pub filename: String,
    pub size: usize,
    pub content_type: String,
    pub content_disposition: Option<&'static str>,
    pub content_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ThreadItem {
    inbox_id: String,
    thread_id: String,
    pub labels: BTreeSet<String>,
    timestamp: DateTime<Utc>,
    received_timestamp: Option<DateTime<Utc>>,
    sent_timestamp: Option<DateTime<Utc>>,
    senders: Vec<String>,
    recipients: Vec<String>,
    subject: String,
    preview: String,
    attachments: Option<Vec<AttachmentView>>,
    last_message_id: String,
    message_count: usize,
    size: u64,
    created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
}

/// Serialises `value` to JSON, omitting null fields.
pub fn json_without_nulls(value: impl Serialize) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(prune);
            }
            Value::Array(items) => items.iter_mut().for_each(prune),
            _ => {}
        }
    }
    let mut value = serde_json::json!(value);
    prune(&mut value);
    value
}

pub fn time(millis: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(millis).unwrap_or_default()
}

pub fn non_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    Some(list).filter(|list| !list.is_empty())
}

pub fn preview(text: &str) -> String {
    text.split_whitespace()
        .flat_map(|word| word.chars().chain([' ']))
        .take(PREVIEW_CHARS)
        .collect::<String>()
        .trim_end()
        .into()
}

pub fn sender(Speaker { name, contact, .. }: &Speaker) -> String {
    mail::written(name.as_deref(), contact.address())
}

pub fn attachments(ListedMail { record, .. }: &ListedMail) -> Vec<AttachmentView> {
    let view = |(n, file): (usize, &crate::envelope::AttachedFile)| AttachmentView {
        attachment_id: format!("{}-{n}", record.id),
        filename: file.name.clone(),
        size: file.size,
        content_type: file.media_type.clone(),
        content_disposition: None,
        content_id: None,
    };
    record.message.attachments.iter().enumerate().map(view).collect()
}

pub async fn items(gateway: &Gateway, persona: &Persona, mails: &[ListedMail]) -> Result<Vec<MessageItem>> {
    let facts = gateway.hub.sizes_and_deliveries(mails.iter().map(|mail| mail.record.id.clone()).collect()).await?;
    Ok(mails.iter().zip(facts).map(|(mail, (size, deliveries))| item(persona, mail, size, deliveries)).collect())
}

fn item(persona: &Persona, mail: &ListedMail, size: u32, deliveries: Vec<Delivery>) -> MessageItem {
    let (record, message, at) = (&mail.record, &mail.record.message, time(mail.record.at));
    let blind = deliveries
        .iter()
        .filter(|copy| !message.parties.iter().any(|it| it.as_str().eq_ignore_ascii_case(copy.recipient.as_str())));
    let trust = match message.speaker.trust {
        Trust::Unproven => "unproven",
        Trust::Signed => "signed",
        Trust::Proven | Trust::Operator => "proven",
    };
    let copy =
        |Delivery { recipient, state, detail }| DeliveryView { address: recipient.address().into(), state, detail };
    MessageItem {
        inbox_id: persona.inbox_id(),
        thread_id: record.thread.clone(),
        message_id: mail.message_id.clone(),
        labels: mail.labels.clone(),
        timestamp: at,
        from: sender(&message.speaker),
        to: mail.addresses("To"),
        cc: non_empty(mail.addresses("Cc")),
        bcc: non_empty(blind.map(|copy| copy.recipient.address().into()).collect()),
        reply_to: non_empty(mail.addresses("Reply-To")),
        subject: message.subject.clone(),
        preview: preview(message.own_words()),
        attachments: non_empty(attachments(mail)),
        in_reply_to: message.in_reply_to.clone(),
        size,
        kind: message.kind.as_str(),
        proof: (record.direction == Direction::Inbound)
            .then(|| Proof { trust, evidence: message.speaker.evidence.clone() }),
        deliveries: non_empty(deliveries.into_iter().map(copy).collect()),
        created_at: at,
        updated_at: at,
    }
}

/// Builds full messages, taking HTML, headers and references from the raw mail. If the raw mail has been erased, a
/// message has only what history kept.
pub async fn messages(gateway: &Gateway, persona: &Persona, mails: &[ListedMail]) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    for (mut item, ListedMail { record, .. }) in items(gateway, persona, mails).await?.into_iter().zip(mails) {
        let raw = gateway.hub.original(&record.id).await?.unwrap_or_default();
        let (read, source) = tokio::task::spawn_blocking(move || (mail::read(&raw).ok(), Source::of(&raw))).await?;
        let (references, files) = read.map(|mail| (mail.references, mail.attachments)).unwrap_or_default();
        for view in item.attachments.iter_mut().flatten() {
            let file = files.iter().find(|file| file.name == view.filename && file.bytes.len() == view.size);
            view.content_id = file.and_then(|file| source.content_id(file)).map(Into::into);
            let is_shown = |id: &String| source.html.as_ref().is_some_and(|html| html.contains(&format!("cid:{id}")));
            view.content_disposition =
                Some(if view.content_id.as_ref().is_some_and(is_shown) { "inline" } else { "attachment" });
        }
        let (text, extracted_text) = (Some(record.message.text.clone()), Some(record.message.own_words().into()));
        let Source { html, headers, .. } = source;
        messages.push(Message { item, text, extracted_text, html, references: non_empty(references), headers });
    }
    Ok(messages)
}

/// Summarises a thread from its messages, which must be oldest first. Returns `None` if there are none.
pub fn thread(items: &[MessageItem]) -> Option<ThreadItem> {
    let (first, last) = (items.first()?, items.last()?);
    let latest = |is_received: bool| items.iter().rfind(|it| it.proof.is_some() == is_received).map(|it| it.timestamp);
    let distinct = |names: Vec<&String>| {
        let mut seen = BTreeSet::new();
        names.into_iter().filter(|name| seen.insert(*name)).cloned().collect()
    };
    Some(ThreadItem {
        inbox_id: last.inbox_id.clone(),
        thread_id: last.thread_id.clone(),
        labels: items.iter().flat_map(|it| it.labels.clone()).collect(),
        timestamp: last.timestamp,
        received_timestamp: latest(true),
        sent_timestamp: latest(false),
        senders: distinct(items.iter().map(|it| &it.from).collect()),
        recipients: distinct(items.iter().flat_map(|it| it.to.iter().chain(it.cc.iter().flatten())).collect()),
        subject: first.subject.clone(),
        preview: last.preview.clone(),
        attachments: non_empty(items.iter().flat_map(|it| it.attachments.clone().unwrap_or_default()).collect()),
        last_message_id: last.message_id.clone(),
        message_count: items.len(),
        size: items.iter().map(|it| u64::from(it.size)).sum(),
        created_at: first.timestamp,
        updated_at: last.timestamp,
    })
}
