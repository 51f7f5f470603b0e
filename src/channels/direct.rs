//! Conversations with no service in between: the API's, the terminal's and the console's.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::envelope::{Arrival, AttachedFile, ChatRoute, Envelope, Message, Route, new_id};
use crate::gateway::Gateway;
use crate::mail::{self, Attachment, Automatic, Outgoing};
use crate::store::{self, Accepted, DraftState};

/// How often to poll the store. The gateway may be another process, whose commits send no notification here.
const LOOK_AGAIN: Duration = Duration::from_millis(200);
/// The shortest time between two polls, because a busy gateway signals changes constantly.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

/// Lists the attachments in `message`, and returns a MIME mail from which the run can read them.
pub fn attach(message: &mut Message, attachments: Vec<Attachment>) -> Option<Vec<u8>> {
    attachments.first()?;
    let raw = mail::compose(&Outgoing {
        from: "attachments@localhost".parse::<postal::address::Address>().ok()?.into(),
        to: Vec::new(),
        cc: Vec::new(),
        subject: String::new(),
        message_id: format!("<{}@localhost>", new_id()),
        in_reply_to: None,
        references: Vec::new(),
        markdown: message.text.clone(),
        automatic: Automatic::No,
        attachments,
    });
    message.attachments = mail::read(&raw).ok()?.attachments.iter().map(AttachedFile::from).collect();
    Some(raw)
}

/// Submits a message. One with the `external_id` of an earlier message is deduplicated. Each `conversation` of a
/// speaker is a separate thread.
pub async fn post(
    gateway: &Gateway,
    persona: &str,
    mut message: Message,
    conversation: Option<&str>,
    attachments: Vec<Attachment>,
) -> store::Result<Accepted> {
    let route = ChatRoute::new(persona, message.speaker.contact.clone(), conversation);
    let (thread, raw) = (Some(route.thread.clone()), attach(&mut message, attachments));
    let fingerprint = if message.external_id.is_some() { Vec::new() } else { new_id().into() };
    let envelopes = vec![Envelope::new(persona, message, Some(Route::Chat(route)))];
    let accepted = gateway.accept(Arrival { envelopes, raw, thread, fingerprint, ..Arrival::default() }).await?.pop();
    accepted.ok_or(store::Error::NotCommitted("nothing was accepted".into()))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It is queued, or its run is under way.
    Working,
    /// It will be tried again, or waits for the operator.
    Delayed,
    /// Its reply waits for approval.
    Draft,
    Answered,
    /// It gets no reply of its own.
    Unanswered,
}

#[derive(Clone, PartialEq, Serialize, ToSchema)]
pub struct Call {
    pub tool: String,
    pub arguments: Value,
}

/// What has become of a message so far.
#[derive(Clone, PartialEq, Serialize, ToSchema)]
pub struct Fate {
    pub id: String,
    pub thread: String,
    pub state: Stage,
    /// Markdown.
    pub reply: Option<String>,
    /// For the operator alone: they may hold what the model had read.
    #[serde(skip)]
    pub calls: Vec<Call>,
    /// Why there is no reply, for the operator alone.
    #[serde(skip)]
    pub detail: Option<String>,
}

impl Fate {
    /// Returns the current state of the message, or `None` if there is no such message.
    pub async fn of(gateway: &Gateway, id: &str) -> store::Result<Option<Self>> {
        let hub = &gateway.hub;
        let Some((persona, thread, _)) = hub.locate(id).await? else { return Ok(None) };
        let mut fate =
            Self { id: id.into(), thread, state: Stage::Working, reply: None, calls: Vec::new(), detail: None };
        if let Some(entry) = hub.queue_entry(id).await? {
            fate.calls =
                hub.calls_so_far(id).await?.into_iter().map(|(tool, arguments)| Call { tool, arguments }).collect();
            let state = if entry.is_under_way() { Stage::Working } else { Stage::Delayed };
            return Ok(Some(Self { state, detail: entry.detail, ..fate }));
        }
        let history = gateway.histories.of(&persona).await?;
        let events = history.tool_events(vec![id.into()], &hub.admins()).await?;
        fate.calls = events.into_iter().map(|event| Call { tool: event.tool, arguments: event.arguments }).collect();
        fate.detail = history.record(id).await?.and_then(|record| record.set_aside);
        fate.reply = history.reply_to(id).await?.map(|reply| reply.record.message.text);
        fate.state = match hub.drafted_reply(id).await? {
            _ if fate.reply.is_some() => Stage::Answered,
            // An approved draft still counts as a draft until the sent reply is in the history.
            Some(draft) if draft.state != DraftState::Rejected => Stage::Draft,
            _ => Stage::Unanswered,
        };
        Ok(Some(fate))
    }

    /// Waits until the message's state differs from `self`, and returns the new state.
    pub async fn next(&self, gateway: &Gateway) -> store::Result<Option<Self>> {
        let mut changes = gateway.hub.changes();
        loop {
            match Self::of(gateway, &self.id).await? {
                Some(fate) if fate == *self => drop(tokio::time::timeout(LOOK_AGAIN, changes.changed()).await),
                other => return Ok(other),
            }
            tokio::time::sleep(SHORTEST_PAUSE).await;
        }
    }

    pub fn is_final(&self) -> bool {
        matches!(self.state, Stage::Answered | Stage::Unanswered)
    }
}
