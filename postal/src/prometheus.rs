//! The Prometheus text format.

use std::fmt::Display;

/// Renders one metric family. Each sample is a pair of labels (in braces, or an empty string) and a value.
pub fn family(name: &str, help: &str, kind: &str, samples: impl IntoIterator<Item = (String, impl Display)>) -> String {
    let samples: String = samples.into_iter().map(|(labels, value)| format!("{name}{labels} {value}\n")).collect();
    format!("# HELP {name} {help}.\n# TYPE {name} {kind}\n{samples}")
}
