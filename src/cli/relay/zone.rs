//! Prints a domain's records as a zone file, each with its current DNS status. The input is JSON, because that is what
//! a gateway receives from its relay.

use serde_json::Value;

use crate::cli::output::listed;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

pub fn records(all: &Value) -> String {
    let describe = |record: &Value| {
        let finding = match (text(&record["status"]), text(&record["detail"])) {
            ("unknown", why) => format!("cannot be looked up: {why}"),
            ("wrong", why) => format!("wrong: {why}"),
            (status, _) => status.into(),
        };
        let need = if record["required"] == false { " (optional)" } else { "" };
        format!("; {}{need}: {finding}\n{}\n\n", text(&record["purpose"]), text(&record["zoneLine"]))
    };
    items(all).map(describe).collect()
}

/// Formats a domain's state and records, followed by the totals of its DMARC and TLS reports.
pub fn domain(detail: &Value) -> String {
    let state = if detail["provenAt"].is_null() { "awaits its proof" } else { "is proven" };
    let catch_all = detail["catchAll"].as_str().map(|alias| format!(", and mail for unknown names goes to {alias}"));
    let mut zone = format!(
        "; {} {state}{}\n\n{}",
        text(&detail["name"]),
        catch_all.unwrap_or_default(),
        records(&detail["records"])
    );
    for (kind, label) in [("dmarc", "DMARC reports: mails"), ("tls", "TLS reports: connections")] {
        let reports = items(&detail["reports"]).filter(|report| report["kind"] == kind);
        let total =
            |field: &str| reports.clone().filter_map(|report| report[field].as_u64()).fold(0, u64::saturating_add);
        let causes = reports.clone().flat_map(|report| items(&report["causes"])).map(|cause| text(&cause[0]));
        let causes = listed(std::collections::BTreeSet::from_iter(causes).into_iter().take(10));
        if reports.clone().next().is_some() {
            let causes = if causes.is_empty() { causes } else { format!(" ({causes})") };
            zone += &format!("; {label} that passed: {}, that failed: {}{causes}\n", total("passed"), total("failed"));
        }
    }
    zone
}
