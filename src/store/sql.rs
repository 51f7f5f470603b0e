//! The column types that the store shares.

use std::time::Duration;

pub use postal::db::after;
use postal::db::{now, span};
pub use postal::sql::Sql;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, Result, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::envelope::Contact;

pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        let text =
            serde_json::to_string(&self.0).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()));
        Ok(text?.into())
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(FromSqlError::other)
    }
}

pub fn json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    row.get(column).map(|Json(value)| value)
}

/// A unit enum or string newtype, stored as its serde name.
pub struct Name<T>(pub T);

impl<T: Serialize> ToSql for Name<T> {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        match serde_json::to_value(&self.0) {
            Ok(serde_json::Value::String(name)) => Ok(name.into()),
            _ => Err(rusqlite::Error::ToSqlConversionFailure("not a name".into())),
        }
    }
}

pub fn name<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    serde_json::from_value(row.get::<_, String>(column)?.into()).map_err(|error| FromSqlError::other(error).into())
}

impl ToSql for Contact {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        Ok(self.as_str().into())
    }
}

pub fn time(row: &Row, column: usize) -> Result<chrono::DateTime<chrono::Utc>> {
    Ok(chrono::DateTime::from_timestamp_millis(row.get(column)?).unwrap_or_default())
}

pub fn elapsed(since: i64) -> Duration {
    span(since, now())
}

pub fn remaining(until: i64) -> Duration {
    span(now(), until)
}

pub fn damage(db: &Connection) -> Result<Option<String>> {
    Ok(db.value("PRAGMA quick_check(1)", [])?.filter(|verdict: &String| verdict != "ok"))
}
