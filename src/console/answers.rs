//! The responses to a form submission: success or failure.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::Markup;
use serde::Serialize;

use super::parts::for_people;
use crate::operations::Blame;

/// Tells the page's script what to do after a form was submitted successfully.
#[derive(Default, Serialize)]
pub struct Done {
    say: String,
    go: Option<String>,
    /// An element that replaces the page's element with the same id.
    html: Option<String>,
}

impl Done {
    pub fn say(text: impl Into<String>) -> Self {
        Self { say: text.into(), ..Self::default() }
    }

    pub fn show(element: Markup) -> Self {
        Self { html: Some(element.into()), ..Self::default() }
    }

    pub fn at(self, path: impl Into<String>) -> Self {
        Self { go: Some(path.into()), ..self }
    }
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}

pub type Result<T> = std::result::Result<T, Failure>;

pub struct Failure(StatusCode, String);

impl Failure {
    pub fn new(status: StatusCode, text: &str) -> Self {
        Self(status, text.into())
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let blame = Blame::of(&error);
        let opening = if blame == Blame::Gateway { "The gateway could not use its files: " } else { "" };
        Self(Blame::status_of(&error), for_people(&format!("{opening}{error:#}")))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
