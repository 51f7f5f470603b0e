//! The operator's word that a sender's mail is spam, or is not.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use utoipa::ToSchema;

use super::replies;
use super::threads::{self, Listed};
use crate::contact::{Contact, EMAIL};
use crate::envelope::{Message, Trust};
use crate::gateway::Gateway;
use crate::identity;
use crate::store::{Direction, Record, is_spam};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpamRuling {
    /// Whose mail it holds for from now on.
    pub sender: Contact,
    /// The ids of their messages in the thread that were marked or cleared.
    pub messages: Vec<String>,
    /// Those of them that now get a run.
    pub queued: Vec<String>,
    /// Whether Rspamd has learned from it.
    pub taught: bool,
    /// Why it has not, if there is one.
    pub not_taught: Option<String>,
    #[serde(skip)]
    is_spam: bool,
}

/// Rules on the writer of `message`. By default that is the thread's latest mail or, to clear one, its latest spam.
pub async fn rule(gateway: &Gateway, listed: &Listed, message: Option<&str>, as_spam: bool) -> Result<SpamRuling> {
    let history = gateway.histories.of(&listed.persona).await?;
    let mut mail = history.transcript(&listed.thread.id).await?;
    mail.retain(|record| record.direction == Direction::Inbound && record.message.channel == EMAIL);
    let was_spam = |record: &Record| is_spam(record.set_aside.as_deref());
    let chosen = match message {
        Some(id) => {
            Some(threads::message_in(gateway, listed, id).await?).filter(|it| mail.iter().any(|own| own.id == it.id))
        }
        None => mail.iter().rfind(|record| as_spam || was_spam(record)).or(mail.last()).cloned(),
    };
    let chosen = chosen.context("only mail that came in can be spam")?;
    let (sender, proven) = writer(&chosen.message);
    if as_spam && proven {
        let known = gateway.hub.identities_at(vec![identity::known(gateway, sender.clone())]).await?;
        let has_role = known.into_iter().flatten().any(|identity| !identity.role.is_stranger());
        ensure!(!has_role, "{} has a role, so their mail is never spam; take the role away first", sender.label());
    }
    mail.retain(|record| writer(&record.message) == (sender.clone(), proven) && (as_spam || was_spam(record)));
    let messages: Vec<_> = mail.into_iter().map(|record| record.id).collect();
    let is_ruled = gateway.hub.rule_on_spam((sender.clone(), proven), messages.clone(), as_spam).await?;
    ensure!(is_ruled, "it is being answered just now; try again in a moment");

    let mut queued = Vec::new();
    if as_spam {
        history.mark_spam(&listed.thread.id, messages.clone()).await?;
    } else {
        for id in &messages {
            // It fails for a message that had its run before it was marked, or that names nobody to answer.
            queued.extend(replies::answer_anyway(gateway, listed, Some(id)).await.ok().map(|_| id.clone()));
            history.take_up(id.as_str().into()).await?;
        }
    }
    gateway.workspace.wake_gateway()?;
    let lesson = match gateway.hub.original(&chosen.id).await? {
        Some(raw) => gateway.additions().spam.teach(raw, as_spam).await,
        None => Ok(false),
    };
    Ok(SpamRuling { sender, messages, queued, taught: lesson == Ok(true), not_taught: lesson.err(), is_spam: as_spam })
}

/// With whether they are proven. Behind a form that is not listed, it is the visitor.
fn writer(message: &Message) -> (Contact, bool) {
    match message.sent_for().into_iter().next() {
        Some(visitor) => (visitor, false),
        None => (message.speaker.contact.clone(), message.speaker.trust == Trust::Proven),
    }
}

impl SpamRuling {
    pub fn describe(&self) -> String {
        let sender = self.sender.label();
        let ruling = match (self.is_spam, self.queued.is_empty()) {
            (true, _) => format!("Such mail from {sender} is set aside from now on, and deleted after 30 days."),
            (false, true) => format!("Such mail from {sender} is not taken for spam from now on."),
            (false, false) => {
                format!("It gets its run, and such mail from {sender} is not taken for spam from now on.")
            }
        };
        match &self.not_taught {
            Some(why) => format!("{ruling} Rspamd has not learned it: {why}."),
            None if self.taught => format!("{ruling} Rspamd has learned it."),
            None => ruling,
        }
    }
}

/// What keeps the spam filter or the relay from doing their work now, a sentence for each.
pub async fn troubles(gateway: &Gateway) -> Result<Vec<String>> {
    let mut found = gateway.additions().spam.problems(&gateway.config.dns.servers).await;
    found.extend(crate::channels::relay::allowance::problem(gateway).await?);
    Ok(found)
}
