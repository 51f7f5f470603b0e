//! Where things are in a workspace folder.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use postal::files;

use crate::config::{self, Config};

#[derive(Clone, Debug)]
pub struct Workspace(PathBuf);

impl Workspace {
    pub fn at(root: &Path) -> Result<Self> {
        Ok(Self(std::path::absolute(root)?))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn config_file(&self) -> PathBuf {
        self.0.join("protege.toml")
    }

    pub fn secrets_file(&self) -> PathBuf {
        self.0.join(".secrets")
    }

    pub fn personas(&self) -> PathBuf {
        self.0.join("personas")
    }

    pub fn certs(&self) -> PathBuf {
        self.0.join("certs")
    }

    pub fn maildir(&self) -> PathBuf {
        self.0.join("maildir")
    }

    pub fn memory(&self) -> PathBuf {
        self.0.join("memory")
    }

    pub fn memory_of(&self, persona: &str) -> PathBuf {
        self.memory().join(persona)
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

    pub fn secrets(&self) -> Result<Vec<(String, String)>> {
        parse_optional(&self.secrets_file(), config::parse_secrets)
    }
}

/// A missing file reads as an empty one.
fn parse_optional<T>(path: &Path, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    match files::read_text(path) {
        Ok(text) => parse(&text),
        Err(error) if error.kind() == io::ErrorKind::NotFound => parse(""),
        Err(error) => Err(error.into()),
    }
    .with_context(|| path.display().to_string())
}
