//! One gateway to a workspace, and how commands find it.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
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
    pub(super) fn new(smtp: SocketAddr, http: SocketAddr) -> Self {
        Self { pid: std::process::id(), smtp, http, started_at: Utc::now() }
    }

    /// The gateway that is serving this workspace now.
    pub fn running(workspace: &Workspace) -> Option<Self> {
        let file = File::open(lock_file(workspace)).ok()?;
        let held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        held.then(|| serde_json::from_reader(&file).ok())?
    }

    /// Where a client on this machine reaches its SMTP listener.
    pub fn local_smtp(&self) -> SocketAddr {
        if self.smtp.ip().is_unspecified() { ([127, 0, 0, 1], self.smtp.port()).into() } else { self.smtp }
    }
}

/// The kernel releases it however the process ends, so it is never stale.
pub(super) struct Lock(File);

impl Lock {
    pub async fn acquire(workspace: &Workspace) -> Result<Self> {
        let file = File::options().create(true).append(true).open(lock_file(workspace))?;
        // A command that is looking for a gateway holds the lock for an instant.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => return Ok(file.set_len(0).map(|()| Self(file))?),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(30)).await,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        let process = Instance::running(workspace).map(|other| format!(" (process {})", other.pid)).unwrap_or_default();
        bail!("another gateway is already running in {}{process}", workspace.root().display())
    }

    pub fn announce(&mut self, instance: &Instance) -> Result<()> {
        Ok(self.0.write_all(&serde_json::to_vec(instance)?)?)
    }
}

fn lock_file(workspace: &Workspace) -> PathBuf {
    workspace.memory().join("gateway.lock")
}
