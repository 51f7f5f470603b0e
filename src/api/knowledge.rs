//! The routes for a persona's knowledge: files, sites, search and proposed articles.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Caller, Paging, Problem, Result};
use crate::knowledge::learn::proposals::{self, Proposal};
use crate::knowledge::{Knowledge, sites};
use crate::operations::Page;
use crate::operations::knowledge::{self, Match, Source};
use crate::store::Right;

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_knowledge, remove_knowledge))
        .routes(routes!(read_knowledge_file, add_knowledge_file))
        .routes(routes!(add_knowledge_site))
        .routes(routes!(sync_knowledge))
        .routes(routes!(search_knowledge))
        .routes(routes!(list_proposed_articles))
        .routes(routes!(approve_proposed_article, reject_proposed_article))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Named {
    /// A path within `knowledge/`.
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Search {
    query: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewSite {
    url: String,
    /// The folder of `knowledge/` to put it in.
    folder: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct KnowledgeFile {
    name: String,
    /// In Markdown.
    text: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ApprovedArticle {
    /// Your own version of it.
    text: Option<String>,
}

async fn current(caller: &Caller, id: &str, right: Right) -> Result<Knowledge> {
    Ok(Knowledge::current(caller.with(right)?, &*caller.persona(id)?).await)
}

async fn source(caller: &Caller, id: &str, name: &str) -> Result<Json<Source>> {
    let sources = knowledge::sources(&current(caller, id, Right::Manage).await?, &*caller.persona(id)?);
    sources.into_iter().find(|source| source.name == name).map(Json).ok_or(Problem::missing("source"))
}

/// List files and sites, with what was read of each
#[utoipa::path(get, path = "/v1/personas/{id}/knowledge", tag = "knowledge", params(Paging),
    responses((status = 200, body = Page<Source>, description = "A page")))]
async fn list_knowledge(
    caller: Caller,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Source>>> {
    let mut all = knowledge::sources(&current(&caller, &id, Right::Read).await?, &*caller.persona(&id)?);
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Json(Page::within(all, paging.cursor.as_deref(), paging.limit(), |source| source.name.clone())))
}

/// Delete a file, a folder or a site
#[utoipa::path(delete, path = "/v1/personas/{id}/knowledge", tag = "knowledge", params(Named),
    responses((status = 204, description = "Deleted")))]
async fn remove_knowledge(
    caller: Caller,
    Path(id): Path<String>,
    Query(Named { name }): Query<Named>,
) -> Result<StatusCode> {
    knowledge::remove(caller.with(Right::Manage)?, &*caller.persona(&id)?, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get a file as the persona reads it
#[utoipa::path(get, path = "/v1/personas/{id}/knowledge/files", tag = "knowledge", params(Named),
    responses((status = 200, body = KnowledgeFile, description = "It")))]
async fn read_knowledge_file(
    caller: Caller,
    Path(id): Path<String>,
    Query(Named { name }): Query<Named>,
) -> Result<Json<KnowledgeFile>> {
    let article = current(&caller, &id, Right::Read).await?.article(&name).ok_or(Problem::missing("readable file"))?;
    Ok(Json(KnowledgeFile { name, text: article.text.clone() }))
}

/// Add or replace a file, whose bytes are the body. One that cannot be read is refused
#[utoipa::path(post, path = "/v1/personas/{id}/knowledge/files", tag = "knowledge", params(Named),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 201, body = Source, description = "Read")))]
async fn add_knowledge_file(
    caller: Caller,
    Path(id): Path<String>,
    Query(Named { name }): Query<Named>,
    bytes: Bytes,
) -> Result<(StatusCode, Json<Source>)> {
    let (name, _) =
        knowledge::add_file(caller.with(Right::Manage)?, &*caller.persona(&id)?, &name, bytes.into()).await?;
    Ok((StatusCode::CREATED, source(&caller, &id, &name).await?))
}

/// Add a site. The list shows how far it has been read
#[utoipa::path(post, path = "/v1/personas/{id}/knowledge/sites", tag = "knowledge",
    responses((status = 202, body = Source, description = "Being read")))]
async fn add_knowledge_site(
    caller: Caller,
    Path(id): Path<String>,
    Json(new): Json<NewSite>,
) -> Result<(StatusCode, Json<Source>)> {
    // The URL may point into a private network, so only a token for all personas may add a site.
    let (gateway, persona) = (caller.everywhere(Right::Manage)?, caller.persona(&id)?);
    let site = knowledge::site_at(&persona, &new.url, new.folder.as_deref())?;
    site.make_due(gateway, &persona)?;
    Ok((StatusCode::ACCEPTED, source(&caller, &id, &site.folder).await?))
}

/// Sync every site now
#[utoipa::path(post, path = "/v1/personas/{id}/knowledge/sync", tag = "knowledge", responses((status = 202, description = "Begun")))]
async fn sync_knowledge(caller: Caller, Path(id): Path<String>) -> Result<StatusCode> {
    let (gateway, persona) = (caller.with(Right::Manage)?, caller.persona(&id)?);
    sites::all(&persona).iter().try_for_each(|site| site.make_due(gateway, &persona))?;
    Ok(StatusCode::ACCEPTED)
}

/// Find the passages for a question, in every folder
#[utoipa::path(get, path = "/v1/personas/{id}/knowledge/search", tag = "knowledge", params(Search),
    responses((status = 200, body = Page<Match>, description = "Best first")))]
async fn search_knowledge(
    caller: Caller,
    Path(id): Path<String>,
    Query(Search { query }): Query<Search>,
) -> Result<Json<Page<Match>>> {
    let items = knowledge::search(caller.with(Right::Read)?, current(&caller, &id, Right::Read).await?, &query).await?;
    Ok(Json(Page { items, next: None }))
}

/// List the articles that were proposed from past mail
#[utoipa::path(get, path = "/v1/personas/{id}/knowledge/proposals", tag = "knowledge", params(Paging),
    responses((status = 200, body = Page<Proposal>, description = "A page")))]
async fn list_proposed_articles(
    caller: Caller,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Proposal>>> {
    let all = proposals::all(caller.with(Right::Read)?, &*caller.persona(&id)?);
    Ok(Json(Page::within(all, paging.cursor.as_deref(), paging.limit(), |proposal| proposal.id.clone())))
}

/// Make a proposed article public
#[utoipa::path(post, path = "/v1/personas/{id}/knowledge/proposals/{proposal}", tag = "knowledge",
    responses((status = 201, body = Source, description = "Its file")))]
async fn approve_proposed_article(
    caller: Caller,
    Path((id, proposal)): Path<(String, String)>,
    Json(approved): Json<ApprovedArticle>,
) -> Result<(StatusCode, Json<Source>)> {
    let name =
        proposals::approve(caller.with(Right::Manage)?, &*caller.persona(&id)?, &proposal, approved.text.as_deref())?;
    Ok((StatusCode::CREATED, source(&caller, &id, &name).await?))
}

/// Delete a proposed article
#[utoipa::path(delete, path = "/v1/personas/{id}/knowledge/proposals/{proposal}", tag = "knowledge",
    responses((status = 204, description = "Deleted")))]
async fn reject_proposed_article(caller: Caller, Path((id, proposal)): Path<(String, String)>) -> Result<StatusCode> {
    proposals::reject(caller.with(Right::Manage)?, &*caller.persona(&id)?, &proposal)?;
    Ok(StatusCode::NO_CONTENT)
}
