//! What `doctor` finds.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::output::{Output, listed};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Warning,
    Fault,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Verdict,
    detail: String,
    fix: Option<String>,
}

#[derive(Default)]
pub struct Report(Vec<Finding>);

impl Report {
    pub fn ok(&mut self, check: &'static str, detail: impl ToString) {
        self.0.push(Finding { check, status: Verdict::Ok, detail: detail.to_string(), fix: None });
    }

    pub fn warn(&mut self, check: &'static str, detail: impl ToString, fix: impl ToString) {
        self.0.push(Finding {
            check,
            status: Verdict::Warning,
            detail: detail.to_string(),
            fix: Some(fix.to_string()),
        });
    }

    pub fn fault(&mut self, check: &'static str, detail: impl std::fmt::Display, fix: impl ToString) {
        let detail = format!("{detail:#}").trim_end().into();
        self.0.push(Finding { check, status: Verdict::Fault, detail, fix: Some(fix.to_string()) });
    }

    pub fn judge(&mut self, check: &'static str, result: Result<impl ToString>, fix: &str) {
        match result {
            Ok(detail) => self.ok(check, detail),
            Err(error) => self.fault(check, error, fix),
        }
    }

    /// Prints the report, and returns an error if any finding is a fault.
    pub fn deliver(self, out: Output) -> Result<()> {
        out.show(&self.0, || self.0.iter().map(describe).collect())?;
        let faults = self.0.iter().filter(|finding| finding.status == Verdict::Fault);
        let faults: Vec<_> = faults.map(|finding| finding.check).collect();
        ensure!(faults.is_empty(), "faults found in: {}", listed(faults));
        Ok(())
    }
}

fn describe(Finding { check, status, detail, fix }: &Finding) -> String {
    let mark = match status {
        Verdict::Ok => "ok",
        Verdict::Warning => "warning",
        Verdict::Fault => "FAULT",
    };
    let fix = fix.as_ref().map(|fix| format!("{:18}fix: {fix}\n", "")).unwrap_or_default();
    format!("{mark:8}{check:10}{detail}\n{fix}")
}
