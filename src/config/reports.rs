//! The `[reports]` table.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ReportSettings {
    /// The admins are mailed last week's report on Monday.
    pub weekly: bool,
    /// The prices by model name.
    pub prices: BTreeMap<String, Price>,
}

/// The price of a million tokens. Any currency will do, as long as all prices use the same one.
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
