//! SQL that runs on both SQLite and PostgreSQL. Parameters are `$1`, `$2` and so on; values are text, integers or null.

use anyhow::{Context, Result};
use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::rules::Allowance;
use crate::config::Limits;

pub type Row = Map<String, Value>;

pub trait Sql {
    /// Runs a query and returns its rows. `params` is a JSON array.
    async fn query(&self, sql: &str, params: Value) -> Result<Vec<Row>>;

    /// Runs a statement and returns whether it changed a row.
    async fn change(&self, sql: &str, params: Value) -> Result<bool>;

    /// Counts one use against each daily limit. If a limit is used up, returns the first such name and counts nothing.
    async fn charge(&self, limits: &Limits, allowances: &[Allowance<'_>]) -> Result<Option<&'static str>>;

    /// Returns each row as a struct whose fields are named after the columns.
    async fn all<T: DeserializeOwned>(&self, sql: &str, params: Value) -> Result<Vec<T>> {
        self.query(sql, params).await?.into_iter().map(|row| Ok(serde_json::from_value(row.into())?)).collect()
    }

    async fn one<T: DeserializeOwned>(&self, sql: &str, params: Value) -> Result<Option<T>> {
        Ok(self.all(sql, params).await?.pop())
    }

    /// Returns the values from a query that has one column.
    async fn column<T: DeserializeOwned>(&self, sql: &str, params: Value) -> Result<Vec<T>> {
        let values = self.query(sql, params).await?.into_iter().flat_map(Row::into_values);
        values.map(|value| Ok(serde_json::from_value(value)?)).collect()
    }

    async fn exists(&self, sql: &str, params: Value) -> Result<bool> {
        Ok(!self.query(sql, params).await?.is_empty())
    }
}

/// An error for a request that cannot be met, with a message for the requester. Nothing has been changed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Refusal {
    pub message: String,
    /// Whether the request named something that does not exist.
    pub is_missing: bool,
}

impl Refusal {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_missing: false }
    }

    pub(crate) fn missing(kind: &str, name: &str) -> Self {
        Self { message: format!("there is no {kind} {name:?}"), is_missing: true }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// Moves a [`Refusal`] into the inner result, so that it is not treated as a failure of the store.
pub async fn apart<T>(work: impl Future<Output = Result<T>>) -> Result<Result<T, Refusal>> {
    work.await.map(Ok).or_else(|error| error.downcast().map(Err))
}

/// Polls `work` once and returns its result. SQLite runs on the calling thread, so such a future is always ready.
pub fn poll_once<T>(work: impl Future<Output = Result<T>>) -> rusqlite::Result<T> {
    let done = work.now_or_never().context("a statement has not finished").flatten();
    done.map_err(|error| error.downcast().unwrap_or_else(|other| rusqlite::Error::ToSqlConversionFailure(other.into())))
}
