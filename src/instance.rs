//! Ensures that only one gateway serves a workspace, and lets commands find that gateway.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use postal::lock::Lock;
use serde::{Deserialize, Serialize};

use crate::workspace::Workspace;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub pid: u32,
    pub smtp: SocketAddr,
    pub http: SocketAddr,
    pub started_at: DateTime<Utc>,
}

/// A command's request to the running gateway. It is passed in a file, because process ids do not cross containers.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Stop,
    Restart,
}

impl Instance {
    pub fn order(&self, workspace: &Workspace, order: Order) -> Result<()> {
        postal::files::write_secret(&order_file(workspace), &serde_json::to_vec(&(self.started_at, order))?)?;
        workspace.wake_gateway()
    }

    /// Returns the pending order, unless it was meant for an earlier gateway process.
    pub fn ordered(&self, workspace: &Workspace) -> Option<Order> {
        let (meant, order): (DateTime<Utc>, _) =
            serde_json::from_slice(&std::fs::read(order_file(workspace)).ok()?).ok()?;
        (meant == self.started_at).then_some(order)
    }

    pub(crate) fn new(smtp: SocketAddr, http: SocketAddr) -> Self {
        Self { pid: std::process::id(), smtp, http, started_at: Utc::now() }
    }

    /// Returns the gateway that is serving this workspace now, if any.
    pub fn running(workspace: &Workspace) -> Option<Self> {
        Lock::holder(&lock_file(workspace))
    }

    /// Returns the address at which a client on this machine reaches the SMTP listener.
    pub fn local_smtp(&self) -> SocketAddr {
        local(self.smtp)
    }

    pub fn local_http(&self) -> SocketAddr {
        local(self.http)
    }
}

fn local(listener: SocketAddr) -> SocketAddr {
    if listener.ip().is_unspecified() { ([127, 0, 0, 1], listener.port()).into() } else { listener }
}

pub(crate) async fn lock(workspace: &Workspace) -> Result<Lock> {
    Lock::acquire(&lock_file(workspace)).await?.with_context(|| {
        let process = Instance::running(workspace).map(|other| format!(" (process {})", other.pid)).unwrap_or_default();
        format!("another gateway is already running in {}{process}", workspace.root().display())
    })
}

fn lock_file(workspace: &Workspace) -> PathBuf {
    workspace.memory().join("gateway.lock")
}

fn order_file(workspace: &Workspace) -> PathBuf {
    workspace.memory().join("gateway.order")
}
