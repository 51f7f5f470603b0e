//! Checks for undeclared contact forms, and for settings that undermine the declared forwarders.

use crate::cli::report::Report;
use crate::config::Unproven;
use crate::gateway::Gateway;
use crate::identity;

const FORMS_LISTED: usize = 5;

pub async fn check(report: &mut Report, gateway: &Gateway) {
    let (config, forwarders) = (&gateway.config, &gateway.additions().senders.forwarders);
    for form in identity::undeclared_forms(gateway).await.unwrap_or_default().iter().take(FORMS_LISTED) {
        report.warn("senders", identity::describe_form(form), "add it to senders.forwarders; see docs/forwarders.md");
    }
    if let Some(owner) = config.owner.as_ref().filter(|owner| forwarders.names(owner)) {
        let detail = format!("a form sends as {owner}, and its mail has the owner's rights if it leaves out Reply-To");
        report.warn("senders", detail, "give the form an address of its own");
    }
    if forwarders.iter().next().is_some() && config.senders.unproven != Unproven::Answer {
        let detail = "most people behind a forwarder are unproven, and senders.unproven holds or refuses their mail";
        report.warn("senders", detail, "set senders.unproven = \"answer\" if they are to be answered");
    }
}
