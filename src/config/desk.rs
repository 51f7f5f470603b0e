//! The `[desk]` table: when threads are resolved or members reminded, and how members log in.

use std::time::Duration;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DeskSettings {
    #[serde(with = "humantime_serde")]
    pub resolve_after: Duration,
    /// The business time after which an open thread causes a reminder. The admins are told after twice as long.
    #[serde(with = "humantime_serde")]
    pub remind_after: Duration,
    pub sign_in: Option<SignIn>,
}

/// An OpenID provider at which members can log in.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SignIn {
    pub issuer: url::Url,
    pub client_id: String,
    pub client_secret_env: String,
}

impl Default for DeskSettings {
    fn default() -> Self {
        Self { resolve_after: Duration::from_hours(3 * 24), remind_after: Duration::from_hours(4), sign_in: None }
    }
}
