//! The relay operator's API. Its JSON is that of the `protege relay` commands (docs/relay-accounts.md).

use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use relay::admin::{Admin, Credential, NewAccount, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::access::bearer;

type Relay = State<Arc<Admin>>;
type Name = Path<String>;
type Answer = Result<Json<Value>, Error>;

struct Error(StatusCode, String);

/// Returns the HTTP status and message for a relay error. An internal error is logged, and gets a generic message.
pub fn explain(error: &anyhow::Error) -> (StatusCode, String) {
    match error.downcast_ref::<Refusal>() {
        Some(refusal) if refusal.is_missing => (StatusCode::NOT_FOUND, refusal.to_string()),
        Some(refusal) => (StatusCode::UNPROCESSABLE_ENTITY, refusal.to_string()),
        None => {
            tracing::error!(error = format!("{error:#}"), "an operator's request has failed");
            (StatusCode::SERVICE_UNAVAILABLE, "the relay cannot do this now; its log says why".into())
        }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let (status, message) = explain(&error);
        Self(status, message)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

/// The parameters of all routes that take only one or two values.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Given {
    name: String,
    account: String,
    reason: String,
    catch_all: Option<String>,
    force: bool,
    q: String,
}

fn one(value: anyhow::Result<impl Serialize>) -> Answer {
    Ok(Json(json!(value?)))
}

fn list(items: anyhow::Result<impl Serialize>) -> Answer {
    Ok(Json(json!({"items": items?})))
}

fn gone(removed: anyhow::Result<()>) -> Result<StatusCode, Error> {
    Ok(removed.map(|()| StatusCode::NO_CONTENT)?)
}

pub fn routes(admin: &Arc<Admin>) -> Router {
    let invite = async |admin: Relay, Json(new)| one(admin.invite(new).await.map(|code| json!({"code": code})));
    Router::new()
        .merge(accounts())
        .merge(domains())
        .route("/v1/invites", get(async |admin: Relay| list(admin.invites().await)).post(invite))
        .route("/v1/invites/{id}", delete(async |admin: Relay, Path(id): Name| gone(admin.revoke_invite(&id).await)))
        .route("/v1/queue", get(async |admin: Relay| list(admin.destinations().await)))
        .route("/v1/mail", get(async |admin: Relay, given: Query<Given>| list(admin.trace(&given.q).await)))
        .route(
            "/v1/{*rest}",
            axum::routing::any(async || Error(StatusCode::NOT_FOUND, "there is no such route".into())),
        )
        .route_layer(middleware::from_fn_with_state(admin.clone(), admit))
        .with_state(admin.clone())
}

fn accounts() -> Router<Arc<Admin>> {
    let add = async |admin: Relay, Json(new): Json<NewAccount>| {
        let name = new.name.clone();
        let invite = admin.add_account(new).await?;
        let mut added = one(admin.account(&name).await)?;
        added["invite"] = invite.into();
        Ok::<_, Error>((StatusCode::CREATED, added))
    };
    let show = async |admin: Relay, Path(name): Name| one(admin.account(&name).await);
    let change = async |admin: Relay, Path(name): Name, Json(change)| {
        admin.change_account(&name, change).await?;
        one(admin.account(&name).await)
    };
    let remove = async |admin: Relay, Path(name): Name, given: Query<Given>| {
        gone(admin.remove_account(&name, given.force).await)
    };
    let suspend = async |admin: Relay, Path(name): Name, given: Option<Json<Given>>| {
        admin.suspend(&name, &given.unwrap_or_default().reason).await?;
        one(admin.account(&name).await)
    };
    let resume = async |admin: Relay, Path(name): Name| {
        admin.resume(&name).await?;
        one(admin.account(&name).await)
    };
    Router::new()
        .route("/v1/accounts", get(async |admin: Relay| list(admin.accounts().await)).post(add))
        .route("/v1/accounts/{name}", get(show).patch(change).delete(remove))
        .route("/v1/accounts/{name}/suspend", post(suspend))
        .route("/v1/accounts/{name}/resume", post(resume))
}

fn domains() -> Router<Arc<Admin>> {
    let add = async |admin: Relay, given: Json<Given>| {
        admin.add_domain(&given.account, &given.name, true).await?;
        one(admin.check_domain(None, &given.name).await).map(|added| (StatusCode::CREATED, added))
    };
    let show = async |admin: Relay, Path(name): Name| one(admin.check_domain(None, &name).await);
    let change = async |admin: Relay, Path(name): Name, given: Json<Given>| {
        admin.set_catch_all(None, &name, given.catch_all.as_deref()).await?;
        one(admin.check_domain(None, &name).await)
    };
    let remove = async |admin: Relay, Path(name): Name| gone(admin.remove_domain(None, &name).await);
    let rotate = async |admin: Relay, Path(name): Name| {
        admin.rotate(None, &name).await?;
        one(admin.check_domain(None, &name).await)
    };
    Router::new()
        .route("/v1/domains", get(async |admin: Relay| list(admin.domains(None).await)).post(add))
        .route("/v1/domains/{name}", get(show).patch(change).delete(remove))
        .route("/v1/domains/{name}/rotate", post(rotate))
}

/// Checks the token. Also converts axum's own rejections, such as of a malformed body, to the JSON error format.
async fn admit(admin: Relay, request: Request, next: Next) -> Result<Response, Error> {
    let token = bearer(request.headers()).to_owned();
    if !admin.is_valid(Credential::Token, &token).await? {
        return Err(Error(StatusCode::UNAUTHORIZED, "this needs a token from `protege relay token create`".into()));
    }
    let response = next.run(request).await;
    let status = response.status();
    if status.is_success() || response.headers().get("Content-Type").is_some_and(|it| it == "application/json") {
        return Ok(response);
    }
    let text = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
    Err(Error(status, if text.is_empty() { status.to_string() } else { String::from_utf8_lossy(&text).into() }))
}
