//! Everything a relay remembers. Each operation is whole: it is on disk when it returns, or did not happen.

pub(crate) mod accounts;
mod cluster;
pub(crate) mod copies;
pub(crate) mod credentials;
pub(crate) mod domains;
pub(crate) mod engine;
mod enrolment;
pub(crate) mod invites;
pub(crate) mod mailboxes;
pub(crate) mod places;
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

/// The workspace's SQLite store.
pub fn open(workspace: &Path) -> anyhow::Result<Arc<dyn Store>> {
    Ok(Arc::new(sqlite::Sqlite::open(&sqlite_file(workspace))?))
}

/// The store that `[database]` chooses.
pub fn open_configured(workspace: &Path, database: &Database) -> anyhow::Result<Arc<dyn Store>> {
    Ok(engine::Engine::open(workspace, database)?.store())
}

pub(crate) fn sqlite_file(workspace: &Path) -> PathBuf {
    workspace.join("data/relay.db")
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Present if other nodes may share this store.
    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }

    /// Frees the deliveries that a stopped server held, and drops the aliases that `policy` no longer allows.
    async fn resume(&self, policy: AliasPolicy) -> Result<()>;

    /// Releases keys, enrols keys and settles their aliases. One verdict for each claim, in order.
    async fn log_in(&self, login: Login) -> Result<Vec<Verdict>>;
    /// The key that a key address or an alias stands for, unless it is released.
    async fn mailbox(&self, name: &str) -> Result<Option<Mailbox>>;
    async fn is_blocked(&self, targets: Vec<String>) -> Result<bool>;

    async fn spool(&self, letter: NewLetter) -> Result<()>;
    /// A key's due letters, oldest first: up to `count`, ending with the one that passes `bytes`.
    async fn waiting(&self, key: PublicKey, except: Vec<i64>, count: usize, bytes: usize) -> Result<Waiting>;
    async fn postpone(&self, letter: i64, until: i64) -> Result<()>;
    /// Removes a letter and, if it was still there, queues its bounce.
    async fn remove(&self, letter: i64, bounce: Option<OwnMail>) -> Result<()>;
    /// Some letters that have expired, and when the next will.
    async fn expired(&self) -> Result<(Vec<Label>, Option<i64>)>;

    /// If the key holds every sender, queues its mail for each recipient that its limits allow and that does not have it yet.
    async fn submit(&self, submission: Submission) -> Result<Vec<Outcome>>;
    /// As [`Self::submit`], under the allowances that its audience has.
    async fn submit_to(&self, submission: Submission, _audience: Audience) -> Result<Vec<Outcome>> {
        self.submit(submission).await
    }
    /// Lets the key answer the visitor as if they had written, within the day's allowance for that.
    async fn introduce(&self, _visitor: Visitor) -> Result<()> {
        Ok(())
    }
    /// False if the relay's own mail already takes `max_bytes`.
    async fn enqueue(&self, mail: OwnMail, max_bytes: u64) -> Result<bool>;
    /// Counts an attempt at some due deliveries and keeps others from them. Also says when more fall due.
    async fn lease(&self, room: Room) -> Result<(Vec<Delivery>, Option<i64>)>;
    /// Does nothing if the delivery has been leased again since.
    async fn settle(&self, settlement: Settlement) -> Result<()>;

    /// Makes due every letter and delivery that waits for a later attempt.
    async fn hasten(&self) -> Result<()>;
    /// Forgets counters, correspondents and receipts that are too old to matter.
    async fn sweep(&self) -> Result<()>;
    /// Removes what has been deleted from the store's own logs.
    async fn scrub(&self) -> Result<()>;
    async fn is_writable(&self) -> bool;

    /// False if there was nothing to change.
    async fn order(&self, order: Order) -> Result<bool>;
    async fn overview(&self) -> Result<Overview>;
    async fn blocks(&self) -> Result<Vec<Block>>;
    async fn keys(&self) -> Result<Vec<KeyRow>>;
    async fn queue(&self) -> Result<Vec<QueueRow>>;
}
