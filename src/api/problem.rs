//! The API's error response, which is always `{"error": "…"}`.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::operations::inboxes::access::Refusal;
use crate::operations::{Blame, not_found};

pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    error: String,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self { status, error: error.into() }
    }

    pub fn missing(what: &str) -> Self {
        not_found(what).into()
    }
}

impl<E: Into<anyhow::Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        let error = error.into();
        let blame = Blame::of(&error);
        if blame == Blame::Gateway {
            tracing::error!(error = format!("{error:#}"), "a request failed");
            return Self::new(blame.status(), "the gateway cannot do this now; its log says why");
        }
        Self::new(error.downcast_ref().map_or(blame.status(), Refusal::status), format!("{error:#}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

/// Converts axum's own plain-text rejections to the API's JSON error format.
pub async fn in_json(response: Response) -> Response {
    let is_text =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if !(response.status().is_client_error() && is_text) {
        return response;
    }
    let (status, text) =
        (response.status(), axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default());
    Problem::new(status, String::from_utf8_lossy(&text)).into_response()
}
