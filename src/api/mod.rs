//! The HTTP API under `/v1` and `/v0`, MCP over HTTP, and `/metrics`.

mod access;
mod downloads;
mod drafts;
mod identities;
mod knowledge;
mod memories;
mod messages;
mod personas;
mod problem;
pub(crate) mod relay;
mod sending;
mod threads;
mod v0;

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde::Deserialize;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};
use utoipa::{IntoParams, OpenApi};
use utoipa_axum::router::OpenApiRouter;

use self::access::Caller;
use self::problem::{Problem, Result};
use crate::byte_budget::Room;
use crate::gateway::Gateway;
use crate::operations::metrics;
use crate::store::Right;

const USUAL_PAGE: u32 = 50;
const LARGEST_PAGE: u32 = 200;
/// The memory reserved for a request, as a multiple of its body's size. The body is held raw, as JSON, decoded, and as
/// the stored mail.
const COPIES_OF_A_BODY: usize = 5;

#[derive(OpenApi)]
#[openapi(info(title = "Protege", description = "Talk to personas, and manage them."), components(schemas(Problem)))]
struct Document;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// By default 50, and never more than 200.
    limit: Option<u32>,
    /// `next` of the page before.
    cursor: Option<String>,
}

impl Paging {
    fn limit(&self) -> u32 {
        self.limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE)
    }
}

fn operations() -> (Router, openapi::OpenApi) {
    let parts = [
        messages::routes(),
        personas::routes(),
        threads::routes(),
        drafts::routes(),
        identities::routes(),
        memories::routes(),
        knowledge::routes(),
        sending::routes(),
        downloads::routes(),
    ];
    parts.into_iter().fold(OpenApiRouter::with_openapi(Document::openapi()), OpenApiRouter::merge).split_for_parts()
}

pub fn document() -> openapi::OpenApi {
    let mut document = operations().1;
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    let problem = ResponseBuilder::new().description("Refused, or failed");
    let problem = problem.content("application/json", Content::new(Some(Ref::from_schema_name("Problem")))).build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.patch, &mut path.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    document
}

pub fn routes(gateway: &Arc<Gateway>) -> Router {
    operations()
        .0
        .route("/v1/openapi.json", get(async || Json(document())))
        .route("/v1/{*unknown}", axum::routing::any(async || Problem::missing("route")))
        .route("/metrics", get(prometheus))
        .layer(DefaultBodyLimit::max(largest_body(gateway)))
        .route_layer(middleware::from_fn_with_state(gateway.clone(), await_room))
        .route_layer(middleware::from_fn_with_state(gateway.clone(), access::authenticate))
        .route_layer(middleware::map_response(problem::in_json))
        .merge(v0::routes(gateway))
}

/// Returns the largest request body: 1.5 times the largest mail, because attachments arrive in base64.
fn largest_body(gateway: &Gateway) -> usize {
    gateway.config.smtp.max_message_size.saturating_mul(3) / 2
}

async fn await_room(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let _room = reserve_memory(&gateway, request.body()).await;
    next.run(request).await
}

/// Reserves memory for a request body, waiting until enough is free. Call this before reading the body.
fn reserve_memory<'a>(gateway: &'a Gateway, body: &Body) -> impl Future<Output = Room> + use<'a> {
    let announced = body.size_hint().upper().and_then(|bytes| usize::try_from(bytes).ok());
    let bytes = announced.unwrap_or(usize::MAX).min(largest_body(gateway)).saturating_mul(COPIES_OF_A_BODY);
    gateway.additions().limits.request_memory.take(bytes)
}

async fn prometheus(caller: Caller) -> Result<([(&'static str, &'static str); 1], String)> {
    Ok(([("Content-Type", "text/plain; version=0.0.4")], metrics::render(caller.everywhere(Right::Metrics)?).await?))
}
