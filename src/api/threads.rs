//! The routes for reading threads, replying in them and changing their state.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::messages::idempotency_key;
use super::{Caller, Paging, Result};
use crate::contact::Contact;
use crate::operations::Page;
use crate::operations::desk::{self, Change, DeskThread, DeskTranscript, View};
use crate::operations::replies::{self, Author, Sent};
use crate::operations::spam::{self, SpamRuling};
use crate::operations::threads::{self, Listed};
use crate::store::{DeskState, Right, Shelf, Status, ThreadFilter};

pub fn routes() -> OpenApiRouter {
    let router = OpenApiRouter::new().routes(routes!(list_threads)).routes(routes!(get_thread, change_thread));
    router
        .routes(routes!(reply_in_thread))
        .routes(routes!(add_note))
        .routes(routes!(answer_anyway))
        .routes(routes!(mark_spam))
        .routes(routes!(mark_not_spam))
        .routes(routes!(take_over_thread))
        .routes(routes!(resume_thread))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    persona: Option<String>,
    /// Such as `email` or `telegram`.
    channel: Option<String>,
    /// Parts of a name or an address, words of one message, or both.
    q: Option<String>,
    /// Only conversations with people, only bulk and machine mail, or only spam.
    #[param(inline)]
    shelf: Option<Shelf>,
    #[param(inline)]
    status: Option<Status>,
    /// A member's address, or `nobody`.
    assignee: Option<String>,
    label: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewReply {
    /// Markdown.
    text: String,
    /// The id of the message to answer. By default, the latest that was neither held nor set aside.
    message: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct AnswerAnyway {
    /// The id of the message. By default, the latest that was held or set aside.
    message: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Queued {
    /// For `GET /v1/messages/{id}`.
    id: String,
    /// Whom the reply goes to.
    to: Vec<Contact>,
}

fn queued(Sent { id, to }: Sent) -> (StatusCode, Json<Queued>) {
    (StatusCode::ACCEPTED, Json(Queued { id: id.to_string(), to }))
}

async fn find(caller: &Caller, right: Right, id: &str) -> Result<Listed> {
    Ok(threads::find(caller.with(right)?, &caller.histories().await?, id).await?)
}

/// List threads, newest first
#[utoipa::path(get, path = "/v1/threads", tag = "threads", params(Filter, Paging),
    responses((status = 200, body = Page<DeskThread>, description = "A page")))]
async fn list_threads(
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<DeskThread>>> {
    let (gateway, mut personas) = (caller.with(Right::Read)?, caller.histories().await?);
    if let Some(persona) = filter.persona.map(|selector| caller.persona(&selector)).transpose()? {
        personas.retain(|id| id == persona.id());
    }
    let (shelf, statuses) = (filter.shelf, filter.status.into_iter().collect());
    let desk = desk::filter(gateway, statuses, filter.assignee.as_deref(), filter.label.as_deref()).await?;
    let threads = ThreadFilter { channel: filter.channel, query: filter.q, ..ThreadFilter::default() };
    Ok(Json(
        desk::list(gateway, &personas, View { threads, shelf, desk }, paging.cursor.as_deref(), paging.limit()).await?,
    ))
}

/// Get a thread with its messages
#[utoipa::path(get, path = "/v1/threads/{id}", tag = "threads", responses((status = 200, body = DeskTranscript, description = "It")))]
async fn get_thread(caller: Caller, Path(id): Path<String>) -> Result<Json<DeskTranscript>> {
    Ok(Json(desk::show(caller.with(Right::Read)?, find(&caller, Right::Read, &id).await?, usize::MAX).await?))
}

/// Change a thread's status, assignee, priority or labels
#[utoipa::path(patch, path = "/v1/threads/{id}", tag = "threads", responses((status = 200, body = DeskState, description = "Changed")))]
async fn change_thread(caller: Caller, Path(id): Path<String>, Json(change): Json<Change>) -> Result<Json<DeskState>> {
    let thread = find(&caller, Right::Manage, &id).await?;
    Ok(Json(desk::change(caller.with(Right::Manage)?, &caller.actor(), &thread, change).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewNote {
    text: String,
}

/// Add a note for the team, which no persona reads
#[utoipa::path(post, path = "/v1/threads/{id}/notes", tag = "threads", responses((status = 204, description = "Noted")))]
async fn add_note(caller: Caller, Path(id): Path<String>, Json(note): Json<NewNote>) -> Result<StatusCode> {
    desk::note(caller.with(Right::Manage)?, &caller.actor(), &find(&caller, Right::Manage, &id).await?, &note.text)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Answer a message of the thread in the persona's name
#[utoipa::path(post, path = "/v1/threads/{id}/reply", tag = "threads",
    params(("Idempotency-Key" = Option<String>, Header, description = "Unique within the thread")),
    responses((status = 202, body = Queued, description = "Queued")))]
async fn reply_in_thread(
    caller: Caller,
    Path(id): Path<String>,
    headers: HeaderMap,
    Json(reply): Json<NewReply>,
) -> Result<(StatusCode, Json<Queued>)> {
    let (thread, author) = (find(&caller, Right::Manage, &id).await?, Author::Person(caller.contact(None)));
    let (gateway, key) = (caller.with(Right::Manage)?, idempotency_key(&headers)?);
    Ok(queued(replies::reply_in(gateway, &thread, reply.message.as_deref(), &reply.text, author, key).await?))
}

/// Have the persona answer a message that was held or set aside
#[utoipa::path(post, path = "/v1/threads/{id}/answer", tag = "threads", request_body = Option<AnswerAnyway>,
    responses((status = 202, body = Queued, description = "Queued")))]
async fn answer_anyway(
    caller: Caller,
    Path(id): Path<String>,
    body: Option<Json<AnswerAnyway>>,
) -> Result<(StatusCode, Json<Queued>)> {
    let (thread, Json(AnswerAnyway { message })) = (find(&caller, Right::Manage, &id).await?, body.unwrap_or_default());
    Ok(queued(replies::answer_anyway(caller.with(Right::Manage)?, &thread, message.as_deref()).await?))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Judged {
    /// The id of the message. By default, the latest.
    message: Option<String>,
}

/// Set a sender's mail aside as spam, in this thread and from now on
#[utoipa::path(post, path = "/v1/threads/{id}/spam", tag = "threads", request_body = Option<Judged>,
    responses((status = 200, body = SpamRuling, description = "Marked")))]
async fn mark_spam(caller: Caller, Path(id): Path<String>, body: Option<Json<Judged>>) -> Result<Json<SpamRuling>> {
    judge(&caller, &id, body.unwrap_or_default().0, true).await
}

/// Give a mail that was taken for spam its run, and let its sender through from now on
#[utoipa::path(post, path = "/v1/threads/{id}/not-spam", tag = "threads", request_body = Option<Judged>,
    responses((status = 200, body = SpamRuling, description = "Cleared")))]
