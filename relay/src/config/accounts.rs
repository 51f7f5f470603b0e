//! The `[accounts]` table: the default limits of an account, and the thresholds for pausing it.

use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccountSettings {
    /// These three limits default to a multiple of what `[limits]` gives one key.
    pub mail_per_day: Option<u32>,
    pub cold_per_day: Option<u32>,
    pub quota_bytes: Option<u64>,
    /// How long a new account's daily allowances take to reach their full size.
    #[serde(with = "humantime_serde")]
    pub warm_up: Duration,
    /// The numbers of bounces, complaints or spam mails within 24 hours that pause an account.
    pub bounces: u32,
    pub complaints: u32,
    pub spam: u32,
    /// Domains whose complaints count against an account even if the reported mail was a reply.
    pub feedback_from: Vec<String>,
    /// The longest time for which the relay keeps copies of a gateway's mail for its standby.
    #[serde(with = "humantime_serde")]
    pub longest_keep: Duration,
    /// Aliases that are reserved at the shared domain. `*` stands for the built-in list.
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
