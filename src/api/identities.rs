//! The routes for identities. All personas share identities, so these routes need a token for all personas.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Caller, Paging, Result};
use crate::identity::{self, Erasure};
use crate::operations::{Page, people};
use crate::store::identities::{CERTAIN, Identity, IdentityType, Merged};
use crate::store::{Right, Role};

pub fn routes() -> OpenApiRouter {
    let router = OpenApiRouter::new().routes(routes!(list_identities, add_identity)).routes(routes!(
        get_identity,
        change_identity,
        forget_identity
    ));
    router.routes(routes!(merge_identities)).routes(routes!(export_identity)).routes(routes!(preview_erasure))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Part of a name or an address.
    q: Option<String>,
    #[param(inline)]
    role: Option<Role>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewIdentity {
    name: String,
    role: Option<Role>,
    #[serde(rename = "type")]
    kind: Option<IdentityType>,
    /// Such as `email:ann@example.org`, `telegram:4242` or `api:shop/17`.
    #[serde(default)]
    channels: Vec<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct IdentityChange {
    name: Option<String>,
    role: Option<Role>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Merge {
    /// The identity that is absorbed.
    secondary: i64,
    #[serde(default)]
    dry_run: bool,
}

/// List identities, newest first
#[utoipa::path(get, path = "/v1/identities", tag = "identities", params(Filter, Paging),
    responses((status = 200, body = Page<Identity>, description = "A page")))]
async fn list_identities(
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Identity>>> {
    Ok(Json(
        people::list(caller.everywhere(Right::Read)?, filter.q, filter.role, paging.cursor.as_deref(), paging.limit())
            .await?,
    ))
}

/// Make someone known
#[utoipa::path(post, path = "/v1/identities", tag = "identities", responses((status = 201, body = Identity, description = "Made")))]
async fn add_identity(caller: Caller, Json(new): Json<NewIdentity>) -> Result<(StatusCode, Json<Identity>)> {
    let (gateway, role) = (caller.everywhere(Right::Manage)?, new.role.unwrap_or(Role::Unknown));
    let contacts =
        new.channels.iter().map(|contact| identity::parse_contact(contact)).collect::<anyhow::Result<_>>()?;
    let added =
        people::add(gateway, new.kind.unwrap_or(IdentityType::Human), people::name(&new.name)?, contacts, move |it| {
            it.role = role
        });
    Ok((StatusCode::CREATED, Json(added.await?)))
}

/// Get an identity
#[utoipa::path(get, path = "/v1/identities/{id}", tag = "identities", responses((status = 200, body = Identity, description = "It")))]
async fn get_identity(caller: Caller, Path(id): Path<i64>) -> Result<Json<Identity>> {
    Ok(Json(people::get(caller.everywhere(Right::Read)?, id).await?))
}

/// Change a name or a role
#[utoipa::path(patch, path = "/v1/identities/{id}", tag = "identities", responses((status = 200, body = Identity, description = "Changed")))]
async fn change_identity(
    caller: Caller,
    Path(id): Path<i64>,
    Json(change): Json<IdentityChange>,
) -> Result<Json<Identity>> {
    let gateway = caller.everywhere(Right::Manage)?;
    let (mut identity, name) = (people::get(gateway, id).await?, change.name.as_deref().map(people::name).transpose()?);
    if name.is_some() && identity.agent_id.is_some() {
        return Err(anyhow::anyhow!("a persona's name is changed at /v1/personas").into());
    }
    if let Some(role) = change.role {
        identity = people::set_role(gateway, &identity, role).await?;
    }
    if let Some(name) = name {
        identity = gateway.hub.edit_identity(id, move |it| (it.name, it.confidence) = (name, CERTAIN)).await?;
    }
    Ok(Json(identity))
}

/// Erase someone from every file, for good
#[utoipa::path(delete, path = "/v1/identities/{id}", tag = "identities", responses((status = 200, body = Erasure, description = "Erased")))]
async fn forget_identity(caller: Caller, Path(id): Path<i64>) -> Result<Json<Erasure>> {
    Ok(Json(people::erase(caller.everywhere(Right::Manage)?, id).await?))
}

/// See what erasing someone would take and leave
#[utoipa::path(get, path = "/v1/identities/{id}/erasure", tag = "identities", responses((status = 200, body = Erasure, description = "Nothing has changed")))]
async fn preview_erasure(caller: Caller, Path(id): Path<i64>) -> Result<Json<Erasure>> {
    let gateway = caller.everywhere(Right::Read)?;
    Ok(Json(identity::preview_erasure(gateway, &people::get(gateway, id).await?).await?))
}

/// Move all that is another identity's to this one
#[utoipa::path(post, path = "/v1/identities/{id}/merge", tag = "identities", responses((status = 200, body = Merged, description = "Merged")))]
async fn merge_identities(caller: Caller, Path(id): Path<i64>, Json(merge): Json<Merge>) -> Result<Json<Merged>> {
    let gateway = caller.everywhere(Right::Manage)?;
    let (primary, secondary) = (people::get(gateway, id).await?, people::get(gateway, merge.secondary).await?);
    Ok(Json(identity::merge(gateway, &primary, &secondary, merge.dry_run).await?))
}

/// Get all that is held on someone
#[utoipa::path(get, path = "/v1/identities/{id}/export", tag = "identities", responses((status = 200, body = Object, description = "All of it")))]
async fn export_identity(caller: Caller, Path(id): Path<i64>) -> Result<Json<Value>> {
    let gateway = caller.everywhere(Right::Read)?;
    Ok(Json(identity::export(gateway, people::get(gateway, id).await?).await?))
}
