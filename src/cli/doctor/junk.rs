//! Whether junk is kept out, and whether real mail is mistaken for it.

use crate::channels::relay::allowance;
use crate::cli::report::Report;
use crate::config::{Account, Channel};
use crate::gateway::Gateway;
use crate::persona::Persona;

/// The fewest mails from which the share of unproven senders is meaningful.
const TELLING_SAMPLE: u32 = 10;
const UNCONFIRMED_SHOWN: usize = 10;

pub async fn check(report: &mut Report, gateway: &Gateway) {
    for problem in gateway.additions().spam.problems(&gateway.config.dns.servers).await {
        report.fault("spam", problem, "check [spam] in protege.toml; see docs/junk.md");
    }
    if let Ok(Some(problem)) = allowance::problem(gateway).await {
        report.warn("relay", problem, "wait, or ask the relay's operator for more");
    }
    let mut unconfirmed = Vec::new();
    for persona in gateway.personas.all() {
        unconfirmed.extend(allowance::unconfirmed(gateway, &persona).await.unwrap_or_default());
        for (name, channel) in &persona.profile.channels {
            if let Channel::Imap(account) = channel {
                check_proof(report, gateway, &persona, name, account).await;
            }
        }
    }
    for sentence in unconfirmed.into_iter().take(UNCONFIRMED_SHOWN) {
        report.warn(
            "relay",
            sentence,
            "have them write to it once, or have the relay's operator list them in known_recipients",
        );
    }
}

async fn check_proof(report: &mut Report, gateway: &Gateway, persona: &Persona, name: &str, account: &Account) {
    let (unproven, all) = gateway.hub.unproven_share(persona.id()).await.unwrap_or_default();
    let finding = match all {
        TELLING_SAMPLE.. if unproven * 2 > all => {
            format!("{unproven} of the last {all} mails to {} were unproven", account.address)
        }
        ..TELLING_SAMPLE if account.authserv_id.is_none() && persona.options_of(name).provider.is_none() => {
            format!("only DKIM proves a sender at {}, so much of its mail may be unproven", account.address)
        }
        _ => return,
    };
    let share = format!("{finding}, and such mail gets {}% of the tokens", gateway.additions().limits.unproven_percent);
    report.warn("channels", share, "set its provider or authservId, or raise limits.unproven_percent");
}
