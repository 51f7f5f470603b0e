//! The portable `Sql` trait, implemented for SQLite.

use anyhow::Result;
use rusqlite::types::{Value as Stored, ValueRef};
use rusqlite::{Connection, Params, params_from_iter};
use serde_json::Value;

use crate::config::Limits;
use crate::store::portable::{Row, Sql};
use crate::store::rules::Allowance;

impl Sql for Connection {
    async fn query(&self, sql: &str, params: Value) -> Result<Vec<Row>> {
        let mut statement = self.prepare_cached(&numbered(sql))?;
        let names: Vec<String> = statement.column_names().map(Into::into).collect();
        let value = |stored: ValueRef| stored.as_i64().map_or_else(|_| stored.as_str().ok().into(), Value::from);
        let read = |row: &rusqlite::Row| {
            (0..).zip(&names).map(|(n, name)| Ok((name.clone(), value(row.get_ref(n)?)))).collect()
        };
        Ok(statement.query_map(bound(params), read)?.collect::<Result<_, _>>()?)
    }

    async fn change(&self, sql: &str, params: Value) -> Result<bool> {
        Ok(super::run(self, &numbered(sql), bound(params))?)
    }

    async fn charge(&self, limits: &Limits, allowances: &[Allowance<'_>]) -> Result<Option<&'static str>> {
        Ok(super::charge(self, limits, allowances)?)
    }
}

/// Rewrites `$2` to `?2`. SQLite would treat `$2` as a named parameter, and number it by its first appearance.
fn numbered(sql: &str) -> String {
    sql.replace('$', "?")
}

fn bound(params: Value) -> impl Params {
    let stored =
        |value: Value| if let Value::String(text) = value { Stored::Text(text) } else { value.as_i64().into() };
    params_from_iter(if let Value::Array(values) = params { values } else { Vec::new() }.into_iter().map(stored))
}
