//! What an operator can see and do. The command line, the API, the console and the MCP server all call these.

pub mod backup;
pub mod channels;
pub(crate) mod compose;
pub(crate) mod desk;
pub mod drafts;
pub mod editing;
pub(crate) mod errands;
pub(crate) mod gaps;
pub mod import;
pub(crate) mod inboxes;
pub(crate) mod knowledge;
pub(crate) mod members;
pub mod memories;
pub mod metrics;
pub mod models;
pub(crate) mod outages;
pub mod people;
pub mod personas;
pub(crate) mod queue;
pub mod reasons;
pub mod replay;
pub mod replies;
pub(crate) mod rules;
pub mod settings;
pub(crate) mod spam;
pub(crate) mod testing;
pub mod threads;
pub(crate) mod transcript;
pub(crate) mod transfer;
pub mod trial;

use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::store;

/// The error for a request that names something that does not exist.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(pub String);

pub fn not_found(what: &str) -> NotFound {
    NotFound(format!("there is no such {what}"))
}

/// Whose fault an operation's error is.
#[derive(Clone, Copy, PartialEq)]
pub enum Blame {
    Missing,
    /// The request is at fault, so retrying it unchanged will fail again.
    Request,
    /// The gateway's files or databases failed.
    Gateway,
}

impl Blame {
    pub fn of(error: &anyhow::Error) -> Self {
        let is_ours = |cause: &(dyn std::error::Error + 'static)| {
            cause.is::<store::Error>()
                || cause.is::<rusqlite::Error>()
                || cause.is::<std::io::Error>()
                || cause.is::<tokio::task::JoinError>()
        };
        match () {
            () if error.chain().any(is_ours) => Self::Gateway,
            () if error.is::<NotFound>() => Self::Missing,
            () => Self::Request,
        }
    }

    /// Returns the HTTP status for `error`: 403 if the member lacks the right, and otherwise that of [`Self::status`].
    pub(crate) fn status_of(error: &anyhow::Error) -> StatusCode {
        if error.is::<crate::team::Forbidden>() { StatusCode::FORBIDDEN } else { Self::of(error).status() }
    }

    pub fn status(self) -> StatusCode {
        match self {
            Self::Missing => StatusCode::NOT_FOUND,
            Self::Request => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Gateway => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` for the next page, if there is one.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// Truncates `items` to one page. The caller passes more than `limit` items to show that another page follows.
    pub fn of(mut items: Vec<T>, limit: u32, cursor: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > limit as usize;
        items.truncate(limit as usize);
        Self { next: items.last().filter(|_| has_more).map(cursor), items }
    }

    /// Returns one page of a list that is fully in memory. Items are ordered by their cursors, compared as strings.
    pub fn within(mut items: Vec<T>, after: Option<&str>, limit: u32, cursor: impl Fn(&T) -> String) -> Self {
        items.retain(|item| after.is_none_or(|after| *cursor(item) > *after));
        items.sort_by_cached_key(&cursor);
        Self::of(items, limit, cursor)
    }
}

fn number(cursor: Option<&str>) -> anyhow::Result<Option<i64>> {
    cursor.map(str::parse).transpose().map_err(|_| anyhow::anyhow!("that is no cursor of this list"))
}
