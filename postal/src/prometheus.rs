//! The Prometheus text format.

use std::fmt::Display;

/// Each sample has its labels, in braces or empty, and its value.
pub fn family(name: &str, help: &str, kind: &str, samples: impl IntoIterator<Item = (String, impl Display)>) -> String {
    let samples: String = samples.into_iter().map(|(labels, value)| format!("{name}{labels} {value}\n")).collect();
    format!("# HELP {name} {help}.\n# TYPE {name} {kind}\n{samples}")
}
