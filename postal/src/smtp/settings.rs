//! The `[smtp]` table of both configuration files.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: SocketAddr,
    /// In bytes.
    #[serde(deserialize_with = "positive")]
    pub max_message_size: usize,
    #[serde(deserialize_with = "positive")]
    pub max_recipients: usize,
    #[serde(deserialize_with = "positive")]
    pub max_connections: usize,
    #[serde(deserialize_with = "positive")]
    pub max_connections_per_ip: usize,
    /// The rate limit for one client IP address.
    #[serde(deserialize_with = "positive")]
    pub mails_per_minute: u32,
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 2525).into(),
            max_message_size: 35_000_000,
            max_recipients: 100,
            max_connections: 2048,
            max_connections_per_ip: 100,
            mails_per_minute: 600,
            // RFC 5321 §4.5.3.2.7.
            idle_timeout: Duration::from_secs(300),
            tls_cert: None,
            tls_key: None,
        }
    }
}

impl Settings {
    /// Returns the paths of the operator's certificate and key, if configured. Relative paths start at `workspace`.
    pub fn tls_files(&self, workspace: &Path) -> io::Result<Option<(PathBuf, PathBuf)>> {
        match (&self.tls_cert, &self.tls_key) {
            (Some(certificate), Some(key)) => Ok(Some((workspace.join(certificate), workspace.join(key)))),
            (None, None) => Ok(None),
            _ => Err(io::Error::other("smtp.tls_cert and smtp.tls_key go together: set both or neither")),
        }
    }
}

/// Rejects 0. Other programs often read 0 as "no limit", but here it would refuse all mail.
fn positive<'de, D: Deserializer<'de>, T: TryFrom<u32>>(deserializer: D) -> Result<T, D::Error> {
    let number = Some(u32::deserialize(deserializer)?).filter(|number| *number > 0);
    number.and_then(|number| number.try_into().ok()).ok_or_else(|| D::Error::custom("must be at least 1"))
}
