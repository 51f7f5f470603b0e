//! One `litestream replicate` process, and the socket over which it takes orders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::Replica;

pub(super) const MISSING: &str = "cannot run `litestream`; install version 0.5.10 or later";
pub(super) const SOCKET: &str = "socket";
const START_TIME: Duration = Duration::from_secs(20);
/// Litestream has no switch for its checkpoints, so they are set to a length that no log reaches.
const NEVER: u32 = 1 << 30;

/// The process is killed when this is dropped.
pub(super) struct Process {
    stop: mpsc::Sender<()>,
    supervisor: Option<std::thread::JoinHandle<()>>,
}

impl Process {
    /// Starts Litestream on `databases`, given by their names in the replica. It reads one only when it is asked to.
    pub async fn start(folder: &Path, replica: &Replica, databases: &BTreeMap<String, PathBuf>) -> Result<Self> {
        let (file, socket) = (folder.join("litestream.yml"), folder.join(SOCKET));
        let database = |(name, path): (&String, &PathBuf)| {
            json!({
                "path": path,
                "replica": {"url": replica.url_of(name)},
                "monitor-interval": "0s",
                "checkpoint-interval": "0s",
                "min-checkpoint-page-count": NEVER,
                "truncate-page-n": NEVER,
            })
        };
        let settings = json!({
            "socket": {"enabled": true, "path": socket},
            "logging": {"level": "error", "type": "json", "stderr": true},
            "dbs": databases.iter().map(database).collect::<Vec<_>>(),
        });
        postal::files::write_secret(&file, serde_norway::to_string(&settings)?.as_bytes())?;
        let mut command = Command::new("litestream");
        command.args(["replicate", "-no-expand-env", "-config"]).arg(file).stdin(Stdio::null()).stdout(Stdio::null());
        end_with_parent(&mut command);
        let ((stop, stopped), (report, spawned)) = (mpsc::channel(), tokio::sync::oneshot::channel());
        // The kernel ends the child with the thread that started it, so that thread must last.
        let supervisor = std::thread::spawn(move || match command.spawn() {
            Ok(mut child) => drop((report.send(Ok(())), stopped.recv(), child.kill(), child.wait())),
            Err(error) => drop(report.send(Err(error))),
        });
        spawned.await?.context(MISSING)?;
        let (running, began) = (Self { stop, supervisor: Some(supervisor) }, Instant::now());
        while let Err(error) = tokio::net::UnixStream::connect(&socket).await {
            let may_yet_start = began.elapsed() < START_TIME && error.kind() != std::io::ErrorKind::InvalidInput;
            ensure!(may_yet_start, "litestream does not answer at {}: {error}", socket.display());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(running)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        self.supervisor.take().map(std::thread::JoinHandle::join);
    }
}

/// A Litestream that outlived a killed gateway would write to the replica beside the next one.
fn end_with_parent(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // Ctrl-C must not reach it, since the gateway needs it for a last sync.
    command.process_group(0);
    #[cfg(target_os = "linux")]
    // SAFETY: this makes one system call, and allocates nothing.
    unsafe {
        use rustix::process::{Signal, set_parent_process_death_signal};
        command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?));
    }
}

pub(super) struct Control(reqwest::Client);

impl Control {
    pub fn at(folder: &Path) -> Result<Self> {
        // No connection is kept, since the process behind the socket is replaced now and then.
        let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0);
        Ok(Self(client.unix_socket(folder.join(SOCKET)).build()?))
    }

    pub async fn ask(&self, action: &str, request: Value) -> Result<Value> {
        let response = self.0.post(format!("http://litestream/{action}")).json(&request).send().await;
        let answer: Value = response.context("litestream does not answer")?.json().await?;
        match answer["error"].as_str() {
            Some(error) => bail!("litestream: {error}"),
            None => Ok(answer),
        }
    }
}
