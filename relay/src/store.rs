//! The relay's persistent state. Each operation is atomic and durable: it is on disk when it returns, or has no effect.

pub(crate) mod accounts;
mod cluster;
pub(crate) mod copies;
pub(crate) mod credentials;
pub(crate) mod delivery_slots;
pub(crate) mod domains;
pub(crate) mod engine;
mod enrolment;
pub(crate) mod invites;
pub(crate) mod mailboxes;
pub(crate) mod policies;
pub(crate) mod portable;
pub(crate) mod postgres;
mod records;
pub(crate) mod reports;
pub(crate) mod rules;
pub(crate) mod sqlite;
pub(crate) mod trail;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use postal::frame::control::Outcome;
use postal::frame::login::Verdict;
use postal::key::PublicKey;

pub use self::cluster::{Cluster, Hear, News};
pub use self::records::*;
use crate::config::{AliasPolicy, Database};

/// Opens the workspace's SQLite store.
pub fn open(workspace: &Path) -> anyhow::Result<Arc<dyn Store>> {
    Ok(Arc::new(sqlite::Sqlite::open(&sqlite_file(workspace))?))
}

/// Opens the store that `[database]` selects.
pub fn open_configured(workspace: &Path, database: &Database) -> anyhow::Result<Arc<dyn Store>> {
    Ok(engine::Engine::open(workspace, database)?.store())
}

pub(crate) fn sqlite_file(workspace: &Path) -> PathBuf {
    workspace.join("data/relay.db")
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Returns the cluster interface, if other nodes may share this store.
    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }

    /// Ends the leases that a stopped server held, and drops the aliases that `policy` no longer allows.
    async fn resume(&self, policy: AliasPolicy) -> Result<()>;

    /// Releases and enrols keys, and assigns their aliases. Returns one verdict for each claim, in order.
    async fn log_in(&self, login: Login) -> Result<Vec<Verdict>>;
    /// Looks up the key for a key address or an alias. Returns `None` if the key is unknown or released.
    async fn mailbox(&self, name: &str) -> Result<Option<Mailbox>>;
    async fn is_blocked(&self, targets: Vec<String>) -> Result<bool>;

    async fn spool(&self, letter: NewLetter) -> Result<()>;
    /// Returns up to `count` of a key's due letters, oldest first, stopping after the letter that reaches `bytes`.
    async fn waiting(&self, key: PublicKey, except: Vec<i64>, count: usize, bytes: usize) -> Result<Waiting>;
    async fn postpone(&self, letter: i64, until: i64) -> Result<()>;
    /// Removes a letter and, if it was still there, queues its bounce.
    async fn remove(&self, letter: i64, bounce: Option<OwnMail>) -> Result<()>;
    /// Returns a batch of expired letters, and the earliest expiry time in the spool.
    async fn expired(&self) -> Result<(Vec<Label>, Option<i64>)>;

    /// Queues the mail for each recipient, if the key owns every sender address and its limits allow. The call is
    /// idempotent: recipients that were already queued or sent to are not queued again.
    async fn submit(&self, submission: Submission) -> Result<Vec<Outcome>>;
    /// Queues like [`Self::submit`], using `audience` to decide which daily limits apply.
    async fn submit_to(&self, submission: Submission, _audience: Audience) -> Result<Vec<Outcome>> {
        self.submit(submission).await
    }
    /// Lets the key answer a contact form's visitor as if the visitor had written directly, within a daily limit.
    async fn introduce(&self, _visitor: Visitor) -> Result<()> {
        Ok(())
    }
    /// Queues the relay's own mail. Returns false if such mail already takes up `max_bytes`.
    async fn enqueue(&self, mail: OwnMail, max_bytes: u64) -> Result<bool>;
    /// Leases due deliveries that fit in `room`, and counts an attempt for each. Also returns when more are due.
    async fn lease(&self, room: Room) -> Result<(Vec<Delivery>, Option<i64>)>;
    /// Records the result of an attempt. Does nothing if the delivery has been leased again since.
    async fn settle(&self, settlement: Settlement) -> Result<()>;

    /// Makes every letter and delivery that is waiting for a retry due now.
    async fn hasten(&self) -> Result<()>;
    /// Deletes expired counters, correspondents and receipts.
    async fn sweep(&self) -> Result<()>;
    /// Removes deleted data from the database's own logs.
    async fn scrub(&self) -> Result<()>;
    async fn is_writable(&self) -> bool;

    /// Applies an operator's order. Returns false if there was nothing to change.
    async fn order(&self, order: Order) -> Result<bool>;
    async fn overview(&self) -> Result<Overview>;
    async fn blocks(&self) -> Result<Vec<Block>>;
    async fn keys(&self) -> Result<Vec<KeyRow>>;
    async fn queue(&self) -> Result<Vec<QueueRow>>;
}
