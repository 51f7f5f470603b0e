//! The relay's daily allowance for mail to people who have not written, as the gateway sees it.

use std::time::Duration;

use postal::address::Address;

use crate::contact::Contact;
use crate::gateway::{Gateway, Notice};
use crate::outgoing::verbatim;
use crate::persona::Persona;
use crate::store::{self, Progress};

/// The causes for which the relay defers mail: the text to find in its reply, the notice's subject, and advice.
const CAUSES: [(&str, &str, &str); 2] = [
    (
        "allowance is used up",
        "Mail waits for the relay's allowance",
        "The allowance is renewed at midnight UTC, and does not count mail to anyone who has written to the persona",
    ),
    (
        "the account may not send",
        "The relay has stopped this gateway's mail",
        "It leaves when the relay's operator resumes the account",
    ),
];

/// Returns the addresses of the owner and the persona's colleagues.
pub fn staff<'a>(gateway: &'a Gateway, persona: &'a Persona) -> impl Iterator<Item = &'a Address> {
    gateway.config.owner.iter().chain(persona.profile.hand_off.values())
}

/// Returns a warning for each member of staff who has not written to the persona, if its mail leaves by the relay.
pub async fn unconfirmed(gateway: &Gateway, persona: &Persona) -> store::Result<Vec<String>> {
    let (config, mut found) = (&gateway.config, Vec::new());
    let uses_relay =
        config.relay.url.is_some() && config.outbound.smtp.is_none() && persona.mailboxes().next().is_none();
    for address in staff(gateway, persona).filter(|_| uses_relay) {
        if !gateway.hub.has_proven_mail_from(persona.id(), &Contact::email(address)).await? {
            found.push(format!(
                "{address} has not written to {} yet, so the relay may pass only 50 mails a day to them",
                persona.address()
            ));
        }
    }
    found.dedup();
    Ok(found)
}

/// Describes the problem if mail is waiting for one of the [`CAUSES`].
pub async fn problem(gateway: &Gateway) -> store::Result<Option<String>> {
    for (words, _, advice) in CAUSES {
        if let Some((mails, why)) = gateway.hub.waiting_because(words).await? {
            return Ok(Some(format!("{mails} to send are waiting: {why}. {advice}")));
        }
    }
    Ok(None)
}

pub(super) async fn report_if_spent(gateway: &Gateway, persona: &Persona, progress: &[Progress]) {
    let why =
        |progress: &Progress| if let Progress::Failed(failure) = progress { Some(failure.to_string()) } else { None };
    let with_cause = |why: String| Some((CAUSES.into_iter().find(|(words, ..)| why.contains(words))?, why));
    let Some(((words, subject, advice), why)) = progress.iter().filter_map(why).find_map(with_cause) else { return };
    let notice = Notice {
        topic: format!("{words} {}", persona.id()),
        quiet: Duration::from_hours(24),
        persona: Some(persona.id().into()),
        subject: subject.into(),
        text: format!("{}\n{advice}. `protege queue list` shows what waits.", verbatim(&why)),
    };
    if let Err(error) = gateway.notify_past_relay(notice).await {
        tracing::error!(%error, "cannot tell the owner");
    }
}
