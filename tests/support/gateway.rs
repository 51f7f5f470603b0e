//! A workspace with one persona, `support`, wired to a fresh loopback world.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Client, Delivery, Dns, Mailbox, until};

use super::{DOMAIN, Letter, Model, OWNER, Process, holds, write_settings};

pub struct Gateway {
    pub process: Option<Process>,
    pub model: Model,
    pub mailbox: Mailbox,
    pub dns: Dns,
    /// The id of `support`.
    pub persona: String,
    /// Both are known once it has started.
    pub port: u16,
    pub http_port: u16,
    pub dir: PathBuf,
    pub scratch: TempDir,
    /// Further environment for its commands.
    pub variables: BTreeMap<&'static str, PathBuf>,
    settings: BTreeMap<String, Value>,
}

impl Gateway {
    pub fn new() -> Self {
        let mut gateway = Self::empty();
        gateway.persona = gateway.create("Support", "support");
        gateway
    }

    /// Without a persona.
    pub fn empty() -> Self {
        let (model, mailbox, dns, scratch) = (Model::start(), Mailbox::start(), Dns::start(), TempDir::new().unwrap());
        let settings = json!({
            "mail_domain": DOMAIN,
            "owner": OWNER,
            "smtp.listen": "127.0.0.1:0",
            "http.listen": "127.0.0.1:0",
            "outbound.smtp": mailbox.url(),
            "dns.servers": [dns.address()],
            "model.provider": "openai",
            "model.name": "mock",
            "model.base_url": model.url(),
            "retry.first_delay": "50ms",
            "memory.synthesis": false,
            "identities.announce": false,
        });
        let dir = scratch.path().join("workspace");
        fs::create_dir(&dir).unwrap();
        let ((persona, variables), settings) = (Default::default(), serde_json::from_value(settings).unwrap());
        let gateway = Self {
            process: None,
            model,
            mailbox,
            dns,
            persona,
            port: 0,
            http_port: 0,
            dir,
            scratch,
            variables,
            settings,
        };
        gateway.write_config();
        gateway
    }

    pub fn started() -> Self {
        Self::new().start()
    }

