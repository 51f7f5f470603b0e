//! A server under test: its folder, its process and its resource usage.

mod usage;
mod workspace;

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use testkit::free_port;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

pub use self::usage::cpu_of_family;

pub struct Node {
    pub name: &'static str,
    pub smtp: u16,
    pub http: u16,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub variables: Vec<(&'static str, OsString)>,
    /// The signal that `kill` sends. A program with child processes needs one that it can catch.
    pub ended_by: Signal,
    process: Option<Child>,
    scratch: TempDir,
}

impl Node {
    /// Creates the node's folder under `TMPDIR`, so that disk determines the cost of an fsync.
    pub fn new(name: &'static str, command: Vec<OsString>) -> Result<Self> {
        let (smtp, http, scratch) = (free_port(), free_port(), TempDir::new()?);
        let node =
            Self { name, smtp, http, command, variables: Vec::new(), ended_by: Signal::KILL, process: None, scratch };
        std::fs::create_dir(node.workspace())?;
        Ok(node)
    }

    pub fn workspace(&self) -> PathBuf {
        self.beside("workspace")
    }

    /// Returns a path next to the workspace, for the rig's own files.
    pub fn beside(&self, name: impl AsRef<Path>) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn spawn(&mut self) -> Result<()> {
        let (program, arguments) = self.command.split_first().context("no command")?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(self.workspace())
            .env("NO_PROXY", "127.0.0.1")
            .env_remove("PROTEGE_WORKSPACE");
        let log = File::create(self.beside("log"))?;
        command.envs(self.variables.clone()).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.process = Some(command.spawn().with_context(|| format!("cannot run {}", program.display()))?);
        Ok(())
    }

    /// Returns the time from the start of the process to its first SMTP greeting.
    pub async fn start(&mut self) -> Result<Duration> {
        let began = Instant::now();
        self.spawn()?;
        loop {
            if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", self.smtp)).await
                && stream.read_u8().await.is_ok()
            {
                return Ok(began.elapsed());
            }
            ensure!(self.is_running(), "the {} ended: {}", self.name, self.last_words());
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    pub fn pid(&self) -> Result<Pid> {
        self.process.as_ref().map(Pid::from_child).context("it does not run")
    }

    pub fn is_running(&mut self) -> bool {
        self.process.take_if(|process| !matches!(process.try_wait(), Ok(None)));
        self.process.is_some()
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = kill_process(Pid::from_child(&process), self.ended_by);
            let _ = process.wait();
        }
    }

    pub fn last_words(&self) -> String {
        let log = std::fs::read_to_string(self.beside("log")).unwrap_or_default();
        log.lines().skip(log.lines().count().saturating_sub(12)).collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
