//! What receivers send back: complaints (RFC 5965), DMARC reports (RFC 7489) and TLS reports (RFC 8460).

use std::collections::BTreeMap;

use mail_auth::report::tlsrpt::{Policy, TlsReport};
use mail_auth::report::{DmarcResult, Feedback, FeedbackType, Record, Report};
use serde::{Deserialize, Serialize};

/// The maximum size of a report after decompression.
const LARGEST_REPORT: usize = 10 << 20;
const MAX_CAUSES: usize = 10;
const MAX_NAME_CHARS: usize = 200;

/// What one report says of one domain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    pub domain: String,
    /// `dmarc`, which counts mails, or `tls`, which counts connections.
    pub kind: String,
    pub id: String,
    pub passed: u64,
    pub failed: u64,
    /// The most common source addresses of failed mail, or reasons for TLS failures, each with its count.
    pub causes: Vec<(String, u64)>,
}

/// Summarises the DMARC or TLS report in a mail. Returns an empty list if the mail holds no readable report.
pub fn summaries(raw: &[u8]) -> Vec<Summary> {
    if let Ok(report) = Report::parse_rfc5322(raw, LARGEST_REPORT) {
        let passes = |row: &&Record| [row.dmarc_dkim_result(), row.dmarc_spf_result()].contains(&DmarcResult::Pass);
        let (passed, failed): (Vec<_>, Vec<_>) = report.records().iter().partition(passes);
        let total = |rows: &[&Record]| rows.iter().map(|row| u64::from(row.count())).sum();
        let source = |row: &&Record| (row.source_ip().map_or("unknown".into(), |ip| ip.to_string()), row.count());
        let counts = (total(&passed), total(&failed));
        return vec![summary("dmarc", report.domain(), report.report_id(), counts, failed.iter().map(source))];
    }
    let Ok(report) = TlsReport::parse_rfc5322(raw, LARGEST_REPORT) else { return Vec::new() };
    let of_policy = |(place, Policy { policy, summary: counts, failure_details }): (usize, &Policy)| {
        let name = |kind| serde_json::json!(kind).as_str().unwrap_or("other").to_owned();
        let causes = failure_details.iter().map(|it| (name(&it.result_type), it.failed_session_count));
        let counts = (counts.total_success.into(), counts.total_failure.into());
        summary("tls", &policy.policy_domain, &format!("{place} {}", report.report_id), counts, causes)
    };
    report.policies.iter().enumerate().take(MAX_CAUSES).map(of_policy).collect()
}

fn summary(
    kind: &str,
    domain: &str,
    id: &str,
    (passed, failed): (u64, u64),
    all: impl Iterator<Item = (String, u32)>,
) -> Summary {
    let mut counts = BTreeMap::<String, u64>::new();
    all.for_each(|(cause, count)| *counts.entry(cause).or_default() += u64::from(count));
    let mut causes = Vec::from_iter(counts);
    causes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    causes.truncate(MAX_CAUSES);
    let plain = |text: &str| text.trim().chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect::<String>();
    Summary { domain: plain(domain).to_lowercase(), kind: kind.into(), id: plain(id), passed, failed, causes }
}

/// Returns the quoted part of the original mail, if `raw` is a complaint about abuse, fraud or a virus.
pub fn complained_of(raw: &[u8]) -> Option<String> {
    let report = Feedback::parse_rfc5322(raw).ok()?;
    let is_complaint =
        matches!(report.feedback_type(), FeedbackType::Abuse | FeedbackType::Fraud | FeedbackType::Virus);
    report.headers().or(report.message()).filter(|_| is_complaint).map(Into::into)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn mail(media_type: &str, body: &str) -> Vec<u8> {
        format!("From: a@b.test\r\nContent-Type: {media_type}\r\n\r\n{body}").into_bytes()
    }

    proptest! {
        #![proptest_config(testkit::seeded(64))]

        #[test]
        fn each_mail_of_a_dmarc_report_is_counted_once_and_a_cut_report_is_harmless(
            rows in prop::collection::vec((any::<u32>(), any::<bool>(), 0..20u8), 0..30), cut in 0..2000usize
        ) {
            let row = |(count, passes, host): &(u32, bool, u8)| format!(
                "<record><row><source_ip>192.0.2.{host}</source_ip><count>{count}</count><policy_evaluated>\
                 <dkim>{}</dkim><spf>fail</spf></policy_evaluated></row></record>",
                if *passes { "pass" } else { "fail" }
            );
            let raw = mail("application/xml", &format!(
                "<feedback><report_metadata><report_id>1</report_id></report_metadata>\
                 <policy_published><domain>A.test</domain></policy_published>{}</feedback>",
                rows.iter().map(row).collect::<String>()
            ));
            let total = |passes| rows.iter().filter(|row| row.1 == passes).map(|row| u64::from(row.0)).sum::<u64>();
            let found = summaries(&raw).remove(0);
            prop_assert_eq!((&*found.domain, found.passed, found.failed), ("a.test", total(true), total(false)));
            prop_assert!(found.causes.len() <= MAX_CAUSES && summaries(&raw[..cut.min(raw.len())]).len() <= 1);
        }
    }
}
