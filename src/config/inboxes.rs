//! The `[inboxes]` table: what other programs may do with a persona's mail.

use serde::Deserialize;
use url::Url;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct InboxSettings {
    /// How many recipients one API key may write to in any 24 hours.
    pub recipients_per_day: u32,
    /// Origins on private networks that the webhooks of limited keys may reach.
    pub allow_private: Vec<Url>,
}

impl Default for InboxSettings {
    fn default() -> Self {
        Self { recipients_per_day: 1000, allow_private: Vec::new() }
    }
}
