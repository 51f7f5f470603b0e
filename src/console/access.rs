//! Console login: a one-time link is exchanged for a session cookie. `gate` decides what a member may then do.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, MatchedPath, Path, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, RequestExt, Router};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::{Host, Url};

use super::answers::{Done, Failure, Result};
use super::{frame, gate};
use crate::gateway::Gateway;
use crate::instance::Instance;
use crate::operations::members::{self, LINK_LIFETIME};
use crate::store::Teammate;
use crate::team::{self, sign_in};

pub const SESSION_LIFETIME: Duration = Duration::from_hours(14 * 24);
const CSRF_HEADER: &str = "X-CSRF-Token";

/// An authenticated request. Page handlers get the gateway only through this extractor, so none can skip the login.
#[derive(Clone)]
pub struct Visit {
    pub gateway: Arc<Gateway>,
    pub member: Teammate,
    session: String,
}

impl Visit {
    /// Returns whether the session still exists. An event stream checks this repeatedly, so that it ends at logout.
    pub async fn is_still_valid(&self) -> bool {
        self.gateway.hub.has_session(&self.session).await.unwrap_or(false)
    }

    /// Derives the CSRF token from the session secret, so that only pages served to this session know it.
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
struct LoginQuery {
    #[serde(default)]
    key: String,
}

pub fn login(gateway: &Arc<Gateway>) -> Router {
    // Link scanners and chat previews send HEAD, which must not use the link up.
    Router::new()
        .route("/login", get(redeem).head(async || StatusCode::NO_CONTENT).post(ask_for_link))
        .route("/login/openid", get(leave_for_provider))
        .route(sign_in::RETURN_PATH, get(return_from_provider))
        .with_state(gateway.clone())
}

fn attempt<'a>(gateway: &'a Gateway, secret: &'a str) -> Result<sign_in::Attempt<'a>> {
    let settings = gateway.additions().desk.sign_in.as_ref().ok_or(crate::operations::not_found("page"))?;
    Ok(sign_in::Attempt { gateway, settings, secret })
}

fn refused(error: anyhow::Error) -> Failure {
    Failure::new(StatusCode::UNAUTHORIZED, &format!("You were not logged in: {error:#}."))
}

async fn leave_for_provider(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Result<Response> {
    let secret = data_encoding::HEXLOWER.encode(&rand::random::<[u8; 32]>());
    let url = attempt(&gateway, &secret)?.begin().await.map_err(refused)?;
    Ok((cookie_line(&gateway, &attempt_cookie(&headers), &secret, LINK_LIFETIME), Redirect::to(url.as_str()))
        .into_response())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Returned {
    code: String,
    state: String,
}

async fn return_from_provider(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
    Query(returned): Query<Returned>,
) -> Result<Response> {
    let secret = cookie(&headers, &attempt_cookie(&headers)).unwrap_or_default();
    let address = attempt(&gateway, &secret)?.finish(&returned.code, &returned.state).await.map_err(refused)?;
    let member =
        team::at(&gateway, &address).await?.ok_or_else(|| refused(anyhow::anyhow!("{address} is no member")))?;
    Ok(Redirect::to(&members::login_link(&gateway, &member).await?).into_response())
}

#[derive(Deserialize)]
struct Asked {
    email: String,
}

/// Mails the link from a background task, so that neither the response nor its timing reveals who is a member.
async fn ask_for_link(State(gateway): State<Arc<Gateway>>, Form(Asked { email }): Form<Asked>) -> maud::Markup {
    tokio::spawn(async move {
        if let Err(error) = members::mail_login_link(&gateway, &email).await {
            tracing::warn!(error = format!("{error:#}"), "cannot mail a link to the console");
        }
    });
    frame::lone_page(
        "Look in your mail",
        maud::html! { p { "If that address is a member's, a link is on its way to it." } },
    )
}

async fn redeem(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
    Query(link): Query<LoginQuery>,
) -> Result<Response> {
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
    let end = async |Visit { gateway, session, .. }: Visit, headers: HeaderMap| -> Result<_> {
        gateway.hub.end_sessions(Some(&session)).await?;
        Ok((set_cookie(&gateway, &headers, "", Duration::ZERO), Done::default().at("/")))
    };
    Router::new().route("/logout", post(end))
}

/// Refuses unknown host names, against DNS rebinding, and state-changing requests from other origins, against CSRF.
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
    let (session, member) = session(&gateway, request.headers()).await?.ok_or_else(logged_out)?;
    let visit = Visit { gateway, member, session };
    // Compare digests, so that the timing of the comparison does not leak the token.
    let is_token = |given: &header::HeaderValue| Sha256::digest(given) == Sha256::digest(visit.csrf_token());
    if !request.method().is_safe() && !request.headers().get(CSRF_HEADER).is_some_and(is_token) {
        return Err(Failure::new(StatusCode::FORBIDDEN, "This page is from an earlier login. Reload it."));
    }
    let route = request.extensions().get::<MatchedPath>().map(|route| route.as_str().to_owned()).unwrap_or_default();
    let Path(parameters) = request.extract_parts().await.unwrap_or(Path(HashMap::new()));
    let deed = gate::check(&visit.gateway, &visit.member, (&request.method().clone(), &route), &parameters).await?;
    request.extensions_mut().insert(visit.clone());
    let response = next.run(request).await;
    if let Some(gate::AuditRecord { action, thread }) = deed.filter(|_| response.status().is_success()) {
        let recorded = visit.gateway.hub.record_action(&visit.member.address, &action, thread.as_deref()).await;
        recorded.unwrap_or_else(|error| tracing::warn!(%error, action, "cannot write to the audit log"));
    }
    Ok(response)
}

fn logged_out() -> Failure {
    Failure::new(
        StatusCode::UNAUTHORIZED,
        "Have a link mailed to you, or run `protege console` in the workspace and open the link that it prints.",
    )
}

async fn session(gateway: &Gateway, headers: &HeaderMap) -> Result<Option<(String, Teammate)>> {
    let Some(secret) = cookie(headers, &cookie_name(headers)) else { return Ok(None) };
    let member = match gateway.hub.session_holder(&secret).await? {
        Some(Some(address)) => team::at(gateway, &address).await?,
        Some(None) => Some(team::owner(gateway)),
        None => None,
    };
    Ok(member.map(|member| (secret, member)))
}

pub fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let mut cookies =
        headers.get_all(header::COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    cookies
        .find_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(name)?.strip_prefix('='))
        .map(String::from)
}

fn attempt_cookie(headers: &HeaderMap) -> String {
    cookie_name(headers) + "_attempt"
}

fn asked_for(headers: &HeaderMap) -> Option<Url> {
    format!("http://{}", headers.get(header::HOST)?.to_str().ok()?).parse().ok()
}

/// Returns a cookie name that includes the port. Cookies are shared across ports, so two gateways on one host would
/// otherwise log each other out.
pub fn cookie_name(headers: &HeaderMap) -> String {
    format!("protege_{}", asked_for(headers).and_then(|url| url.port()).unwrap_or(0))
}

fn set_cookie(gateway: &Gateway, headers: &HeaderMap, value: &str, lifetime: Duration) -> [(&'static str, String); 1] {
    cookie_line(gateway, &cookie_name(headers), value, lifetime)
}

fn cookie_line(gateway: &Gateway, name: &str, value: &str, lifetime: Duration) -> [(&'static str, String); 1] {
    let is_tls = gateway.config.http.url.as_ref().is_some_and(|url| url.scheme() == "https");
    let (age, secure) = (lifetime.as_secs(), if is_tls { "; Secure" } else { "" });
    [("Set-Cookie", format!("{name}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}"))]
}
