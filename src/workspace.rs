//! Where things are in a workspace folder.

pub(crate) mod contents;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use postal::files;

use crate::config::{self, Additions, Config};

/// The names of the environment variables that were loaded from `.secrets` rather than inherited.
static FROM_FILE: OnceLock<Vec<String>> = OnceLock::new();

#[derive(Clone)]
pub struct Workspace {
    root: PathBuf,
    /// The additional settings in `protege.toml`, as read when a gateway was opened on this workspace.
    additions: Arc<Additions>,
}

impl std::fmt::Debug for Workspace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Workspace").field(&self.root).finish()
    }
}

impl Workspace {
    pub fn at(root: &Path) -> Result<Self> {
        Ok(Self { root: std::path::absolute(root)?, additions: Arc::default() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn config_file(&self) -> PathBuf {
        self.root.join("protege.toml")
    }

    pub fn secrets_file(&self) -> PathBuf {
        self.root.join(".secrets")
    }

    pub fn personas(&self) -> PathBuf {
        self.root.join("personas")
    }

    pub fn certs(&self) -> PathBuf {
        self.root.join("certs")
    }

    pub fn maildir(&self) -> PathBuf {
        self.root.join("maildir")
    }

    pub fn memory(&self) -> PathBuf {
        self.root.join("memory")
    }

    pub fn memory_of(&self, persona: &str) -> PathBuf {
        self.memory().join(persona)
    }

    pub fn attachments_of(&self, persona: &str) -> PathBuf {
        self.memory_of(persona).join("attachments")
    }

    /// A running gateway watches this file.
    pub fn wake_file(&self) -> PathBuf {
        self.memory().join("wake")
    }

    /// Tells a running gateway, if there is one, that a command changed the store.
    pub fn wake_gateway(&self) -> Result<()> {
        std::fs::write(self.wake_file(), "\n").context("cannot tell the running gateway")
    }

    pub fn config(&self) -> Result<Config> {
        parse_optional(&self.config_file(), Config::parse)
    }

    pub(crate) fn read_additions(self) -> Result<Self> {
        let additions = parse_optional(&self.config_file(), |text| Ok(toml::from_str(text)?))?;
        Ok(Self { additions: Arc::new(additions), ..self })
    }

    pub(crate) fn additions(&self) -> &Additions {
        &self.additions
    }

    /// Loads `.secrets` into the environment. Call it before any thread starts. A variable that is already set wins.
    pub fn load_secrets(&self) -> Result<()> {
        let mut loaded = Vec::new();
        for (name, value) in self.secrets()?.into_iter().rev() {
            if std::env::var_os(&name).is_none_or(|set| set.is_empty()) {
                // SAFETY: the process has one thread so far, so nothing reads the environment meanwhile.
                unsafe { std::env::set_var(&name, value) };
                loaded.push(name);
            }
        }
        FROM_FILE.get_or_init(|| loaded);
        Ok(())
    }

    /// The variables that [`Self::load_secrets`] has set.
    pub fn loaded_secrets() -> &'static [String] {
        FROM_FILE.get().map_or(&[], Vec::as_slice)
    }

    /// Returns a secret's current value. `.secrets` is read each time, so replacing a token there needs no restart.
    pub fn secret(&self, name: &str) -> Result<String> {
        let name = name.trim();
        let value = match Self::inherited(name) {
            None => self.secrets()?.into_iter().rfind(|(known, _)| known == name).map(|(_, value)| value),
            inherited => inherited,
        };
        // The user may have given the secret instead of its name, and the error below would print it.
        let is_name = name.len() <= 64 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        anyhow::ensure!(is_name, "give the name of a variable that holds the secret, and not the secret");
        let value = value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        value.with_context(|| format!("{name} is not set; export it, or add it to .secrets"))
    }

    /// Returns the variable's value if it was inherited from the parent process. `.secrets` cannot override that.
    pub(crate) fn inherited(name: &str) -> Option<String> {
        let is_inherited = !Self::loaded_secrets().iter().any(|known| known == name);
        std::env::var(name).ok().filter(|value| is_inherited && !value.is_empty())
    }

    /// Writes a secret to `.secrets`, replacing any earlier value. The file is replaced atomically.
    pub(crate) fn keep_secret(&self, name: &str, value: &str) -> Result<()> {
        let line = format!("{name}='{value}'");
        let is_read_back = config::parse_secrets(&line).is_ok_and(|read| read == [(name.into(), value.into())]);
        anyhow::ensure!(is_read_back, "{name} cannot be written to .secrets");
        // Lock the workspace folder, because another process may be writing a secret at the same time.
        let turn = std::fs::File::open(&self.root).and_then(|folder| folder.lock().map(|()| folder));
        let file = std::fs::canonicalize(self.secrets_file()).unwrap_or(self.secrets_file());
        let before = read_or_empty(&file)?;
        let is_other = |old: &&str| !config::parse_secrets(old).is_ok_and(|read| read.iter().any(|(it, _)| it == name));
        let text: String = before.lines().filter(is_other).chain([&*line]).flat_map(|line| [line, "\n"]).collect();
        let written = files::write_secret(&file, text.as_bytes()).with_context(|| file.display().to_string());
        drop(turn);
        written
    }

    pub fn secrets(&self) -> Result<Vec<(String, String)>> {
        parse_optional(&self.secrets_file(), config::parse_secrets)
    }
}

/// A missing file reads as an empty one.
pub(crate) fn read_or_empty(path: &Path) -> Result<String> {
    match files::read_text(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        text => text.with_context(|| path.display().to_string()),
    }
}

fn parse_optional<T>(path: &Path, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    parse(&read_or_empty(path)?).with_context(|| path.display().to_string())
}
