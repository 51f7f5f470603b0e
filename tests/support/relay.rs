//! A relay for example.test in a workspace of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Client, Dns, Mailbox, free_port};

use super::{DOMAIN, Letter, Process, write_settings};

pub struct Relay {
    pub process: Option<Process>,
    /// Both stay the same when it starts again.
    pub port: u16,
    pub http_port: u16,
    pub dir: TempDir,
    /// Further environment for its commands.
    pub variables: BTreeMap<&'static str, PathBuf>,
    settings: BTreeMap<String, Value>,
}

impl Relay {
    pub fn new(smarthost: &Mailbox, dns: &Dns) -> Self {
        let (port, http_port) = (free_port(), free_port());
        let settings = json!({
            "mail_domain": DOMAIN,
            "smtp.listen": format!("127.0.0.1:{port}"),
            "http.listen": format!("127.0.0.1:{http_port}"),
            "outbound.smtp": smarthost.url(),
            "dns.servers": [dns.address()],
            "retry.first_delay": "50ms",
        });
        let (dir, settings) = (TempDir::new().unwrap(), serde_json::from_value(settings).unwrap());
        write_settings(&dir.path().join("relay.toml"), &settings);
        Self { process: None, port, http_port, dir, variables: BTreeMap::new(), settings }
    }

    /// Sets a key of relay.toml; null removes it.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.settings.insert(key.into(), value.into());
        write_settings(&self.dir.path().join("relay.toml"), &self.settings);
        self
    }

    pub fn start(mut self) -> Self {
        let greeting = self.dir.path().join("greeting");
        let log = File::options().create(true).append(true).open(self.dir.path().join("log")).unwrap();
        let read = |said: &str| serde_json::from_str::<Value>(said).ok();
        let (process, greeting) = Process::start(self.command(&["serve"]).stderr(log), &greeting, read);
        let port = |name: &str| greeting[name].as_str().unwrap().parse::<std::net::SocketAddr>().unwrap().port();
        assert_eq!((port("smtp"), port("http")), (self.port, self.http_port));
        self.process = Some(process);
        self
    }

    /// As `kill -9`.
    pub fn kill(mut self) -> Self {
        self.process = None;
        self
    }

    pub fn url(&self) -> String {
        format!("ws://127.0.0.1:{}/ws", self.http_port)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap_or_default()
    }

    /// `protege relay … --json`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_protege"));
        command.arg("relay").args(arguments).arg("--json").env("PROTEGE_WORKSPACE", self.dir.path());
        command.envs(&self.variables).env("NO_PROXY", "127.0.0.1").stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&stderr));
        serde_json::from_slice(&stdout).unwrap()
    }

    /// All output of a command that must fail.
    #[track_caller]
    pub fn fail(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(!status.success(), "{arguments:?} worked");
        String::from_utf8([stdout, stderr].concat()).unwrap()
    }

    /// Makes an account, and returns its invite.
    pub fn add_account(&self, name: &str, more: &[&str]) -> String {
        self.json(&[&["account", "add", name], more].concat())["invite"].as_str().unwrap().into()
    }

    /// The SMTP code that settled it.
    pub fn send(&self, letter: &Letter) -> u16 {
        let recipients: Vec<_> = letter.recipients.iter().map(String::as_str).collect();
        Client::connect_from(letter.source, self.port).mail(&letter.mail_from, &recipients, letter.raw())
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            log.lines().skip(log.lines().count().saturating_sub(30)).for_each(|line| eprintln!("relay: {line}"));
        }
    }
}
