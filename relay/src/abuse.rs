//! Pauses an account whose mail bounces, draws complaints or is spam, and notifies the operator and the customer.

use std::sync::Arc;

use anyhow::Result;
use mail_builder::MessageBuilder;
use mail_builder::headers::raw::Raw;
use postal::address::Address;
use postal::db::now;
use postal::frame::random_id;

use crate::config::AccountSettings;
use crate::postmaster;
use crate::shared::{Relay, off_thread};
use crate::store::accounts::{self, Account, State};
use crate::store::engine::run;
use crate::store::trail::{self, Count, DAY, Step};

/// An account is paused only if bounces also reach this share of its cold mail, or complaints this share of its sent
/// mail. A high-volume account can therefore exceed the configured counts.
const BOUNCE_RATE: f64 = 0.1;
const COMPLAINT_RATE: f64 = 0.003;

pub async fn judge(relay: &Arc<Relay>, name: &str) -> Result<()> {
    let engine = &relay.admin.engine;
    let account = run!(look_up engine, accounts::find(name))?;
    let Some(account) = account.filter(|it| it.state == State::Active && relay.config.limits.enabled) else {
        return Ok(());
    };
    // Events from before the operator last resumed the account do not count.
    let (since, only, days) =
        ((now() - DAY).max(account.since.map_or(0, |it| it.timestamp_millis())), Some(name.to_owned()), 2);
    let (strikes, usage) =
        (run!(read engine, trail::strikes(name, since))?, run!(read engine, trail::usage(only, days))?);
    match reason(&relay.config.accounts, &strikes, &usage) {
        Some(reason) => pause(relay, account, &reason).await,
        None => Ok(()),
    }
}

fn reason(settings: &AccountSettings, strikes: &[Count], usage: &[Count]) -> Option<String> {
    let total = |counts: &[Count], step| counts.iter().filter(|it| it.step == step).map(|it| it.count).sum::<i64>();
    let past = |step, least: u32, share: f64| {
        Some(total(strikes, step)).filter(|count| *count >= least.max(1).into() && *count as f64 >= share)
    };
    let (cold, sent) = (total(usage, Step::Cold) as f64, total(usage, Step::Sent) as f64);
    let reasons = [
        (past(Step::Bounced, settings.bounces, cold * BOUNCE_RATE), "mails to people who had not written have bounced"),
        (
            past(Step::Complaint, settings.complaints, sent * COMPLAINT_RATE),
            "mails were reported as spam by their readers",
        ),
        (past(Step::Spam, settings.spam, 0.0), "mails to people who had not written were refused as spam"),
    ];
    reasons.into_iter().find_map(|(count, what)| Some(format!("{} {what} within a day", count?)))
}

async fn pause(relay: &Arc<Relay>, Account { name, contact, .. }: Account, reason: &str) -> Result<()> {
    let (config, engine, only) = (&relay.config, &relay.admin.engine, Some(name.clone()));
    let notice = |to: &Address, advice: &str| {
        let mail = MessageBuilder::new()
            .from(format!("postmaster@{}", config.mail_domain))
            .to(to.as_str())
            .subject(format!("Sending is paused for {name}"))
            .message_id(format!("{}@{}", random_id(), config.mail_domain))
            .header("Auto-Submitted", Raw::new("auto-generated"))
            .text_body(format!(
                "The relay at {} has paused sending for the account {name}, because {reason}.\n\n\
                 Mail to the account still arrives, and what it has sent since is held.\n\n{advice}\n",
                config.hostname()
            ));
        mail.write_to_string().map(|raw| (to.clone(), raw))
    };
    let for_operator = format!(
        "`protege relay account show {name}` has its figures, and `protege relay account resume {name}` ends the pause."
    );
    let for_customer =
        "Stop what has caused this, and then answer this mail to ask the relay's operator to resume the account.";
    // Without a contact address, the notice goes to the account's persona that logged in last.
    let holdings = run!(read engine, accounts::holdings(only))?;
    let customer = contact.or_else(|| format!("{}@{}", holdings.first()?.key, config.mail_domain).parse().ok());
    let notices = config
        .operator
        .iter()
        .map(|to| notice(to, &for_operator))
        .chain(customer.iter().map(|to| notice(to, for_customer)));
    let notices = notices.collect::<Result<Vec<_>, _>>()?;
    if !run!(write engine, accounts::pause(name, reason, notices))? {
        return Ok(());
    }
    tracing::warn!(account = name, reason, "sending is paused");
    relay.queued.notify_one();
    if config.operator.is_none() {
        let ((_, raw), relay) =
            (notice(&format!("postmaster@{}", config.mail_domain).parse()?, &for_operator)?, relay.clone());
        off_thread(move || postmaster::keep(&relay, raw.as_bytes())).await??;
    }
    Ok(())
}
