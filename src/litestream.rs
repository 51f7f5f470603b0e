//! Runs Litestream, which copies SQLite files to a replica, and tells it over its socket which files to copy and when.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

/// Inside `memory/`. It holds Litestream's configuration and socket, and the databases that exist only for the replica.
pub(crate) const FOLDER: &str = ".standby";
/// Litestream keeps its working files beside each database, in a hidden folder whose name ends like this.
pub(crate) const WORKING_SUFFIX: &str = "-litestream";
const SOCKET: &str = "socket";
const MISSING: &str = "cannot run `litestream`; install version 0.5.10 or later";
const START_TIME: Duration = Duration::from_secs(20);
/// The first copy of a large database can take long.
const SYNC_SECONDS: u32 = 3600;

/// A folder, or a URL that Litestream understands, such as `s3://bucket/prefix`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Replica(Url);

impl FromStr for Replica {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let url = if text.starts_with('/') { Url::from_file_path(text).ok() } else { Url::parse(text).ok() };
        let url = url.filter(|url| !url.cannot_be_a_base());
        let url = url.context("a replica is a folder's whole path, or a URL such as s3://bucket/prefix")?;
        // Litestream does not decode a folder's URL, and would write somewhere else.
        let is_plain = url.scheme() != "file" || !url.path().contains('%');
        ensure!(is_plain, "a replica's path can hold no spaces and no letters outside ASCII");
        Ok(Self(url))
    }
}

impl TryFrom<String> for Replica {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// It leaves out the parts of a URL that may hold a password.
impl std::fmt::Display for Replica {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0.host_str() {
            Some(host) => write!(f, "{}://{host}{}", self.0.scheme(), self.0.path()),
            None => f.write_str(self.0.path()),
        }
    }
}

impl Replica {
    /// Where the database with this name is kept.
    fn url_of(&self, name: &str) -> String {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{name}", self.0.path().trim_end_matches('/')));
        url.into()
    }

    pub fn folder(&self) -> Option<PathBuf> {
        self.0.to_file_path().ok().filter(|_| self.0.scheme() == "file")
    }

    /// Restores one database as of a transaction, or else as of its latest. False if the replica does not have it.
    pub async fn restore(&self, name: &str, transaction: Option<u64>, to: &Path) -> Result<bool> {
        let mut command = tokio::process::Command::new("litestream");
        command.args(["restore", "-if-replica-exists", "-o"]).arg(to);
        command.args(transaction.into_iter().flat_map(|id| ["-txid".into(), format!("{id:016x}")]));
        let run = command.arg(self.url_of(name)).kill_on_drop(true).output().await.context(MISSING)?;
        let said = [run.stdout, run.stderr].concat();
        ensure!(run.status.success(), "litestream cannot restore {name}: {}", String::from_utf8_lossy(&said).trim());
        Ok(to.exists())
    }
}

/// A running `litestream replicate`, which ends when this is dropped.
pub(crate) struct Litestream {
    replica: Replica,
    control: Control,
    stop: mpsc::Sender<()>,
    supervisor: Option<std::thread::JoinHandle<()>>,
}

impl Litestream {
    /// Litestream wants one database in its configuration, which is `first`. Others are added as they are synced.
    pub async fn start(folder: &Path, replica: &Replica, (name, first): (&str, &Path)) -> Result<Self> {
        let (file, socket) = (folder.join("litestream.yml"), folder.join(SOCKET));
        let settings = json!({
            "socket": {"enabled": true, "path": socket},
            "logging": {"level": "error", "type": "json", "stderr": true},
            "dbs": [{"path": first, "replica": {"url": replica.url_of(name)}}],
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
        let (control, began) = (Control::at(folder)?, Instant::now());
        let running = Self { replica: replica.clone(), control, stop, supervisor: Some(supervisor) };
        while let Err(error) = tokio::net::UnixStream::connect(&socket).await {
            let may_yet_start = began.elapsed() < START_TIME && error.kind() != std::io::ErrorKind::InvalidInput;
            ensure!(may_yet_start, "litestream does not answer at {}: {error}", socket.display());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(running)
    }

    /// Returns once the replica has all that is committed in `file`, and gives the id of its last transaction.
    pub async fn sync(&self, name: &str, file: &Path) -> Result<u64> {
        self.control.ask("register", json!({"path": file, "replica_url": self.replica.url_of(name)})).await?;
        let synced = self.control.ask("sync", json!({"path": file, "wait": true, "timeout": SYNC_SECONDS})).await?;
        synced["replicated_txid"].as_u64().context("litestream names no transaction")
    }

    pub async fn forget(&self, file: &Path) -> Result<()> {
        self.control.ask("unregister", json!({"path": file})).await.map(drop)
    }
}

impl Drop for Litestream {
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

struct Control(reqwest::Client);

impl Control {
    fn at(folder: &Path) -> Result<Self> {
        Ok(Self(reqwest::Client::builder().no_proxy().unix_socket(folder.join(SOCKET)).build()?))
    }

    async fn ask(&self, action: &str, request: Value) -> Result<Value> {
        let response = self.0.post(format!("http://litestream/{action}")).json(&request).send().await;
        let answer: Value = response.context("litestream does not answer")?.json().await?;
        match answer["error"].as_str() {
            Some(error) => bail!("litestream: {error}"),
            None => Ok(answer),
        }
    }
}

/// Whoever holds the returned lock decides which databases Litestream has open.
pub(crate) async fn take_turn(folder: &Path) -> Result<File> {
    let lock = File::open(folder)?;
    Ok(tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??)
}

/// Has Litestream close `database`, and deletes its working files, until the returned lock is dropped.
///
/// Litestream holds a read lock that keeps SQLite from emptying the write-ahead log, where deleted rows linger.
pub(crate) async fn release(database: &Path) -> Result<Option<File>> {
    let mut folders = database.ancestors().skip(1).take(2).map(|above| above.join(FOLDER));
    let Some(folder) = folders.find(|folder| folder.is_dir()) else { return Ok(None) };
    let turn = take_turn(&folder).await?;
    if tokio::net::UnixStream::connect(folder.join(SOCKET)).await.is_ok() {
        Control::at(&folder)?.ask("unregister", json!({"path": database})).await?;
    }
    let name = database.file_name().unwrap_or_default().display();
    let working_files = database.with_file_name(format!(".{name}{WORKING_SUFFIX}"));
    if working_files.exists() {
        fs::remove_dir_all(working_files)?;
    }
    Ok(Some(turn))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_is_a_folder_or_a_url_and_shows_no_password() {
        let url = |typed: &str| typed.parse::<Replica>().map(|it| (it.url_of("hub.db"), it.to_string())).ok();
        assert_eq!(url(" /mnt/copy/ "), Some(("file:///mnt/copy/hub.db".into(), "/mnt/copy/".into())));
        assert_eq!(url("sftp://a:b@host/x?y=z"), Some(("sftp://a:b@host/x/hub.db?y=z".into(), "sftp://host/x".into())));
        assert_eq!(["", "copy", "/mnt/my copy", "s3:bucket"].map(url), [None, None, None, None]);
    }
}
