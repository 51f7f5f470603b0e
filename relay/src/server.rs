//! Starting and stopping.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use postal::lock::Lock;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::admin::Admin;
use crate::courier::Courier;
use crate::http::Http;
use crate::inbound::Inbound;
use crate::operator::{self, Instance};
use crate::shared::Relay;
use crate::{Config, janitor, journal, keys, migrate, tls};

/// How long running deliveries get to finish at shutdown. An interrupted delivery is retried at the next start.
const DRAIN: Duration = Duration::from_secs(20);

pub struct Server {
    pub instance: Instance,
    relay: Arc<Relay>,
    parts: JoinSet<()>,
    /// The cluster membership task. It outlives `parts`, which still accept mail while they drain.
    membership: AbortOnDropHandle<()>,
    _lock: Lock,
}

impl Server {
    pub async fn start(workspace: &Path, config: Config) -> Result<Self> {
        Self::start_with(workspace, config, |_| Router::new()).await
    }

    /// Starts the relay. `routes` builds the operator's pages and API, served under `/console`, `/assets` and `/v1`.
    pub async fn start_with(workspace: &Path, config: Config, routes: fn(Arc<Admin>) -> Router) -> Result<Self> {
        let admin = Admin::with_config(workspace, config.clone())?;
        let store = admin.engine.store();
        let Some(mut lock) = Lock::acquire(&operator::lock_file(workspace)).await? else {
            bail!("another relay is already running in {}", workspace.display());
        };
        if let Some(cluster) = store.cluster() {
            migrate::ensure_nothing_left_behind(workspace).await?;
            keys::share(workspace, &config, cluster).await?;
        }
        let relay = Relay::open(workspace, admin.clone())?;
        let config = &relay.config;
        relay.store.resume(config.aliases).await?;
        let (courier, acceptor) = (Courier::new(&relay)?, tls::acceptor(&relay)?);
        let http = Http::new(&relay, config.http.tls.then(|| acceptor.clone()), routes(admin))?;
        let orders = janitor::watch_orders(&relay)?;
        let smtp = postal::smtp::Server {
            settings: config.smtp.clone(),
            hostname: config.hostname().into(),
            tls: Some(acceptor),
            rate_limits: config.limits.enabled,
        };

        let http_listener = listen("http.listen", config.http.listen)?;
        let smtp_listener = listen("smtp.listen", config.smtp.listen)?;
        let instance = Instance::new(smtp_listener.local_addr()?, http_listener.local_addr()?, &relay.passport);
        lock.announce(&instance)?;

        let mut parts = JoinSet::new();
        parts.spawn(smtp.serve(smtp_listener, Arc::new(Inbound(relay.clone())), relay.stop.clone()));
        parts.spawn(http.serve(http_listener));
        parts.spawn(courier.run());
        parts.spawn(janitor::run(relay.clone()));
        parts.spawn(janitor::follow_clock(relay.clone()));
        parts.spawn(janitor::watch_domains(relay.clone()));
        parts.spawn(journal::run(relay.clone()));
        parts.spawn(orders);
        let membership = AbortOnDropHandle::new(tokio::spawn(janitor::follow_cluster(relay.clone())));
        Ok(Self { instance, relay, parts, membership, _lock: lock })
    }

    /// Completes if a background task ends unexpectedly. A relay that cannot deliver must not keep accepting mail.
    pub async fn failure(&mut self) -> anyhow::Error {
        anyhow::anyhow!("a part of the relay ended: {:?}", self.parts.join_next().await)
    }

    /// Stops accepting new work, and waits up to `DRAIN` for running work to finish.
    pub async fn stop(mut self) {
        self.relay.stop.cancel();
        self.relay.tasks.close();
        let drained = async {
            while self.parts.join_next().await.is_some() {}
            self.relay.tasks.wait().await;
            journal::flush(&self.relay).await;
            let _ = self.relay.store.scrub().await;
            self.membership.abort();
            if let Some(cluster) = self.relay.store.cluster() {
                let _ = cluster.retire().await;
            }
        };
        if tokio::time::timeout(DRAIN, drained).await.is_err() {
            tracing::warn!("stopping with deliveries under way; they are tried again at the next start");
        }
    }
}

fn listen(key: &str, address: SocketAddr) -> Result<TcpListener> {
    postal::net::listen(address).with_context(|| format!("cannot listen on {address} ({key} in relay.toml)"))
}
