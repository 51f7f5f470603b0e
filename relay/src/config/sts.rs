//! The `[mta_sts]` table: the policy that tells senders to verify this relay's certificate (RFC 8461).

use serde::{Deserialize, Serialize};

use super::Config;

const MAX_AGE_SECONDS: u32 = 7 * 86_400;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StsSettings {
    /// If no mode is set, no policy is served.
    #[serde(deserialize_with = "postal::settings::keyword")]
    mode: Option<Mode>,
    /// The MX hosts to list in the policy. The default is `hostname` alone.
    hosts: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Enforce,
    Testing,
    None,
}

impl Config {
    pub(crate) fn sts_policy(&self) -> Option<String> {
        let StsSettings { mode, hosts } = &self.mta_sts;
        let hosts = if hosts.is_empty() { &[self.hostname().into()][..] } else { hosts };
        let hosts: String = hosts.iter().map(|host| format!("mx: {}\r\n", host.trim().to_lowercase())).collect();
        Some(format!(
            "version: STSv1\r\nmode: {}\r\n{hosts}max_age: {MAX_AGE_SECONDS}\r\n",
            serde_json::json!(mode).as_str()?
        ))
    }
}
