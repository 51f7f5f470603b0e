//! What the operator's commands do, whether or not the relay runs.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use postal::address::{Address, normalize_domain};
use postal::key::{Passport, PublicKey};
use postal::lock::Lock;
use serde::{Deserialize, Serialize};

use crate::store::{self, Order, Store};
use crate::{Config, names};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub pid: u32,
    pub smtp: SocketAddr,
    pub http: SocketAddr,
    pub key: PublicKey,
    pub started_at: DateTime<Utc>,
}

impl Instance {
    pub(crate) fn new(smtp: SocketAddr, http: SocketAddr, passport: &Passport) -> Self {
        Self { pid: std::process::id(), smtp, http, key: passport.public_key(), started_at: Utc::now() }
    }
}

pub struct Operator {
    pub config: Config,
    pub store: Arc<dyn Store>,
    workspace: PathBuf,
}

impl Operator {
    pub fn open(workspace: &Path) -> Result<Self> {
        let config = Config::load(workspace)?;
        Ok(Self { store: store::open_configured(workspace, &config.database)?, config, workspace: workspace.into() })
    }

    pub fn running(&self) -> Option<Instance> {
        Lock::holder(&lock_file(&self.workspace))
    }

    /// Applies an order and notifies the running relay. Returns false if there was nothing to change.
    pub async fn order(&self, order: Order) -> Result<bool> {
        let changed = self.store.order(order).await?;
        std::fs::write(wake_file(&self.workspace), "\n").context("cannot tell the running relay")?;
        Ok(changed)
    }

    /// Converts a key, an alias, an IP address, a mail address or a domain to its form in the block list.
    pub async fn target(&self, text: &str) -> Result<String> {
        let text = text.trim().trim_start_matches('@').to_lowercase();
        if let Ok(ip) = text.trim_end_matches("/64").parse::<IpAddr>() {
            return Ok(names::network(ip));
        }
        let address = text.parse::<Address>().ok();
        if let Some(outside) = address.as_ref().filter(|address| address.domain() != self.config.mail_domain) {
            return Ok(outside.folded().into());
        }
        let name = address.as_ref().map_or(text.as_str(), Address::name);
        if let Ok(key) = name.parse::<PublicKey>() {
            return Ok(key.to_string());
        }
        // Text with a dot is always read as a domain, because anyone could claim an alias that looks like a domain.
        if let Some(domain) = normalize_domain(&text).filter(|domain| domain.contains('.')) {
            ensure!(domain != self.config.mail_domain, "{domain} is this relay's own domain");
            return Ok(domain);
        }
        let mailbox = self.store.mailbox(name).await?;
        let unknown = || format!("{text:?} is no key, alias in use, IP address, mail address or domain");
        Ok(mailbox.with_context(unknown)?.key.to_string())
    }
}

pub(crate) fn lock_file(workspace: &Path) -> PathBuf {
    workspace.join("data/relay.lock")
}

/// Returns the path of the file that commands write to wake a running relay.
pub(crate) fn wake_file(workspace: &Path) -> PathBuf {
    workspace.join("data/wake")
}
