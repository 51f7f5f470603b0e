//! The routes for listing, creating, changing and deleting personas.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Caller, Paging, Result};
use crate::operations::Page;
use crate::operations::personas::{self, PersonaChange, PersonaView};
use crate::persona::templates;
use crate::store::Right;

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(list_personas, create_persona)).routes(routes!(
        get_persona,
        change_persona,
        delete_persona
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewPersona {
    name: String,
    #[serde(default)]
    aliases: Vec<String>,
    /// `assistant`, `research` or `support`.
    template: Option<String>,
    /// Makes it a deployment of this persona, and then it needs no template.
    blueprint: Option<String>,
}

/// List personas, oldest first
#[utoipa::path(get, path = "/v1/personas", tag = "personas", params(Paging),
    responses((status = 200, body = Page<PersonaView>, description = "A page")))]
async fn list_personas(caller: Caller, Query(paging): Query<Paging>) -> Result<Json<Page<PersonaView>>> {
    let mut all = caller.with(Right::Read)?.personas.all();
    all.retain(|persona| caller.sees(persona.id()));
    let cursor =
        |persona: &std::sync::Arc<crate::persona::Persona>| format!("{}.{}", persona.profile.created_at, persona.id());
    let Page { items, next } = Page::within(all, paging.cursor.as_deref(), paging.limit(), cursor);
    Ok(Json(Page { items: items.iter().map(|persona| PersonaView::from(&**persona)).collect(), next }))
}

/// Make a persona or a deployment
#[utoipa::path(post, path = "/v1/personas", tag = "personas", responses((status = 201, body = PersonaView, description = "Made")))]
async fn create_persona(caller: Caller, Json(new): Json<NewPersona>) -> Result<(StatusCode, Json<PersonaView>)> {
    let personas = &caller.everywhere(Right::Manage)?.personas;
    let template = templates::named(new.template.as_deref().unwrap_or("assistant")).map_err(anyhow::Error::msg)?;
    let persona = match &new.blueprint {
        Some(blueprint) => personas.deploy(&*caller.persona(blueprint)?, &new.name, &new.aliases)?,
        None => personas.create(&new.name, &new.aliases, template)?,
    };
    Ok((StatusCode::CREATED, Json((&*persona).into())))
}

/// Get a persona
#[utoipa::path(get, path = "/v1/personas/{id}", tag = "personas", responses((status = 200, body = PersonaView, description = "It")))]
async fn get_persona(caller: Caller, Path(id): Path<String>) -> Result<Json<PersonaView>> {
    caller.with(Right::Read)?;
    Ok(Json((&*caller.persona(&id)?).into()))
}

/// Change a persona's files
#[utoipa::path(patch, path = "/v1/personas/{id}", tag = "personas", responses((status = 200, body = PersonaView, description = "Changed")))]
async fn change_persona(
    caller: Caller,
    Path(id): Path<String>,
    Json(change): Json<PersonaChange>,
) -> Result<Json<PersonaView>> {
    Ok(Json((&*personas::change(caller.with(Right::Manage)?, &*caller.persona(&id)?, change)?).into()))
}

/// Delete a persona's key and files
#[utoipa::path(delete, path = "/v1/personas/{id}", tag = "personas", responses((status = 204, description = "Deleted")))]
async fn delete_persona(caller: Caller, Path(id): Path<String>) -> Result<StatusCode> {
    let gateway = caller.with(Right::Manage)?;
    // Require the full id, not an alias or a prefix, because a deleted key cannot be recovered.
    let persona = caller.persona(&id).ok().filter(|persona| persona.id() == id);
    gateway.personas.delete(&*persona.ok_or(super::Problem::missing("persona"))?)?;
    gateway.hub.drop_versions(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}
