//! The portable `Sql` trait, implemented for PostgreSQL.

use anyhow::Result;
use serde_json::Value;
use tokio_postgres::Statement;
use tokio_postgres::types::{ToSql, Type};

use super::columns::storable;
use super::pool::Db;
use crate::config::Limits;
use crate::store::portable::{Row, Sql};
use crate::store::rules::Allowance;

type Bound = Box<dyn ToSql + Send + Sync>;

impl Sql for Db {
    async fn query(&self, sql: &str, params: Value) -> Result<Vec<Row>> {
        let statement = self.prepared(sql).await?;
        let bound = bound(&statement, &params);
        self.client().query(&statement, &borrowed(&bound)).await?.iter().map(read).collect()
    }

    async fn change(&self, sql: &str, params: Value) -> Result<bool> {
        let statement = self.prepared(sql).await?;
        let bound = bound(&statement, &params);
        Ok(self.client().execute(&statement, &borrowed(&bound)).await? > 0)
    }

    async fn charge(&self, limits: &Limits, allowances: &[Allowance<'_>]) -> Result<Option<&'static str>> {
        super::limits::charge(self, limits, allowances).await
    }
}

fn bound(statement: &Statement, params: &Value) -> Vec<Bound> {
    let bind = |(n, kind): (usize, &Type)| match *kind {
        Type::INT8 => Box::new(params[n].as_i64()) as Bound,
        _ => Box::new(params[n].as_str().map(storable)),
    };
    statement.params().iter().enumerate().map(bind).collect()
}

fn borrowed(bound: &[Bound]) -> Vec<&(dyn ToSql + Sync)> {
    bound.iter().map(|value| &**value as _).collect()
}

fn read(row: &tokio_postgres::Row) -> Result<Row> {
    let field = |(n, column): (usize, &tokio_postgres::Column)| {
        let value = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(n)?.into(),
            Type::INT4 => row.try_get::<_, Option<i32>>(n)?.into(),
            _ => row.try_get::<_, Option<&str>>(n)?.into(),
        };
        Ok((column.name().into(), value))
    };
    row.columns().iter().enumerate().map(field).collect()
}
