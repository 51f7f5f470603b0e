//! Drives the real binary from outside, on loopback: docs/performance.md and docs/reliability.md give the methods.

pub mod faults;
mod ledger;
pub mod load;
mod mail;
mod model;
mod node;
mod sender;
mod sink;
mod world;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Polls until `check` holds. The deadline is only there to end a run that would otherwise hang.
async fn until(what: &str, mut check: impl FnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    while !check() {
        ensure!(began.elapsed() < Duration::from_secs(180), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}

/// Runs `work` on a single thread, which leaves the other cores to the servers being measured.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
