//! The `[reports]` table.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ReportSettings {
    /// The admins are mailed last week's report on Monday.
    pub weekly: bool,
    /// By the model's name.
    pub prices: BTreeMap<String, Price>,
}

/// For a million tokens, in any one currency.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Price {
    pub input: f64,
    pub output: f64,
}

impl Default for ReportSettings {
    fn default() -> Self {
        Self { weekly: true, prices: BTreeMap::new() }
    }
}
