//! Posting a message, and getting its reply.

use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Caller, Problem, Result};
use crate::channels::direct::{self, Fate, Stage};
use crate::envelope::{Message, Speaker, Trust};
use crate::gateway::Gateway;
use crate::mail::Attachment;
use crate::store::Right;

const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_LABEL_BYTES: usize = 200;
const MAX_ATTACHMENTS: usize = 20;
const USUAL_WAIT_SECONDS: u32 = 60;
const LONGEST_WAIT_SECONDS: u32 = 600;

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(post_message)).routes(routes!(get_message)).routes(routes!(follow_message))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMessage {
    /// An id, alias or address.
    #[schema(examples("support"))]
    persona: String,
    text: String,
    /// Your id for the person who writes. Each has a memory and threads of their own.
    user: Option<String>,
    /// What they call themselves.
    name: Option<String>,
    /// Your id for the thread. Without one, all of a user's messages are one thread.
    conversation: Option<String>,
    subject: Option<String>,
    #[serde(default)]
    attachments: Vec<NewFile>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewFile {
    name: String,
    base64: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Patience {
    /// Seconds to wait for the reply, up to 600. By default 60 for a post, and otherwise 0.
    wait: Option<u32>,
}

pub fn idempotency_key(headers: &HeaderMap) -> anyhow::Result<Option<&str>> {
    let key =
        headers.get("Idempotency-Key").map(|key| key.to_str()).transpose().context("an idempotency key is ASCII")?;
    label("an idempotency key", key).map(|()| key)
}

fn label(what: &str, text: Option<&str>) -> anyhow::Result<()> {
    let is_plain = |text: &str| (1..=MAX_LABEL_BYTES).contains(&text.len()) && !text.contains(char::is_control);
    ensure!(text.is_none_or(is_plain), "{what} has 1 to {MAX_LABEL_BYTES} bytes, on one line");
    Ok(())
}

impl NewMessage {
    fn check(&self) -> anyhow::Result<Vec<Attachment>> {
        ensure!(!self.text.trim().is_empty() || !self.attachments.is_empty(), "there is no text");
        ensure!(self.text.len() <= MAX_TEXT_BYTES, "text has at most {} KiB", MAX_TEXT_BYTES >> 10);
        ensure!(self.attachments.len() <= MAX_ATTACHMENTS, "a message has at most {MAX_ATTACHMENTS} attachments");
        let labels = [
            ("user", &self.user),
            ("name", &self.name),
            ("conversation", &self.conversation),
            ("subject", &self.subject),
        ];
        labels.iter().try_for_each(|(what, text)| label(what, text.as_deref()))?;
        let decode = |NewFile { name, base64 }: &NewFile| {
            let bytes = data_encoding::BASE64.decode(base64.as_bytes()).context("an attachment is not base64")?;
            let media_type = mime_guess::from_path(name).first_or_octet_stream().to_string();
            Ok(Attachment { name: name.clone(), media_type, charset: None, bytes })
        };
        self.attachments.iter().map(decode).collect()
    }
}

/// Write to a persona
///
/// The message is on disk before this returns. A post that is repeated with the same key starts no second run.
#[utoipa::path(post, path = "/v1/messages", tag = "messages",
    params(Patience, ("Idempotency-Key" = Option<String>, Header, description = "Unique among one user's messages")),
    responses((status = 200, body = Fate, description = "Dealt with"), (status = 202, body = Fate, description = "Not yet")))]
async fn post_message(
    caller: Caller,
    Query(patience): Query<Patience>,
    headers: HeaderMap,
    Json(new): Json<NewMessage>,
) -> Result<(StatusCode, Json<Fate>)> {
    let (gateway, persona, attachments) = (caller.with(Right::Send)?, caller.persona(&new.persona)?, new.check()?);
    let contact = caller.contact(new.user.as_deref());
    let external_id = idempotency_key(&headers)?.map(|key| format!("{contact} {key}"));
    let speaker = Speaker { contact, name: new.name, trust: Trust::Proven, evidence: "API token".into() };
    let message = Message { external_id, ..Message::new(speaker, new.subject.unwrap_or_default(), new.text.clone()) };
    let accepted = direct::post(gateway, persona.id(), message, new.conversation.as_deref(), attachments).await?;
    if accepted.duplicate && text_of(gateway, persona.id(), &accepted.id).await?.is_some_and(|first| first != new.text)
    {
        return Err(Problem::new(StatusCode::CONFLICT, "this idempotency key has been used for another message"));
    }
    answer(gateway, fate(gateway, &accepted.id).await?, patience.wait.unwrap_or(USUAL_WAIT_SECONDS)).await
}

