//! The HTTP listener: `/ws`, `/health`, `/metrics`, the MTA-STS policy, and the operator's routes.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::{Method, StatusCode};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use postal::frame::{MAX_FRAME, link};
use postal::settings::secret;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::admin::Refusal;
use crate::seats::{Seat, Seats};
use crate::shared::Relay;
use crate::{customer, names, session};

/// The timeout for the TLS handshake and the single request that a connection may make.
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_REQUEST: usize = 16 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const FORWARDED_FOR: &str = "x-forwarded-for";

type Request = hyper::Request<Incoming>;
type Response = hyper::Response<Body>;

pub struct Http {
    relay: Arc<Relay>,
    tls: Option<TlsAcceptor>,
    operators: Router,
    metrics_token: Option<String>,
    room: Arc<Semaphore>,
    seats: Arc<Seats>,
}

struct Connection {
    http: Arc<Http>,
    peer: IpAddr,
    /// The slot in the per-client connection limit. `None` for a trusted proxy, whose clients are counted individually.
    seat: Option<Seat>,
    _room: OwnedSemaphorePermit,
}

impl Http {
    pub fn new(relay: &Arc<Relay>, tls: Option<TlsAcceptor>, operators: Router) -> anyhow::Result<Arc<Self>> {
        let (http, limits) = (&relay.config.http, &relay.config.limits);
        if tls.is_none() && !http.listen.ip().is_loopback() && http.trusted_proxies.is_empty() {
            tracing::warn!("gateways' mail crosses the network unencrypted; set http.tls = true");
        }
        let token = http.metrics_token_env.as_ref().map(|variable| secret("http.metrics_token_env", variable));
        Ok(Arc::new(Self {
            relay: relay.clone(),
            tls,
            operators,
            metrics_token: token.transpose()?,
            room: Semaphore::new(limits.sockets as usize).into(),
            seats: Seats::new(if limits.enabled { limits.sockets_per_address } else { usize::MAX }),
        }))
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Some(accepted) = self.relay.stop.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, peer)) => {
                    if let Some(connection) = self.admit(peer.ip().to_canonical()) {
                        tokio::spawn(tokio::time::timeout(PATIENCE, connection.run(stream)));
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    fn admit(self: &Arc<Self>, peer: IpAddr) -> Option<Arc<Connection>> {
        let is_proxy = self.relay.config.http.trusted_proxies.contains(&peer);
        let seat = if is_proxy { None } else { Some(self.seats.take(peer)?) };
        Some(Arc::new(Connection {
            http: self.clone(),
            peer,
            seat,
            _room: self.room.clone().try_acquire_owned().ok()?,
        }))
    }
}

impl Connection {
    async fn run(self: Arc<Self>, stream: TcpStream) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        match self.http.tls.clone() {
            Some(tls) => self.converse(tls.accept(stream).await.ok()?).await,
            None => self.converse(stream).await,
        }
    }

    async fn converse(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Option<()> {
        let service = service_fn(move |request| self.clone().answer(request));
        let connection =
            http1::Builder::new().max_buf_size(MAX_REQUEST).serve_connection(TokioIo::new(stream), service);
        connection.with_upgrades().await.ok()
    }

    async fn answer(self: Arc<Self>, request: Request) -> Result<Response, Infallible> {
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        let mut response = match request.uri().path() {
            "/ws" if request.method() == Method::POST => self.about_account(request).await,
            "/ws" => self.upgrade(request),
            "/.well-known/mta-sts.txt" if reads && let Some(policy) = self.http.relay.config.sts_policy() => {
                text(StatusCode::OK, &policy)
            }
            path if ["/console", "/assets/", "/v1/"].iter().any(|start| path.starts_with(start)) => {
                TowerToHyperService::new(self.http.operators.clone()).call(request).await?
            }
            "/health" if reads => self.health().await,
            "/metrics" if reads && self.may_read_metrics(&request) => self.metrics().await,
            "/metrics" if reads => {
                text(StatusCode::UNAUTHORIZED, "Metrics need the token of http.metrics_token_env.\n")
            }
            _ => text(StatusCode::NOT_FOUND, "This is a Protege relay. Gateways connect to /ws.\n"),
        };
        response.headers_mut().entry(hyper::header::CONNECTION).or_insert(HeaderValue::from_static("close"));
        Ok(response)
    }

    fn upgrade(self: Arc<Self>, request: Request) -> Response {
        let Ok(response) = create_response_with_body(&request, Body::empty) else {
            return text(StatusCode::BAD_REQUEST, "This is a WebSocket.\n");
        };
        let client = self.client(&request);
        let proxied = self.seat.is_none().then(|| self.http.seats.take(client));
        if matches!(proxied, Some(None)) {
            return text(StatusCode::TOO_MANY_REQUESTS, "Too many connections from your address.\n");
        }
        let (relay, upgraded) = (self.http.relay.clone(), hyper::upgrade::on(request));
        relay.tasks.clone().spawn(async move {
            let _seats = (self, proxied);
            let Ok(stream) = upgraded.await else { return };
            let config = Some(link::config(MAX_FRAME));
            let halves =
                link::split(WebSocketStream::from_raw_socket(TokioIo::new(stream), Role::Server, config).await);
            session::serve(relay, names::network(client), halves).await;
        });
        response
    }

    async fn about_account(&self, request: Request) -> Response {
        let (relay, network) = (&self.http.relay, names::network(self.client(&request)));
        if relay.config.limits.enabled && !relay.logins.allow(network) {
            return text(StatusCode::TOO_MANY_REQUESTS, "too many requests have come from your address; wait a minute");
        }
        let body = axum::body::to_bytes(Body::new(request.into_body()), MAX_REQUEST).await.unwrap_or_default();
        match customer::answer(relay, &body).await {
            Ok(answer) => typed(StatusCode::OK, "application/json", &answer.to_string()),
            Err(error) if error.is::<Refusal>() => text(StatusCode::UNPROCESSABLE_ENTITY, &error.to_string()),
            Err(error) => {
                tracing::error!(error = format!("{error:#}"), "cannot answer a gateway about its account");
                text(StatusCode::SERVICE_UNAVAILABLE, "the relay cannot answer just now")
            }
        }
    }

    /// Returns the client's IP address. Behind a trusted proxy this is the last `X-Forwarded-For` entry, because the
    /// client could have forged the earlier entries.
    fn client(&self, request: &Request) -> IpAddr {
        let header = request.headers().get_all(FORWARDED_FOR).iter().next_back().filter(|_| self.seat.is_none());
        header.and_then(|header| header.to_str().ok()?.rsplit(',').next()?.trim().parse().ok()).unwrap_or(self.peer)
    }

    async fn health(&self) -> Response {
        match self.http.relay.store.is_writable().await {
            true => typed(StatusCode::OK, "application/json", r#"{"status":"ok"}"#),
            false => typed(StatusCode::SERVICE_UNAVAILABLE, "application/json", r#"{"status":"store_unavailable"}"#),
        }
    }

    fn may_read_metrics(&self, request: &Request) -> bool {
        match &self.http.metrics_token {
            // Compare digests, so that the timing reveals nothing about the token.
            Some(token) => (request.headers().get(AUTHORIZATION))
                .is_some_and(|given| Sha256::digest(given) == Sha256::digest(format!("Bearer {token}"))),
            None => self.peer.is_loopback() && !request.headers().contains_key(FORWARDED_FOR),
        }
    }

    async fn metrics(&self) -> Response {
        let Http { relay, room, .. } = &*self.http;
        let Ok(stored) = relay.store.overview().await else {
            return text(StatusCode::SERVICE_UNAVAILABLE, "The store is unavailable.\n");
        };
        let others = relay.config.limits.sockets as usize - room.available_permits() - 1;
        let page = relay.metrics.render(&stored, others, relay.sessions.keys_online());
        typed(StatusCode::OK, "text/plain; version=0.0.4", &page)
    }
}

fn text(status: StatusCode, body: &str) -> Response {
    typed(status, "text/plain", body)
}

fn typed(status: StatusCode, media_type: &'static str, body: &str) -> Response {
    let mut response = Response::new(body.to_owned().into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
