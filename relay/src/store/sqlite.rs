//! The store in one SQLite file.

mod keys;
mod operate;
mod portable;
pub(super) mod queue;
pub(super) mod spool;

use std::path::Path;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use postal::address::Address;
use postal::db::{self, Database};
use postal::frame::Version;
use postal::sql::Sql as _;
use rusqlite::types::{Type, Value};
use rusqlite::{Connection, Params, Row};
use serde::Serialize;

use super::delivery_slots::{DeliverySlots, Leased, without_accounts};
use super::portable::poll_once;
use super::rules::*;
use super::*;
use crate::config::Limits;

type Sql<T> = rusqlite::Result<T>;

const MIGRATIONS: &[&str] = &[
    include_str!("sqlite/001.sql"),
    concat!(include_str!("002_accounts.sql"), include_str!("sqlite/002_triggers.sql")),
    include_str!("003_standby.sql"),
];

pub struct Sqlite {
    pub(crate) db: Database,
    /// A commit has failed, and no probe has succeeded since.
    failing: AtomicBool,
}

impl Sqlite {
    pub fn open(path: &Path) -> db::Result<Self> {
        Database::open(path, MIGRATIONS).map(|db| Self { db, failing: false.into() })
    }

    /// Sends a query's rows to `to` until they end or the receiver is dropped. Returns the number of rows read.
    pub async fn export(&self, query: String, to: tokio::sync::mpsc::Sender<Vec<Value>>) -> db::Result<u64> {
        let send_all = move |db: &Connection| {
            let mut statement = db.prepare(&query)?;
            let (columns, mut count) = (statement.column_count(), 0);
            for row in statement.query_map([], |row| (0..columns).map(|column| row.get(column)).collect())? {
                count += 1;
                if to.blocking_send(row?).is_err() {
                    break;
                }
            }
            Ok(count)
        };
        self.db.read(send_all).await
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        bytes: usize,
        change: impl FnOnce(&Connection) -> Sql<T> + Send + 'static,
    ) -> Result<T> {
        let written = self.db.write_sized(bytes, change).await;
        self.failing.fetch_or(written.is_err(), Relaxed);
        Ok(written?)
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn resume(&self, policy: AliasPolicy) -> Result<()> {
        self.write(0, move |db| queue::end_leases(db).and_then(|()| keys::apply_policy(db, policy))).await
    }

    async fn log_in(&self, login: Login) -> Result<Vec<Verdict>> {
        self.write(0, move |db| keys::log_in(db, &login)).await
    }

    async fn mailbox(&self, name: &str) -> Result<Option<Mailbox>> {
        let name = name.to_owned();
        Ok(self.db.look_up(move |db| keys::mailbox(db, &name)).await?)
    }

    async fn is_blocked(&self, targets: Vec<String>) -> Result<bool> {
        Ok(self.db.look_up(move |db| is_blocked(db, &targets)).await?)
    }

    async fn spool(&self, letter: NewLetter) -> Result<()> {
        self.write(letter.sealed.len(), move |db| spool::add(db, &letter, None)).await
    }

    async fn waiting(&self, key: PublicKey, except: Vec<i64>, count: usize, bytes: usize) -> Result<Waiting> {
        Ok(self.db.read(move |db| spool::waiting(db, key, &except, count, bytes)).await?)
    }

    async fn postpone(&self, letter: i64, until: i64) -> Result<()> {
        self.write(0, move |db| spool::postpone(db, letter, until)).await
    }

    async fn remove(&self, letter: i64, bounce: Option<OwnMail>) -> Result<()> {
        self.write(0, move |db| spool::remove(db, letter, bounce)).await
    }

    async fn expired(&self) -> Result<(Vec<Label>, Option<i64>)> {
        Ok(self.db.read(spool::expired).await?)
    }

    async fn submit(&self, submission: Submission) -> Result<Vec<Outcome>> {
        self.submit_to(submission, Audience::default()).await
    }

    async fn submit_to(&self, submission: Submission, audience: Audience) -> Result<Vec<Outcome>> {
        self.write(submission.raw.len(), move |db| queue::submit(db, &submission, &audience))
            .await
            .map(|it| it.outcomes)
    }

    async fn introduce(&self, visitor: Visitor) -> Result<()> {
        self.write(0, move |db| spool::introduce(db, &visitor)).await
    }

    async fn enqueue(&self, mail: OwnMail, max_bytes: u64) -> Result<bool> {
        self.write(mail.raw.len(), move |db| queue::add_own_within(db, &mail, max_bytes)).await
    }

    async fn lease(&self, room: Room) -> Result<(Vec<Delivery>, Option<i64>)> {
        self.write(0, move |db| queue::lease(db, room.into())).await.map(without_accounts)
    }

    async fn settle(&self, settlement: Settlement) -> Result<()> {
        self.write(0, move |db| queue::settle(db, &settlement)).await
    }

    async fn hasten(&self) -> Result<()> {
        self.write(0, operate::hasten).await
    }

    async fn sweep(&self) -> Result<()> {
        self.write(0, operate::sweep).await?;
        self.scrub().await
    }

    async fn scrub(&self) -> Result<()> {
        Ok(self.db.scrub().await?)
    }

    async fn is_writable(&self) -> bool {
        !self.failing.swap(false, Relaxed)
            || self.write(0, |db| run(db, "UPDATE totals SET probes = probes + 1", [])).await.is_ok()
    }

    async fn blocks(&self) -> Result<Vec<Block>> {
        Ok(self.db.read(operate::blocks).await?)
    }

    async fn order(&self, order: Order) -> Result<bool> {
        self.write(0, move |db| operate::order(db, order)).await
    }

    async fn overview(&self) -> Result<Overview> {
        Ok(self.db.read(operate::overview).await?)
    }

    async fn keys(&self) -> Result<Vec<KeyRow>> {
        Ok(self.db.read(operate::keys).await?)
    }

    async fn queue(&self) -> Result<Vec<QueueRow>> {
        Ok(self.db.read(operate::queue).await?)
    }
}

/// Runs a statement and returns whether it changed a row.
fn run(db: &Connection, sql: &str, params: impl Params) -> Sql<bool> {
    Ok(db.run(sql, params)? > 0)
}

fn unreadable(column: usize, error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
}

fn parsed<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(row: &Row, column: usize) -> Sql<T> {
    row.get::<_, String>(column)?.parse().map_err(|error| unreadable(column, error))
}

fn maybe_address(row: &Row, column: usize) -> Sql<Option<Address>> {
    row.get::<_, Option<String>>(column)?.map(|_| parsed(row, column)).transpose()
}

fn from_json<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> Sql<T> {
    serde_json::from_value(row.get(column)?).map_err(|error| unreadable(column, error))
}

fn version(row: &Row, column: usize) -> Sql<Version> {
    Version::try_from(row.get::<_, u8>(column)?).map_err(|error| unreadable(column, error))
}

fn total_bytes(db: &Connection) -> Sql<u64> {
    Ok(db.value("SELECT bytes FROM totals", [])?.map_or(0, i64::unsigned_abs))
}

fn is_blocked(db: &Connection, targets: &[impl Serialize]) -> Sql<bool> {
    let sql = "SELECT 1 FROM blocks WHERE target IN (SELECT value FROM json_each(?))";
    Ok(db.value::<bool>(sql, [serde_json::json!(targets)])?.is_some())
}

/// Counts one use against each daily limit. If a limit is used up, returns the first such name and counts nothing.
fn charge(db: &Connection, limits: &Limits, allowances: &[Allowance]) -> Sql<Option<&'static str>> {
    let day = today();
    for (limit, whose, most) in allowances.iter().filter(|_| limits.enabled) {
        let used =
            db.value("SELECT count FROM counters WHERE day = ? AND name = ? || ' ' || ?", (day, limit, whose))?;
        if used.unwrap_or(0) >= *most {
            return Ok(Some(limit));
        }
    }
    for (limit, whose, _) in allowances {
        let sql = "INSERT INTO counters VALUES (?, ? || ' ' || ?, 1) ON CONFLICT DO UPDATE SET count = count + 1";
        run(db, sql, (day, limit, whose))?;
    }
    Ok(None)
}
