//! Who gets in: a one-time link, then a cookie. Whoever does is the operator.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{FromRequestParts, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::{Host, Url};

use super::answers::{Done, Failure, Result};
use crate::gateway::Gateway;
use crate::instance::Instance;

const LINK_LIFETIME: Duration = Duration::from_mins(15);
const SESSION_LIFETIME: Duration = Duration::from_hours(14 * 24);
const CSRF_HEADER: &str = "X-CSRF-Token";

/// A request with a session. A handler gets the gateway only through one.
#[derive(Clone)]
pub struct Visit {
    pub gateway: Arc<Gateway>,
    session: String,
}

impl Visit {
    /// Only a page that was served to this session can know it.
    pub fn csrf_token(&self) -> String {
        data_encoding::HEXLOWER.encode(&Sha256::digest(format!("csrf {}", self.session)))
    }
}

impl<S: Sync> FromRequestParts<S> for Visit {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.remove().ok_or_else(logged_out)
    }
}

pub async fn login_link(gateway: &Gateway, instance: &Instance) -> anyhow::Result<String> {
    let local = format!("http://{}", instance.local_http()).parse()?;
    let key = gateway.hub.create_login(LINK_LIFETIME).await?;
    Ok(gateway.config.http.url.as_ref().unwrap_or(&local).join(&format!("/login?key={key}"))?.into())
}

#[derive(Deserialize)]
struct Link {
    #[serde(default)]
    key: String,
}

pub fn login(gateway: &Arc<Gateway>) -> Router {
    // Link scanners and chat previews send HEAD, which must not use the link up.
    Router::new().route("/login", get(redeem).head(async || StatusCode::NO_CONTENT)).with_state(gateway.clone())
}

async fn redeem(State(gateway): State<Arc<Gateway>>, headers: HeaderMap, Query(link): Query<Link>) -> Result<Response> {
    if let Some(session) = gateway.hub.redeem_login(link.key.trim(), SESSION_LIFETIME).await? {
        return Ok((set_cookie(&gateway, &headers, &session, SESSION_LIFETIME), Redirect::to("/")).into_response());
    }
    match session(&gateway, &headers).await? {
        Some(_) => Ok(Redirect::to("/").into_response()),
        None => Err(Failure::new(
            StatusCode::UNAUTHORIZED,
            "This link has been used, or is more than 15 minutes old. Run `protege console` for a new one.",
        )),
    }
}

pub fn logout() -> Router {
    let end = async |Visit { gateway, session }: Visit, headers: HeaderMap| -> Result<_> {
        gateway.hub.end_sessions(Some(&session)).await?;
        Ok((set_cookie(&gateway, &headers, "", Duration::ZERO), Done::default().at("/")))
    };
    Router::new().route("/logout", post(end))
}

/// Refuses a name that someone else's DNS has pointed at this machine, and a change that another site asks for.
pub async fn guard(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Result<Response> {
    let (public, headers) = (gateway.config.http.url.as_ref(), request.headers());
    let is_ours = |asked: &Url| match asked.host() {
        Some(Host::Domain(name)) => name == "localhost" || public.and_then(Url::host_str) == Some(name),
        address => address.is_some(),
    };
    let Some(asked) = asked_for(headers).filter(is_ours) else {
        let why = "The console does not go by this host name. If it should, set `http.url` in protege.toml.";
        return Err(Failure::new(StatusCode::FORBIDDEN, why));
    };
    let is_own_origin = |origin: &header::HeaderValue| {
        [Some(&asked), public].into_iter().flatten().any(|url| *origin == url.origin().ascii_serialization())
    };
    if !request.method().is_safe() && !headers.get(header::ORIGIN).is_none_or(is_own_origin) {
        let why = "This came from another site. Behind a proxy, set `http.url` in protege.toml.";
        return Err(Failure::new(StatusCode::FORBIDDEN, why));
    }
    Ok(next.run(request).await)
}

pub async fn admit(State(gateway): State<Arc<Gateway>>, mut request: Request, next: Next) -> Result<Response> {
    let visit = Visit { session: session(&gateway, request.headers()).await?.ok_or_else(logged_out)?, gateway };
    // Digests are compared, so the time that it takes tells nothing.
    let is_token = |given: &header::HeaderValue| Sha256::digest(given) == Sha256::digest(visit.csrf_token());
    if !request.method().is_safe() && !request.headers().get(CSRF_HEADER).is_some_and(is_token) {
        return Err(Failure::new(StatusCode::FORBIDDEN, "This page is from an earlier login. Reload it."));
    }
    request.extensions_mut().insert(visit);
    Ok(next.run(request).await)
}

fn logged_out() -> Failure {
    Failure::new(StatusCode::UNAUTHORIZED, "Run `protege console` in the workspace, and open the link that it prints.")
}

async fn session(gateway: &Gateway, headers: &HeaderMap) -> Result<Option<String>> {
    let (name, lines) = (cookie_name(headers), headers.get_all(header::COOKIE).into_iter());
    let mut cookies = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let secret = cookies.find_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(&name)?.strip_prefix('='));
    let Some(secret) = secret.map(String::from) else { return Ok(None) };
    Ok(gateway.hub.has_session(&secret).await?.then_some(secret))
}

fn asked_for(headers: &HeaderMap) -> Option<Url> {
    format!("http://{}", headers.get(header::HOST)?.to_str().ok()?).parse().ok()
}

/// Cookies know no ports, so two gateways on one host would log each other out.
fn cookie_name(headers: &HeaderMap) -> String {
    format!("protege_{}", asked_for(headers).and_then(|url| url.port()).unwrap_or(0))
}

fn set_cookie(gateway: &Gateway, headers: &HeaderMap, value: &str, lifetime: Duration) -> [(&'static str, String); 1] {
    let is_tls = gateway.config.http.url.as_ref().is_some_and(|url| url.scheme() == "https");
    let (name, age, secure) = (cookie_name(headers), lifetime.as_secs(), if is_tls { "; Secure" } else { "" });
    [("Set-Cookie", format!("{name}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}"))]
}
