//! One gateway to a workspace, and how commands find it.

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

impl Instance {
    pub(crate) fn new(smtp: SocketAddr, http: SocketAddr) -> Self {
        Self { pid: std::process::id(), smtp, http, started_at: Utc::now() }
    }

    /// The gateway that is serving this workspace now.
    pub fn running(workspace: &Workspace) -> Option<Self> {
        Lock::holder(&lock_file(workspace))
    }

    /// Where a client on this machine reaches its SMTP listener.
    pub fn local_smtp(&self) -> SocketAddr {
        if self.smtp.ip().is_unspecified() { ([127, 0, 0, 1], self.smtp.port()).into() } else { self.smtp }
    }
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
