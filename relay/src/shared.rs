//! What the parts of a running relay share.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use postal::db::{now, span};
use postal::dns::Resolver;
use postal::key::{Passport, PublicKey};
use postal::rate::Limiter;
use postal::retry::Failure;
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::admin::Admin;
use crate::journal::Journal;
use crate::metrics::Metrics;
use crate::registry::Registry;
use crate::store::{self, Store};
use crate::{Config, keys};

/// Milliseconds before a store that failed is tried again.
pub const STORE_RETRY: i64 = 2000;
/// The memory budget for incoming submissions, as a multiple of the maximum message size.
const LARGEST_SUBMISSIONS: usize = 8;

pub struct Relay {
    pub config: Config,
    pub workspace: PathBuf,
    pub passport: Passport,
    pub resolver: Resolver,
    pub store: Arc<dyn Store>,
    pub admin: Arc<Admin>,
    pub journal: Journal,
    pub sessions: Registry,
    pub metrics: Metrics,
    pub logins: Limiter<String>,
    pub arriving: Arc<Semaphore>,
    /// The outbound queue has changed.
    pub queued: Notify,
    /// Some letters may have expired early.
    pub expired: Notify,
    /// The operator may have given an order.
    pub ordered: Notify,
    /// The blocked targets. The set is sent again after each of the operator's orders.
    pub orders: watch::Sender<Arc<HashSet<String>>>,
    pub stop: CancellationToken,
    /// The tasks that the relay waits for at shutdown.
    pub tasks: TaskTracker,
}

impl Relay {
    pub fn open(workspace: &Path, admin: Arc<Admin>) -> anyhow::Result<Arc<Self>> {
        let config = admin.config.clone();
        Ok(Arc::new(Self {
            workspace: workspace.into(),
            passport: keys::passport(workspace)?,
            resolver: admin.resolver.clone(),
            store: admin.engine.store(),
            admin,
            journal: Journal::default(),
            sessions: Registry::default(),
            metrics: Metrics::default(),
            logins: Limiter::new(config.limits.logins_per_minute, Duration::from_secs(60)),
            arriving: Semaphore::new(config.smtp.max_message_size.saturating_mul(LARGEST_SUBMISSIONS)).into(),
            queued: Notify::new(),
            expired: Notify::new(),
            ordered: Notify::new(),
            orders: watch::Sender::default(),
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
            config,
        }))
    }

    /// Signals that the spool holds a new letter for `key`, whichever node the key's gateway is connected to.
    pub fn announce(&self, key: PublicKey) {
        self.sessions.wake(key);
        self.store.cluster().inspect(|cluster| cluster.announce(key));
    }

    pub async fn is_connected(&self, key: PublicKey) -> store::Result<bool> {
        match (self.sessions.is_present(key), self.store.cluster()) {
            (false, Some(cluster)) => cluster.is_present(key).await,
            (is_here, _) => Ok(is_here),
        }
    }
}

/// Runs `work` on a blocking thread. Use this for cryptography and parsing whose cost depends on untrusted input.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> store::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::temporary)
}

/// Sleeps until the timestamp `at`, or forever if `at` is `None`.
pub async fn sleep_until(at: Option<i64>) {
    match at {
        Some(at) => tokio::time::sleep(span(now(), at)).await,
        None => std::future::pending().await,
    }
}
