//! The `[accounts]` table: what an account may do unless the operator has set otherwise for it.

use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccountSettings {
    /// These three default to a multiple of what `[limits]` gives one key.
    pub mail_per_day: Option<u32>,
    pub cold_per_day: Option<u32>,
    pub quota_bytes: Option<u64>,
    /// How long a new account's daily allowances take to reach their full size.
    #[serde(with = "humantime_serde")]
    pub warm_up: Duration,
    /// So many of each within 24 hours pause an account.
    pub bounces: u32,
    pub complaints: u32,
    pub spam: u32,
    /// Domains whose complaints count even if they are about a reply.
    pub feedback_from: Vec<String>,
    /// For how long a gateway may have copies of its mail kept for its standby.
    #[serde(with = "humantime_serde")]
    pub longest_keep: Duration,
    /// At the shared domain.
    pub reserved_names: Vec<String>,
}

impl Default for AccountSettings {
    fn default() -> Self {
        Self {
            mail_per_day: None,
            cold_per_day: None,
            quota_bytes: None,
            warm_up: Duration::from_hours(5 * 24),
            bounces: 10,
            complaints: 3,
            spam: 5,
            feedback_from: Vec::new(),
            longest_keep: Duration::from_hours(48),
            reserved_names: vec!["*".into()],
        }
    }
}
