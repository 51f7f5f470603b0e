//! The `[knowledge]` table: how sites are synced.

use std::time::Duration;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct KnowledgeSettings {
    /// The most pages that are synced from one site.
    pub max_pages: usize,
    #[serde(with = "humantime_serde")]
    pub page_delay: Duration,
    #[serde(with = "humantime_serde")]
    pub sync_every: Duration,
}

impl Default for KnowledgeSettings {
    fn default() -> Self {
        Self { max_pages: 500, page_delay: Duration::from_millis(200), sync_every: Duration::from_secs(24 * 3600) }
    }
}
