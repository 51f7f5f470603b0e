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
/// Submissions that are still arriving share the memory of this many of the largest.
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
    /// What is blocked. Sent anew after each of the operator's orders.
    pub orders: watch::Sender<Arc<HashSet<String>>>,
    pub stop: CancellationToken,
    /// What a stopping relay waits for.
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

    /// Says that the spool holds something new for `key`, on whichever node its gateway is.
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

/// For cryptography and parsing, whose time grows with what a stranger sent.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> store::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::temporary)
}

/// Without a time, for ever.
pub async fn sleep_until(at: Option<i64>) {
    match at {
        Some(at) => tokio::time::sleep(span(now(), at)).await,
        None => std::future::pending().await,
    }
}
