//! The HTTP listener.

use std::sync::{Arc, LazyLock};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use crate::channels::relay::RelayStatus;
use crate::gateway::Gateway;
use crate::{api, console};

pub async fn serve(gateway: Arc<Gateway>, listener: TcpListener, stop: CancellationToken) {
    let always = Router::new().route("/health", get(health)).with_state(gateway.clone());
    // The other routes take milliseconds and megabytes to build, and many gateways are never asked for them.
    let others = Arc::new(LazyLock::new(move || api::routes(&gateway).merge(console::routes(&gateway)).with_state(())));
    let routes = always.fallback(move |request: Request| Router::clone(&others).call(request));
    if let Some(Err(error)) = stop.run_until_cancelled(axum::serve(listener, routes).into_future()).await {
        tracing::error!(%error, "the HTTP listener failed");
    }
}

/// This endpoint needs no authentication, so it reveals only whether mail can be received.
async fn health(State(gateway): State<Arc<Gateway>>) -> (StatusCode, Json<Value>) {
    if !gateway.hub.is_writable().await {
        return (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "store_unavailable"})));
    }
    // A disconnected relay still gives 200, because restarting the gateway would not bring it back.
    match RelayStatus::read(&gateway).await.ok().flatten().map(|relay| relay.connected) {
        Some(true) => (StatusCode::OK, Json(json!({"status": "ok", "relay": "connected"}))),
        Some(false) => (StatusCode::OK, Json(json!({"status": "degraded", "relay": "disconnected"}))),
        None => (StatusCode::OK, Json(json!({"status": "ok"}))),
    }
}
