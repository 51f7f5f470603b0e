//! Connections, transactions and the schema's version.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use deadpool_postgres::{Manager, Object, PoolError};
use postal::retry::Failure;
use tokio::sync::OnceCell;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, ToSql};

use super::endpoint::Endpoint;
use crate::store;

const MIGRATIONS: &[&str] = &[
    include_str!("001.sql"),
    concat!(include_str!("002_functions.sql"), include_str!("../002_accounts.sql"), include_str!("002_triggers.sql")),
    include_str!("../003_standby.sql"),
];
const CONNECTIONS: usize = 16;
const TRIES_AT_DEADLOCK: usize = 4;
/// The timeout for one operation. After a timeout, the sender is told to try later.
pub const PATIENCE: Duration = Duration::from_secs(10);

pub type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub struct Pool {
    connections: deadpool_postgres::Pool,
    migrated: OnceCell<()>,
}

/// A connection, for the length of one operation.
#[derive(Clone)]
pub struct Db(Arc<Object>);

/// Closes a connection that an error, a timeout or a cancelled task may have left inside a transaction.
struct ConnectionGuard(Option<Db>);

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        drop(self.0.take().and_then(|db| Arc::into_inner(db.0)).map(Object::take));
    }
}

impl Pool {
    /// Creates the pool, which connects on first use.
    pub fn new(endpoint: &Endpoint) -> Result<Self> {
        let manager = Manager::new(endpoint.config.clone(), endpoint.tls.clone());
        let connections = deadpool_postgres::Pool::builder(manager).max_size(CONNECTIONS).build()?;
        Ok(Self { connections, migrated: OnceCell::new() })
    }

    /// Runs `work` without an explicit transaction, so each statement commits by itself.
    pub async fn run<T, F: Future<Output = Result<T>>>(&self, work: impl Fn(Db) -> F) -> store::Result<T> {
        self.run_within(PATIENCE, work).await
    }

    pub async fn transact<T, F: Future<Output = Result<T>>>(&self, work: impl Fn(Db) -> F) -> store::Result<T> {
        self.run(|db| db.clone().in_transaction(work(db))).await
    }

    pub async fn run_within<T, F: Future<Output = Result<T>>>(
        &self,
        patience: Duration,
        work: impl Fn(Db) -> F,
    ) -> store::Result<T> {
        let done = async {
            self.migrated.get_or_try_init(|| self.lend(|db| db.clone().in_transaction(migrate(db)))).await?;
            for _ in 1..TRIES_AT_DEADLOCK {
                match self.lend(&work).await {
                    Err(error) if is_deadlock(&error) => {}
                    result => return result,
                }
            }
            self.lend(&work).await
        };
        let done = tokio::time::timeout(patience, done).await.unwrap_or_else(|_| Err(anyhow!("no answer in time")));
        done.context("PostgreSQL").map_err(Failure::temporary)
    }

    async fn lend<T, F: Future<Output = Result<T>>>(&self, work: impl FnOnce(Db) -> F) -> Result<T> {
        let connection = self.connections.get().await.map_err(|error| match error {
            PoolError::Backend(error) => anyhow::Error::new(error),
            other => other.into(),
        })?;
        let mut unfinished = ConnectionGuard(None);
        let done = work(unfinished.0.insert(Db(connection.into())).clone()).await?;
        unfinished.0 = None;
        Ok(done)
    }
}

fn is_deadlock(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(tokio_postgres::Error::code) == Some(&SqlState::T_R_DEADLOCK_DETECTED)
}

/// Applies pending migrations. An advisory lock serialises nodes that start at the same time.
async fn migrate(db: Db) -> Result<()> {
    db.client()
        .batch_execute(
            "SET LOCAL client_min_messages = warning;
             SELECT pg_advisory_xact_lock(hashtext('protege relay schema'));
             CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)",
        )
        .await?;
    let applied = db.number("SELECT count(*) FROM migrations", &[]).await?;
    ensure!(applied <= MIGRATIONS.len() as i64, "this database was written by a newer release of Protege");
    for (version, sql) in (1i64..).zip(MIGRATIONS).filter(|(version, _)| *version > applied) {
        db.client().batch_execute(sql).await?;
        db.run("INSERT INTO migrations VALUES ($1)", &[&version]).await?;
    }
    Ok(())
}

impl Db {
    pub fn client(&self) -> &tokio_postgres::Client {
        &self.0
    }

    pub async fn prepared(&self, sql: &str) -> Result<tokio_postgres::Statement> {
        Ok(self.0.prepare_cached(sql).await?)
    }

    pub async fn in_transaction<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.0.batch_execute("BEGIN").await?;
        let done = work.await?;
        self.0.batch_execute("COMMIT").await?;
        Ok(done)
    }

    /// Runs a statement and returns whether it changed or returned a row.
    pub async fn run(&self, sql: &str, params: Params<'_>) -> Result<bool> {
        Ok(self.0.execute(&self.0.prepare_cached(sql).await?, params).await? > 0)
    }

    pub async fn rows(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        Ok(self.0.query(&self.0.prepare_cached(sql).await?, params).await?)
    }

    pub async fn row(&self, sql: &str, params: Params<'_>) -> Result<Row> {
        self.rows(sql, params).await?.pop().context("a row is missing")
    }

    /// Returns the value of a single-row query, or `None` if there is no row or the value is null.
    pub async fn value<T: FromSqlOwned>(&self, sql: &str, params: Params<'_>) -> Result<Option<T>> {
        Ok(self.rows(sql, params).await?.pop().map(|row| row.try_get(0)).transpose()?.flatten())
    }

    pub async fn number(&self, sql: &str, params: Params<'_>) -> Result<i64> {
        Ok(self.value(sql, params).await?.unwrap_or(0))
    }
}
