//! The API under `/v0`, which AgentMail's clients speak. `docs/inboxes.md` says what is served.

mod error;
mod mail;
mod settings;
mod socket;
mod table;

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::{Method, Uri};
use axum::response::Response;
use axum::routing::{any, get};
use axum::{Json, Router};
use tower_service::Service;

use self::error::Error;
use self::table::Table;
use super::{access, downloads, largest_body, reserve_memory};
use crate::gateway::Gateway;
use crate::mcp;
use crate::operations::NotFound;
use crate::operations::inboxes::access::Agent;
use crate::operations::inboxes::downloads::Download;

pub fn routes(gateway: &Arc<Gateway>) -> Router {
    let mut table = Table::new();
    settings::add_routes(&mut table);
    mail::add_routes(&mut table);
    let document = Arc::new(table.document());
    let served = table
        .router
        .route("/v0", get(socket::open))
        .route("/v0/openapi.json", get(async move || Json(document.clone())))
        .route("/v0/downloads/{token}", get(download))
        .route("/mcp", any(serve_mcp))
        .route("/mcp/{inbox}", any(serve_mcp))
        .route("/v0/webhooks/polling", any(unserved))
        .route("/v0/inboxes/{inbox_id}/webhooks/polling", any(unserved))
        .method_not_allowed_fallback(unserved)
        .with_state(gateway.clone());
    // No route matches a Message-ID that contains a slash, so route such a request again with the slashes encoded.
    let again = served.clone().fallback(unserved);
    let retry = async move |mut request: Request| {
        *request.uri_mut() = with_ids_encoded(request.uri()).unwrap_or_else(|| request.uri().clone());
        request.extensions_mut().clear();
        again.clone().call(request).await
    };
    served.route("/v0/{*rest}", any(retry))
}

/// Percent-encodes the slashes of a Message-ID in the path. The Python client leaves them unencoded, and some ids, such
/// as GitHub's, contain several.
fn with_ids_encoded(uri: &Uri) -> Option<Uri> {
    let (before, rest) = uri.path().split_once("/%3C")?;
    let (id, after) = rest.rsplit_once("%3E")?;
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    format!("{before}/%3C{}%3E{after}{query}", id.replace('/', "%2F")).parse().ok()
}

/// Answers 404 for an unsupported route. The clients would treat 501 as a temporary failure and retry.
async fn unserved(method: Method, uri: Uri) -> Error {
    NotFound(format!("{method} {} is not served by Protege; docs/inboxes.md lists what is", uri.path())).into()
}

async fn download(State(gateway): State<Arc<Gateway>>, Path(token): Path<String>) -> Result<Response, Error> {
    Ok(downloads::as_download(Download::by_token(&gateway, &token).await?.content(&gateway).await?))
}

async fn serve_mcp(
    State(gateway): State<Arc<Gateway>>,
    inbox: Option<Path<String>>,
    request: Request,
) -> Result<Response, Error> {
    let agent = Agent::with_secret(&gateway, access::bearer(request.headers())).await?;
    let persona = match (inbox, &agent.inboxes()[..]) {
        (Some(Path(inbox)), _) => agent.inbox(&inbox)?,
        (None, [only]) => only.clone(),
        (None, _) => {
            return Err(anyhow::anyhow!("this key is not for one inbox; name one, as in /mcp/NAME@DOMAIN").into());
        }
    };
    let _room = reserve_memory(&gateway, request.body()).await;
    Ok(mcp::Mail::new(agent, &persona).answer(request, largest_body(&gateway)).await)
}
