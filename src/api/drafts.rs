//! The routes for listing, approving and rejecting drafts.

use axum::Json;
use axum::extract::{Path, Query};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Caller, Paging, Problem, Result};
use crate::operations::Page;
use crate::operations::drafts::{self, Entry, TeamDraft};
use crate::store::{Decision, Right};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_drafts))
        .routes(routes!(get_draft))
        .routes(routes!(approve_draft))
        .routes(routes!(reject_draft))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Approve {
    /// Sent instead of the draft's text.
    text: Option<String>,
    /// Send it although newer messages have come.
    stale: bool,
}

async fn find(caller: &Caller, right: Right, id: &str) -> Result<TeamDraft> {
    let draft = caller.with(right)?.hub.draft(id).await?.map(Entry::from);
    let seen = draft.filter(|draft| caller.sees(&draft.persona)).into_iter().collect();
    drafts::with_settlers(caller.with(right)?, seen).await?.pop().ok_or(Problem::missing("draft"))
}

async fn decide(caller: &Caller, id: &str, decision: Decision) -> Result<Json<TeamDraft>> {
    drafts::settle(
        caller.with(Right::Manage)?,
        &caller.actor(),
        &find(caller, Right::Manage, id).await?.entry.id,
        decision,
    )
    .await?;
    Ok(Json(find(caller, Right::Manage, id).await?))
}

/// List what waits for approval, oldest first
#[utoipa::path(get, path = "/v1/drafts", tag = "drafts", params(Paging), responses((status = 200, body = Page<Entry>, description = "A page")))]
async fn list_drafts(caller: Caller, Query(paging): Query<Paging>) -> Result<Json<Page<Entry>>> {
    let mut all = drafts::list(caller.with(Right::Read)?, false).await?;
    all.retain(|draft| caller.sees(&draft.persona));
    Ok(Json(Page::within(all, paging.cursor.as_deref(), paging.limit(), |draft| draft.id.clone())))
}

/// Get a draft
#[utoipa::path(get, path = "/v1/drafts/{id}", tag = "drafts", responses((status = 200, body = TeamDraft, description = "It")))]
async fn get_draft(caller: Caller, Path(id): Path<String>) -> Result<Json<TeamDraft>> {
    Ok(Json(find(&caller, Right::Read, &id).await?))
}

/// Send the reply, or make the call
#[utoipa::path(post, path = "/v1/drafts/{id}/approve", tag = "drafts", request_body = Option<Approve>,
    responses((status = 200, body = TeamDraft, description = "Approved")))]
async fn approve_draft(caller: Caller, Path(id): Path<String>, body: Option<Json<Approve>>) -> Result<Json<TeamDraft>> {
    let Json(Approve { text, stale }) = body.unwrap_or_default();
    decide(&caller, &id, Decision::Approve { text, even_if_stale: stale }).await
}

/// Drop a draft
#[utoipa::path(post, path = "/v1/drafts/{id}/reject", tag = "drafts", responses((status = 200, body = TeamDraft, description = "Rejected")))]
async fn reject_draft(caller: Caller, Path(id): Path<String>) -> Result<Json<TeamDraft>> {
    decide(&caller, &id, Decision::Reject).await
}