async fn mark_not_spam(caller: Caller, Path(id): Path<String>, body: Option<Json<Judged>>) -> Result<Json<SpamRuling>> {
    judge(&caller, &id, body.unwrap_or_default().0, false).await
}

/// Marks or clears a sender as spam. That affects every persona, so it needs a token for all personas.
async fn judge(caller: &Caller, id: &str, Judged { message }: Judged, as_spam: bool) -> Result<Json<SpamRuling>> {
    let (gateway, thread) = (caller.everywhere(Right::Manage)?, find(caller, Right::Manage, id).await?);
    Ok(Json(spam::rule(gateway, &thread, message.as_deref(), as_spam).await?))
}

/// Silence the persona in a thread
#[utoipa::path(post, path = "/v1/threads/{id}/take-over", tag = "threads", responses((status = 204, description = "Taken over")))]
async fn take_over_thread(caller: Caller, Path(id): Path<String>) -> Result<StatusCode> {
    replies::take_over(caller.with(Right::Manage)?, &find(&caller, Right::Manage, &id).await?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Give a thread back to the persona
#[utoipa::path(post, path = "/v1/threads/{id}/resume", tag = "threads", responses((status = 204, description = "Resumed")))]
async fn resume_thread(caller: Caller, Path(id): Path<String>) -> Result<StatusCode> {
    replies::resume(caller.with(Right::Manage)?, &find(&caller, Right::Manage, &id).await?).await?;
    Ok(StatusCode::NO_CONTENT)
}
