//! Statements that both engines run alike. Parameters are `$1` and so on, and values are text, whole numbers or null.

use anyhow::{Context, Result};
use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::rules::Allowance;
use crate::config::Limits;

pub type Row = Map<String, Value>;

pub trait Sql {
    /// `params` is a JSON array.
    async fn query(&self, sql: &str, params: Value) -> Result<Vec<Row>>;

    /// Whether the statement changed a row.
    async fn change(&self, sql: &str, params: Value) -> Result<bool>;

    /// Takes one from each of today's allowances, or names the first that is used up and takes nothing.
    async fn charge(&self, limits: &Limits, allowances: &[Allowance<'_>]) -> Result<Option<&'static str>>;

    /// Each row as a struct whose fields have the columns' names.
    async fn all<T: DeserializeOwned>(&self, sql: &str, params: Value) -> Result<Vec<T>> {
        self.query(sql, params).await?.into_iter().map(|row| Ok(serde_json::from_value(row.into())?)).collect()
    }

    async fn one<T: DeserializeOwned>(&self, sql: &str, params: Value) -> Result<Option<T>> {
        Ok(self.all(sql, params).await?.pop())
    }

    /// The values of a statement that has one column.
    async fn column<T: DeserializeOwned>(&self, sql: &str, params: Value) -> Result<Vec<T>> {
        let values = self.query(sql, params).await?.into_iter().flat_map(Row::into_values);
        values.map(|value| Ok(serde_json::from_value(value)?)).collect()
    }

    async fn exists(&self, sql: &str, params: Value) -> Result<bool> {
        Ok(!self.query(sql, params).await?.is_empty())
    }
}

/// A request that cannot be met, with a sentence for whoever has made it. Nothing has been changed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Refusal {
    pub message: String,
    /// It is about something that does not exist.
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

/// Keeps a refusal from being taken for a fault of the store.
pub async fn apart<T>(work: impl Future<Output = Result<T>>) -> Result<Result<T, Refusal>> {
    work.await.map(Ok).or_else(|error| error.downcast().map(Err))
}

/// SQLite answers on the caller's thread, so nothing that runs on it ever waits.
pub fn at_once<T>(work: impl Future<Output = Result<T>>) -> rusqlite::Result<T> {
    let done = work.now_or_never().context("a statement has not finished").flatten();
    done.map_err(|error| error.downcast().unwrap_or_else(|other| rusqlite::Error::ToSqlConversionFailure(other.into())))
}
