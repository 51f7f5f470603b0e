//! The routes for memories. A token limited to some personas sees only the memories that belong to those personas.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Caller, Paging, Problem, Result};
use crate::contact::API;
use crate::memory::Statement;
use crate::operations::{Page, memories, people};
use crate::store::Right;
use crate::store::memory::Memory;

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(list_memories, add_memory)).routes(routes!(
        get_memory,
        correct_memory,
        forget_memory
    ))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Whose they are.
    identity: Option<i64>,
    /// Only those that this persona alone knows.
    persona: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMemory {
    text: String,
    /// Whose it is. Give either this or `public`.
    identity: Option<i64>,
    /// It is nobody's, and anyone may be told.
    #[serde(default)]
    public: bool,
    /// Only this persona knows it.
    persona: Option<String>,
    /// With `object`, lets a later fact replace this one.
    predicate: Option<String>,
    object: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Correction {
    text: String,
    /// For a fact with a predicate: its new object. By default it is taken from the text.
    object: Option<String>,
}

async fn find(caller: &Caller, right: Right, id: i64) -> Result<Memory> {
    let memory = memories::get(caller.with(right)?, id).await?;
    if caller.sees(memory.note.persona.as_deref().unwrap_or_default()) {
        Ok(memory)
    } else {
        Err(Problem::missing("memory"))
    }
}

/// List memories, newest first
#[utoipa::path(get, path = "/v1/memories", tag = "memories", params(Filter, Paging),
    responses((status = 200, body = Page<Memory>, description = "A page")))]
async fn list_memories(
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Memory>>> {
    let gateway = caller.with(Right::Read)?;
    let personas = match filter.persona {
        Some(selector) => vec![caller.persona(&selector)?.id().into()],
        None => caller.personas().into(),
    };
    Ok(Json(memories::list(gateway, filter.identity, personas, paging.cursor.as_deref(), paging.limit()).await?))
}

/// Remember something
#[utoipa::path(post, path = "/v1/memories", tag = "memories", responses((status = 201, body = Memory, description = "Remembered")))]
async fn add_memory(caller: Caller, Json(new): Json<NewMemory>) -> Result<(StatusCode, Json<Memory>)> {
    let NewMemory { text, identity, public, persona, predicate, object } = new;
    let gateway = if persona.is_some() { caller.with(Right::Manage)? } else { caller.everywhere(Right::Manage)? };
    match (identity, public) {
        (Some(id), false) => drop(people::get(gateway, id).await?),
        (None, true) => {}
        _ => return Err(anyhow::anyhow!("give either identity, or public: true").into()),
    }
    let persona = persona.map(|selector| caller.persona(&selector)).transpose()?.map(|persona| persona.id().into());
    let (statement, base) = (
        Statement { text, predicate, object, ..Statement::default() },
        memories::operators_note("operator", API, identity, persona),
    );
    Ok((StatusCode::CREATED, Json(memories::add(gateway, statement, base).await?)))
}

/// Get a memory
#[utoipa::path(get, path = "/v1/memories/{id}", tag = "memories", responses((status = 200, body = Memory, description = "It")))]
async fn get_memory(caller: Caller, Path(id): Path<i64>) -> Result<Json<Memory>> {
    Ok(Json(find(&caller, Right::Read, id).await?))
}

/// Correct a memory
///
/// The answer is the new memory, which has a new id. The old words are taken out of episodes and summaries.
#[utoipa::path(patch, path = "/v1/memories/{id}", tag = "memories", responses((status = 200, body = Memory, description = "Corrected")))]
async fn correct_memory(caller: Caller, Path(id): Path<i64>, Json(new): Json<Correction>) -> Result<Json<Memory>> {
    let (gateway, id) = (caller.with(Right::Manage)?, find(&caller, Right::Manage, id).await?.id);
    Ok(Json(memories::correct_to(gateway, id, new.text, new.object, API).await?.0))
}

/// Delete a memory
#[utoipa::path(delete, path = "/v1/memories/{id}", tag = "memories", responses((status = 204, description = "Deleted")))]
async fn forget_memory(caller: Caller, Path(id): Path<i64>) -> Result<StatusCode> {
    memories::forget(caller.with(Right::Manage)?, vec![find(&caller, Right::Manage, id).await?.id], false).await?;
    Ok(StatusCode::NO_CONTENT)
}
