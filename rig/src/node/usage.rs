//! A process's resource usage, read from `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Node;

/// `USER_HZ`, which is the same on every Linux.
const TICK: Duration = Duration::from_millis(10);

/// Returns the CPU time of a process and its children, both running and exited.
pub fn cpu_of_family(pid: u32) -> Result<Duration> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))?;
    let living: Duration = children.split_whitespace().filter_map(|child| times(child.parse().ok()?, 2).ok()).sum();
    Ok(living + times(pid, 4)?)
}

/// Sums the first `count` of `utime`, `stime`, `cutime` and `cstime` in `/proc/PID/stat`.
fn times(pid: u32, count: usize) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(count);
    Ok(TICK * times.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

impl Node {
    fn proc(&self, file: &str) -> Result<String> {
        Ok(format!("/proc/{}/{file}", self.pid()?.as_raw_pid()))
    }

    /// Returns the process's user and system CPU time.
    pub fn cpu(&self) -> Result<Duration> {
        times(self.pid()?.as_raw_pid().unsigned_abs(), 2)
    }

    /// Returns a field of `/proc/PID/status`, such as `VmRSS`, in megabytes.
    pub fn megabytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(self.proc("status")?)?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
        Ok(value.context("no such field")?.parse::<f64>()? / 1024.0)
    }

    pub fn handles(&self) -> Result<usize> {
        Ok(fs::read_dir(self.proc("fd")?)?.count())
    }

    /// Returns the total size of the node's write-ahead logs.
    pub fn wal_megabytes(&self) -> f64 {
        let sizes = self.databases().into_iter().flat_map(|file| fs::metadata(file.with_extension("db-wal")));
        sizes.map(|wal| wal.len() as f64).sum::<f64>() / f64::from(1 << 20)
    }
}
