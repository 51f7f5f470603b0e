//! Errors in the format that AgentMail's clients expect: a `name` and a `message`.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::operations::Blame;
use crate::operations::inboxes::access::Refusal;
use crate::operations::inboxes::views::json_without_nulls;

#[derive(Serialize, JsonSchema)]
pub struct Error {
    #[serde(skip)]
    status: StatusCode,
    name: &'static str,
    message: String,
    /// The clients expect this of a `ValidationError`.
    errors: Option<Value>,
}

impl<E: Into<anyhow::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        let mut message = format!("{error:#}");
        let (status, name) = match (error.downcast_ref::<Refusal>(), Blame::of(&error)) {
            (Some(refusal), _) => (refusal.status(), name_of(refusal)),
            (None, Blame::Missing) => (StatusCode::NOT_FOUND, "NotFoundError"),
            (None, Blame::Request) => (StatusCode::BAD_REQUEST, "ValidationError"),
            (None, Blame::Gateway) => {
                tracing::error!(error = message, "a request failed");
                message = "the gateway cannot do this now; its log says why".into();
                (StatusCode::SERVICE_UNAVAILABLE, "ServerError")
            }
        };
        let errors = (status == StatusCode::BAD_REQUEST).then(|| json!([{"message": message}]));
        Self { status, name, message, errors }
    }
}

fn name_of(refusal: &Refusal) -> &'static str {
    match refusal {
        Refusal::Unauthorised => "UnauthorizedError",
        Refusal::Forbidden(_) => "ForbiddenError",
        Refusal::Conflict(_) => "ConflictError",
        Refusal::Taken(_) => "AlreadyExistsError",
        Refusal::Undeliverable(_) => "MessageRejectedError",
        Refusal::OverBudget(_) => "RateLimitError",
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.status, Json(json_without_nulls(self))).into_response()
    }
}
