//! The store in PostgreSQL, which several nodes share.
//!
//! Transactions run at READ COMMITTED, and lock the rows on which their decisions depend. They lock a key's row before
//! its counters, its account's row and its shard of the totals. A transaction that still deadlocks is retried.

mod cluster;
mod columns;
mod endpoint;
mod import;
mod keys;
mod limits;
mod operate;
mod pool;
mod portable;
pub(super) mod queue;
pub(super) mod spool;

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use postal::frame::control::Outcome;
use postal::frame::login::Verdict;
use postal::key::PublicKey;

use self::cluster::Unannounced;
use self::endpoint::Endpoint;
use self::pool::Pool;
use super::delivery_slots::{DeliverySlots, Leased, without_accounts};
use super::records::*;
use super::{Cluster, Result, Store};
use crate::config::{AliasPolicy, Database};

/// The timeout for operations that read or change whole tables.
const LONG: Duration = Duration::from_secs(600);

pub struct Postgres {
    endpoint: Endpoint,
    pub(crate) pool: Pool,
    node: String,
    lease: Duration,
    unannounced: Unannounced,
}

impl Postgres {
    /// Creates the store, or returns `None` if `database.url` is not set.
    pub fn open(workspace: &Path, settings: &Database) -> anyhow::Result<Option<Self>> {
        let Some(url) = &settings.url else { return Ok(None) };
        let password =
            settings.password_env.as_ref().map(|name| postal::settings::secret("database.password_env", name));
        let endpoint = Endpoint::new(url, password.transpose()?, workspace).context("database.url in relay.toml")?;
        let (pool, node) = (Pool::new(&endpoint)?, postal::frame::random_id());
        Ok(Some(Self { endpoint, pool, node, lease: settings.lease, unannounced: Unannounced::default() }))
    }

    pub(super) async fn lease_within(&self, slots: DeliverySlots) -> Result<Leased> {
        let (ids, due_at) = self.pool.transact(|db| queue::lease(db, slots.clone(), self.lease)).await?;
        // Read after the commit, so that no lock is held while mail crosses the network.
        Ok((self.pool.run(|db| queue::deliveries(db, &ids)).await?, due_at))
    }

    pub(super) async fn announce_order(&self) -> Result<()> {
        self.pool.run(|db| async move { cluster::announce_anything(db.client()).await }).await
    }
}

#[async_trait]
impl Store for Postgres {
    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }

    /// Applies the alias policy only. Leases are left to expire, since they may belong to another node.
    async fn resume(&self, policy: AliasPolicy) -> Result<()> {
        self.pool.run_within(LONG, |db| keys::apply_policy(db, policy)).await
    }

    async fn log_in(&self, login: Login) -> Result<Vec<Verdict>> {
        self.pool.transact(|db| keys::log_in(db, &login)).await
    }

    async fn mailbox(&self, name: &str) -> Result<Option<Mailbox>> {
        self.pool.run(|db| keys::mailbox(db, name)).await
    }

    async fn is_blocked(&self, targets: Vec<String>) -> Result<bool> {
        let targets = &targets;
        self.pool.run(|db| async move { limits::is_blocked(&db, targets).await }).await
    }

    async fn spool(&self, letter: NewLetter) -> Result<()> {
        let letter = &letter;
        self.pool.run(|db| async move { spool::add(&db, letter, None).await }).await
    }

    async fn waiting(&self, key: PublicKey, except: Vec<i64>, count: usize, bytes: usize) -> Result<Waiting> {
        if self.is_served_elsewhere(key).await? {
            // Another node serves this key. Check again after one lease period, in case that node dies silently.
            return Ok(Waiting { letters: Vec::new(), more_at: Some(postal::db::after(self.lease)) });
        }
        self.pool.run(|db| spool::waiting(db, key, &except, count, bytes)).await
    }

    async fn postpone(&self, letter: i64, until: i64) -> Result<()> {
        self.pool.run(|db| spool::postpone(db, letter, until)).await
    }

    async fn remove(&self, letter: i64, bounce: Option<OwnMail>) -> Result<()> {
        match &bounce {
            Some(bounce) => self.pool.transact(|db| queue::bounce(db, letter, bounce)).await,
            None => self.pool.run(|db| spool::remove(db, letter)).await.map(drop),
        }
    }

    async fn expired(&self) -> Result<(Vec<Label>, Option<i64>)> {
        self.pool.run(spool::expired).await
    }

    async fn submit(&self, submission: Submission) -> Result<Vec<Outcome>> {
        self.submit_to(submission, Audience::default()).await
    }

    async fn submit_to(&self, submission: Submission, audience: Audience) -> Result<Vec<Outcome>> {
        self.pool.transact(|db| queue::submit(db, &submission, &audience)).await.map(|it| it.outcomes)
    }

    async fn introduce(&self, visitor: Visitor) -> Result<()> {
        self.pool.transact(|db| limits::introduce(db, &visitor)).await
    }

    async fn enqueue(&self, mail: OwnMail, max_bytes: u64) -> Result<bool> {
        self.pool.transact(|db| queue::add_own_within(db, &mail, max_bytes)).await
    }

    async fn lease(&self, room: Room) -> Result<(Vec<Delivery>, Option<i64>)> {
        self.lease_within(room.into()).await.map(without_accounts)
    }

    async fn settle(&self, settlement: Settlement) -> Result<()> {
        self.pool.transact(|db| queue::settle(db, &settlement)).await
    }

    async fn hasten(&self) -> Result<()> {
        self.pool.run_within(LONG, operate::hasten).await
    }

    async fn sweep(&self) -> Result<()> {
        self.pool.run_within(LONG, operate::sweep).await
    }

    /// Does nothing, because PostgreSQL manages its own logs and vacuuming.
    async fn scrub(&self) -> Result<()> {
        Ok(())
    }

    async fn is_writable(&self) -> bool {
        let sql = "SELECT NOT current_setting('transaction_read_only')::boolean";
        self.pool.run(|db| async move { db.value(sql, &[]).await }).await == Ok(Some(true))
    }

    async fn order(&self, order: Order) -> Result<bool> {
        self.pool.run_within(LONG, |db| db.clone().in_transaction(operate::order(db, &order))).await
    }

    async fn overview(&self) -> Result<Overview> {
        self.pool.run(operate::overview).await
    }

    async fn blocks(&self) -> Result<Vec<Block>> {
        self.pool.run(operate::blocks).await
    }

    async fn keys(&self) -> Result<Vec<KeyRow>> {
        self.pool.run_within(LONG, operate::keys).await
    }

    async fn queue(&self) -> Result<Vec<QueueRow>> {
        self.pool.run_within(LONG, operate::queue).await
    }
}
