//! A persona's rules and procedures.

use crate::cli::report::Report;
use crate::gateway::Gateway;
use crate::harness::procedure_faults;
use crate::persona::Persona;
use crate::rules::{self, Rules};

pub async fn check(report: &mut Report, gateway: &Gateway, persona: &Persona) {
    for (file, fault) in procedure_faults(persona) {
        report.fault(
            "procedures",
            format!("{file} of {}: {fault}", persona.label()),
            "correct it; until then no prompt gets it",
        );
    }
    match Rules::of(persona) {
        Err(error) => report.fault("rules", error, "until it is corrected, replies wait for approval"),
        Ok(rules) => {
            for fault in rules::faults(gateway, persona, &rules).await.unwrap_or_default() {
                report.fault("rules", format!("{}: {fault}", persona.label()), "correct rules.toml");
            }
        }
    }
}
