//! The place that Litestream copies databases to.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use url::Url;

use super::process::MISSING;

/// A folder, or a URL that Litestream understands, such as `s3://bucket/prefix`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Replica(Url);

impl FromStr for Replica {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let url = if text.starts_with('/') { Url::from_file_path(text).ok() } else { Url::parse(text).ok() };
        let url = url.filter(|url| url.scheme() == "file" || url.has_host());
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

/// Leaves out the parts of a URL that may hold a password.
impl std::fmt::Display for Replica {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0.host_str() {
            Some(host) => write!(f, "{}://{host}{}", self.0.scheme(), self.0.path()),
            None => f.write_str(self.0.path()),
        }
    }
}

impl Replica {
    /// Returns the URL at which the database with this name is kept.
    pub(super) fn url_of(&self, name: &str) -> String {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{name}", self.0.path().trim_end_matches('/')));
        url.into()
    }

    pub fn folder(&self) -> Option<PathBuf> {
        self.0.to_file_path().ok().filter(|_| self.0.scheme() == "file")
    }

    /// Restores one database as of a transaction, or else as of its latest. Returns false if the replica lacks it.
    pub async fn restore(&self, name: &str, transaction: Option<u64>, to: &Path) -> Result<bool> {
        let mut command = tokio::process::Command::new("litestream");
        command.args(["restore", "-if-replica-exists", "-o"]).arg(to);
        command.args(transaction.into_iter().flat_map(|id| ["-txid".into(), format!("{id:016x}")]));
        let run = command.arg(self.url_of(name)).kill_on_drop(true).output().await.context(MISSING)?;
        let output = [run.stdout, run.stderr].concat();
        ensure!(run.status.success(), "litestream cannot restore {name}: {}", String::from_utf8_lossy(&output).trim());
        Ok(to.exists())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_is_a_folder_or_a_url_and_shows_no_password() {
        let url = |typed: &str| typed.parse::<Replica>().map(|it| (it.url_of("hub.db"), it.to_string())).ok();
        assert_eq!(url(" /mnt/copy/ "), Some(("file:///mnt/copy/hub.db".into(), "/mnt/copy".into())));
        assert_eq!(url("sftp://a:b@host/x?y=z"), Some(("sftp://a:b@host/x/hub.db?y=z".into(), "sftp://host/x".into())));
        assert_eq!(["", "copy", "/mnt/my copy", "s3:bucket", "s3:/bucket"].map(url), [const { None }; 5]);
    }
}
