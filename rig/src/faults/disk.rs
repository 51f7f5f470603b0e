//! A store that cannot commit: the answer is 451, and service resumes without a restart.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use rusqlite::Connection;

use super::Plan;
use super::site::{Site, WayOut};
use super::trace::Tracer;
use crate::node::Node;
use crate::sender::Sender;
use crate::until;

async fn answers_451(site: &Site) -> Result<()> {
    let probe = async |node: &Node| {
        let code = Sender::to(node.smtp).offer(&site.world.ledger, &site.world.mail()).await;
        ensure!(code == 451, "the {} answered {code}", node.name);
        Ok(())
    };
    try_join_all(site.nodes.iter().map(probe)).await.map(drop)
}

pub async fn failing_fsync(plan: &Plan) -> Result<String> {
    let mut site = Site::running(plan, WayOut::Relay).await?;
    let options = ["--trace=fsync,fdatasync", "--inject=fsync,fdatasync:error=EIO"];
    let tracers = try_join_all(site.nodes.iter().map(|node| Tracer::attach(node, &options))).await?;
    tokio::time::sleep(plan.outage()).await;
    answers_451(&site).await?;
    tracers.into_iter().try_for_each(|tracer| tracer.detach().map(drop))?;
    site.settle().await
}

pub async fn locked(plan: &Plan) -> Result<String> {
    let mut site = Site::running(plan, WayOut::Relay).await?;
    let mut locks = Vec::new();
    for file in site.nodes.iter().flat_map(Node::databases) {
        let db = Connection::open(file)?;
        db.busy_timeout(Default::default())?;
        until("the lock", || db.execute_batch("BEGIN IMMEDIATE").is_ok()).await?;
        locks.push(db);
    }
    answers_451(&site).await?;
    drop(locks);
    site.settle().await
}

/// A small tmpfs, which is unmounted on drop.
struct SmallDisk(PathBuf);

impl SmallDisk {
    /// Mounts it over the node's workspace, and copies the workspace into it.
    fn under(node: &Node) -> Result<Self> {
        let script = r#"cp -a "$0" "$0.was" && mount -t tmpfs -o size=64m tmpfs "$0" && cp -a "$0.was/." "$0""#;
        ensure!(Command::new("sh").args(["-c", script]).arg(node.workspace()).status()?.success(), "cannot mount");
        Ok(Self(node.workspace()))
    }

    fn fill(&self) -> Result<()> {
        let mut ballast = File::options().create(true).append(true).open(self.0.join("ballast"))?;
        while ballast.write_all(&[0; 1 << 16]).is_ok() {}
        Ok(())
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

pub async fn full(plan: &Plan) -> Result<String> {
    let mut site = Site::new(plan, WayOut::Relay).await?;
    let disks = site.nodes.iter().map(SmallDisk::under).collect::<Result<Vec<_>>>()?;
    site.start().await?;
    for (disk, node) in disks.iter().zip(&site.nodes) {
        // On a full disk, a database still accepts mail until the free space inside its own files is used up.
        let (mut sender, mut code) = (Sender::to(node.smtp), 250);
        while code == 250 {
            disk.fill()?;
            code = sender.offer(&site.world.ledger, &site.world.mail()).await;
        }
        ensure!(code == 451, "the {} answered {code}", node.name);
    }
    tokio::time::sleep(plan.outage()).await;
    disks.iter().try_for_each(|disk| std::fs::remove_file(disk.0.join("ballast"))).context("cannot make room")?;
    site.settle().await
}