async fn text_of(gateway: &Gateway, persona: &str, id: &str) -> Result<Option<String>> {
    Ok(match gateway.hub.job(id).await? {
        Some(job) => Some(job.envelope.message.text),
        None => gateway.histories.of(persona).await?.record(id).await?.map(|record| record.message.text),
    })
}

/// Get a message's reply
#[utoipa::path(get, path = "/v1/messages/{id}", tag = "messages", params(Patience),
    responses((status = 200, body = Fate, description = "Dealt with"), (status = 202, body = Fate, description = "Not yet")))]
async fn get_message(
    caller: Caller,
    Path(id): Path<String>,
    Query(patience): Query<Patience>,
) -> Result<(StatusCode, Json<Fate>)> {
    let gateway = permitted(&caller, &id).await?;
    answer(gateway, fate(gateway, &id).await?, patience.wait.unwrap_or(0)).await
}

/// Follow a message
///
/// A `call` event names each tool that the persona uses. A `state` event has what `GET /v1/messages/{id}` gives. The
/// stream ends once the message is dealt with.
#[utoipa::path(get, path = "/v1/messages/{id}/events", tag = "messages",
    responses((status = 200, body = Object, content_type = "text/event-stream", description = "Server-sent events")))]
async fn follow_message(
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Sse<impl Stream<Item = std::result::Result<Event, axum::Error>>>> {
    let gateway = permitted(&caller, &id).await?.clone();
    let events = stream::unfold(None::<Fate>, move |before| {
        let (gateway, id) = (gateway.clone(), id.clone());
        async move {
            let now = match &before {
                None => Fate::of(&gateway, &id).await,
                Some(before) if before.is_final() => return None,
                Some(before) => before.next(&gateway).await,
            };
            let now = now.ok()??;
            let calls = now.calls.iter().skip(before.as_ref().map_or(0, |before| before.calls.len()));
            let mut events: Vec<_> = calls
                .map(|call| Event::default().event("call").json_data(serde_json::json!({"tool": call.tool})))
                .collect();
            events.extend(
                before
                    .is_none_or(|before| before.state != now.state)
                    .then(|| Event::default().event("state").json_data(&now)),
            );
            Some((stream::iter(events), Some(now)))
        }
    });
    Ok(Sse::new(events.flatten()).keep_alive(KeepAlive::default()))
}

/// Checks that the caller may follow a message. Its own messages need the right `send`; any others need `read`.
async fn permitted<'a>(caller: &'a Caller, id: &str) -> Result<&'a std::sync::Arc<Gateway>> {
    let gateway = caller.with(Right::Read).or_else(|_| caller.with(Right::Send))?;
    let may_follow = |speaker| caller.speaks_for(&speaker) || caller.with(Right::Read).is_ok();
    let found =
        gateway.hub.locate(id).await?.is_some_and(|(persona, _, speaker)| caller.sees(&persona) && may_follow(speaker));
    if found { Ok(gateway) } else { Err(Problem::missing("message")) }
}

async fn fate(gateway: &Gateway, id: &str) -> Result<Fate> {
    Fate::of(gateway, id).await?.ok_or(Problem::missing("message"))
}

async fn answer(gateway: &Gateway, mut fate: Fate, seconds: u32) -> Result<(StatusCode, Json<Fate>)> {
    let deadline = tokio::time::Instant::now() + Duration::from_secs(seconds.min(LONGEST_WAIT_SECONDS).into());
    // An approval may take hours, so stop waiting when the reply becomes a draft.
    let began_as_draft = fate.state == Stage::Draft;
    while !fate.is_final() && (began_as_draft || fate.state != Stage::Draft) {
        let Ok(next) = tokio::time::timeout_at(deadline, fate.next(gateway)).await else { break };
        fate = next?.ok_or(Problem::missing("message"))?;
    }
    Ok((if fate.is_final() { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(fate)))
}