    /// Sets a key of protege.toml; null removes it.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.settings.insert(key.into(), value.into());
        self.write_config();
        self
    }

    fn write_config(&self) {
        write_settings(&self.dir.join("protege.toml"), &self.settings);
    }

    pub fn start(mut self) -> Self {
        let greeting = self.scratch.path().join("greeting");
        let log = File::options().create(true).append(true).open(self.scratch.path().join("log")).unwrap();
        let read = |said: &str| serde_json::from_str::<Value>(said).ok();
        let (process, greeting) = Process::start(self.command(&["serve", "--json"]).stderr(log), &greeting, read);
        let port = |name: &str| greeting[name].as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap();
        (self.port, self.http_port, self.process) = (port("smtp"), port("http"), Some(process));
        self
    }

    /// As `kill -9`.
    pub fn kill(mut self) -> Self {
        self.process = None;
        self
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.scratch.path().join("log")).unwrap_or_default()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_protege"));
        command.args(arguments).env("PROTEGE_WORKSPACE", &self.dir).env("NO_PROXY", "127.0.0.1").stdin(Stdio::null());
        command.envs(&self.variables);
        command
    }

    /// Standard output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// All output of a command that must fail.
    #[track_caller]
    pub fn fail(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(!status.success(), "{arguments:?} succeeded");
        String::from_utf8([stdout, stderr].concat()).unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[arguments, &["--json"]].concat())).unwrap()
    }

    #[track_caller]
    pub fn list(&self, arguments: &[&str]) -> Vec<Value> {
        serde_json::from_value(self.json(arguments)).unwrap()
    }

    /// Makes a persona and returns its id.
    pub fn create(&self, name: &str, alias: &str) -> String {
        self.json(&["persona", "create", name, "--alias", alias])["personaId"].as_str().unwrap().into()
    }

    /// A file of `support`.
    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.join("personas").join(&self.persona).join(name)
    }

    /// Sets a key in the persona.json of `support`.
    pub fn set_profile(&self, key: &str, value: Value) {
        let mut profile: Value = serde_json::from_slice(&fs::read(self.file("persona.json")).unwrap()).unwrap();
        profile[key] = value;
        postal::files::write_atomic(&self.file("persona.json"), profile.to_string().as_bytes()).unwrap();
    }

    /// The SMTP code that settled it.
    pub fn send(&self, letter: &Letter) -> u16 {
        let recipients: Vec<_> = letter.recipients.iter().map(String::as_str).collect();
        Client::connect_from(letter.source, self.port).mail(&letter.mail_from, &recipients, letter.raw())
    }

    /// Sends it, and returns the next mail that `reader` gets.
    #[track_caller]
    pub fn ask_for(&self, reader: &str, letter: &Letter) -> Delivery {
        let before = self.mailbox.to(reader).len();
        assert_eq!(self.send(letter), 250);
        self.mailbox.wait_for(reader, before + 1)
    }

    #[track_caller]
    pub fn ask(&self, letter: &Letter) -> Delivery {
        self.ask_for(&letter.mail_from, letter)
    }

    /// Sends it, and waits until the model has been asked about it.
    #[track_caller]
    pub fn ask_stalled(&self, letter: &Letter) {
        let marker = super::word();
        assert_eq!(self.send(&letter.clone().header("Subject", &marker)), 250);
        until("the model to be asked", || self.model.prompt_with(&marker));
    }

    /// The status and body of an HTTP GET.
    pub fn get(&self, path: &str) -> (u16, String) {
        let fetched = super::http::fetch("GET", &self.url(path), &[], String::new());
        (fetched.status, fetched.text)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.http_port)
    }

    /// The workspace's files that hold `text`, in any letter case.
    pub fn files_holding(&self, text: &str) -> Vec<String> {
        let holds = |bytes: Vec<u8>| {
            memchr::memmem::find(&bytes.to_ascii_lowercase(), text.to_lowercase().as_bytes()).is_some()
        };
        let files = walkdir::WalkDir::new(&self.dir).into_iter().flatten();
        files
            .filter(|file| fs::read(file.path()).is_ok_and(holds))
            .map(|file| file.path().display().to_string())
            .collect()
    }

    /// Waits until nothing is left to answer or to send, so that a test can say what did not happen.
    #[track_caller]
    pub fn settle(&self) {
        until("the queue to empty", || {
            let queue = &self.json(&["status"])["queue"];
            holds(queue["toAnswer"] == 0 && queue["toSend"] == 0)
        });
    }

    /// Waits for an entry of the queue. The direction matters: a notice to the owner passes through as "waiting" too.
    #[track_caller]
    pub fn queued(&self, direction: &str, state: &str) -> String {
        let is_it = |entry: &Value| entry["direction"] == direction && entry["state"] == state;
        until(state, || self.list(&["queue", "list"]).into_iter().find(is_it))["id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn await_failed_attempt(&self) {
        until("an attempt to fail", || holds(self.list(&["queue", "list"]).iter().any(|it| it["detail"].is_string())));
    }

    /// The owner's mail whose subject holds `text`.
    pub fn notices(&self, text: &str) -> Vec<Delivery> {
        self.mailbox.to(OWNER).into_iter().filter(|mail| mail.header("Subject").unwrap().contains(text)).collect()
    }

    /// The messages of the most recently active thread.
    pub fn last_thread(&self) -> Vec<Value> {
        let id = self.list(&["thread", "list"])[0]["id"].as_str().unwrap().to_owned();
        self.json(&["thread", "show", &id])["messages"].as_array().unwrap().clone()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "{}",
                log.lines().rev().take(40).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join("\n")
            );
        }
    }
}
