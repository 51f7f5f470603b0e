//! Login to the relay's console: a one-time link from `protege relay console` is exchanged for a session cookie.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use relay::admin::{Admin, Credential};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{Failure, Result, Visit, Visitor};
use crate::console::access::{SESSION_LIFETIME, cookie, cookie_name};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Secrets {
    key: String,
    csrf: String,
}

fn session(headers: &HeaderMap) -> String {
    cookie(headers, &format!("{}_relay", cookie_name(headers))).unwrap_or_default()
}

fn home_with(admin: &Admin, headers: &HeaderMap, session: &str, lifetime: Duration) -> Response {
    let is_secure = admin.config.http.tls || headers.get("X-Forwarded-Proto").is_some_and(|scheme| scheme == "https");
    let (name, age, secure) = (cookie_name(headers), lifetime.as_secs(), if is_secure { "; Secure" } else { "" });
    let line = format!("{name}_relay={session}; Max-Age={age}; Path=/console; HttpOnly; SameSite=Lax{secure}");
    ([(header::SET_COOKIE, line)], Redirect::to("/console")).into_response()
}

pub fn login(admin: &Arc<Admin>) -> Router {
    let redeem = async |admin: State<Arc<Admin>>, headers: HeaderMap, link: Query<Secrets>| {
        if admin.use_up(Credential::Link, link.key.trim()).await? {
            return Ok(home_with(
                &admin,
                &headers,
                &admin.issue(Credential::Session, SESSION_LIFETIME).await?,
                SESSION_LIFETIME,
            ));
        }
        if admin.is_valid(Credential::Session, &session(&headers)).await? {
            return Ok(Redirect::to("/console").into_response());
        }
        let why = "This link has been used, or is more than 15 minutes old. Run `protege relay console` for a new one.";
        Err(Failure(StatusCode::UNAUTHORIZED, why.into()))
    };
    // Link scanners and chat previews send HEAD, which must not use the link up.
    Router::new().route("/console/login", get(redeem).head(async || StatusCode::NO_CONTENT)).with_state(admin.clone())
}

pub fn logout() -> Router {
    let end = async |visit: Visit, headers: HeaderMap| {
        visit.admin.use_up(Credential::Session, &session(&headers)).await?;
        Ok::<_, Failure>(home_with(&visit.admin, &headers, "", Duration::ZERO))
    };
    Router::new().route("/console/logout", post(end))
}

pub async fn admit(
    State(admin): State<Arc<Admin>>,
    given: Query<Secrets>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let session = session(request.headers());
    if !admin.is_valid(Credential::Session, &session).await? {
        let why = "Run `protege relay console` on the relay, and open the link that it prints.";
        return Err(Failure(StatusCode::UNAUTHORIZED, why.into()));
    }
    let csrf_token = data_encoding::HEXLOWER.encode(&Sha256::digest(format!("csrf {session}")));
    // Compare digests, so that the timing of the comparison does not leak the token.
    if !request.method().is_safe() && Sha256::digest(&given.csrf) != Sha256::digest(&csrf_token) {
        return Err(Failure(StatusCode::FORBIDDEN, "This page is from an earlier login. Reload it.".into()));
    }
    request.extensions_mut().insert(Visitor { admin, csrf_token });
    Ok(next.run(request).await)
}
