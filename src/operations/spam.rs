//! Marking a sender as spam or as not spam, by the operator's decision.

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
    /// False if it is about mail that only claims to be theirs.
    pub proven: bool,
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
    /// A run for one of their mails was under way, and goes on.
    #[serde(skip)]
    is_late: bool,
}

/// Marks or clears the sender of `message`. The default message is the thread's latest mail or, when clearing, its
/// latest spam. Clearing prefers proven mail, because a forger may have added mail to the thread.
pub async fn rule(gateway: &Gateway, listed: &Listed, message: Option<&str>, as_spam: bool) -> Result<SpamRuling> {
    let history = gateway.histories.of(&listed.persona).await?;
    let mut mail = history.transcript(&listed.thread.id).await?;
    mail.retain(|record| record.direction == Direction::Inbound && record.message.channel == EMAIL);
    let was_spam = |record: &Record| is_spam(record.set_aside.as_deref());
    let chosen = match message {
        Some(id) => {
            Some(threads::message_in(gateway, listed, id).await?).filter(|it| mail.iter().any(|own| own.id == it.id))
        }
        None if as_spam => mail.last().cloned(),
        None => mail.iter().max_by_key(|record| (was_spam(record), writer(&record.message).1)).cloned(),
    };
    let chosen = chosen.context("only mail that came in can be spam")?;
    let (sender, proven) = writer(&chosen.message);
    if as_spam && proven {
        let known = gateway.hub.identities_at(vec![identity::known(gateway, sender.clone())]).await?;
        let has_role = known.into_iter().flatten().any(|identity| !identity.role.is_stranger());
        ensure!(!has_role, "{} has a role, so their mail is never spam; take the role away first", sender.label());
    }
    mail.retain(|record| writer(&record.message) == (sender.clone(), proven) && (as_spam || was_spam(record)));
    let ids = mail.iter().map(|record| record.id.clone()).collect();
    let messages = gateway.hub.rule_on_spam((sender.clone(), proven), ids, as_spam).await?;
    let is_late = messages.len() < mail.len();

    let mut queued = Vec::new();
    if as_spam {
        history.mark_spam(&listed.thread.id, messages.clone()).await?;
    } else {
        for id in &messages {
            // Ignore errors: the message may have had its run before it was marked, or may have no reply address.
            queued.extend(replies::answer_anyway(gateway, listed, Some(id)).await.ok().map(|_| id.clone()));
            history.take_up(id.as_str().into()).await?;
            gateway.hub.announce_cleared(listed.persona.clone(), listed.thread.id.clone(), id.clone()).await?;
        }
    }
    gateway.workspace.wake_gateway()?;
    let lesson = match gateway.hub.original(&chosen.id).await? {
        Some(raw) => gateway.additions().spam.teach(raw, as_spam).await,
        None => Ok(false),
    };
    let (taught, not_taught) = (lesson == Ok(true), lesson.err());
    Ok(SpamRuling { sender, proven, messages, queued, taught, not_taught, is_spam: as_spam, is_late })
}

/// Returns a message's author and whether they are proven. For an undeclared contact form, the author is the visitor.
fn writer(message: &Message) -> (Contact, bool) {
    match message.sent_for().into_iter().next() {
        Some(visitor) => (visitor, false),
        None => (message.speaker.contact.clone(), message.speaker.trust == Trust::Proven),
    }
}

impl SpamRuling {
    pub fn describe(&self) -> String {
        let whose = match self.proven {
            true => format!("Mail from {}", self.sender.label()),
            false => format!("Unproven mail in the name of {}, which anyone can send,", self.sender.label()),
        };
        let mut ruling = match self.is_spam {
            true => format!("{whose} is set aside from now on, and deleted after 30 days."),
            false => format!("{whose} is not taken for spam from now on. Any in other threads stays where it is."),
        };
        if self.is_late {
            ruling.push_str(" One mail was being answered already, and that goes on.");
        }
        if !self.queued.is_empty() {
            ruling.push_str(" This thread's gets its run.");
        }
        match &self.not_taught {
            Some(why) => format!("{ruling} Rspamd has not learned it: {why}."),
            None if self.taught => format!("{ruling} Rspamd has learned it."),
            None => ruling,
        }
    }
}

/// Returns one sentence for each current problem with the spam filter or the relay's sending allowance.
pub async fn troubles(gateway: &Gateway) -> Result<Vec<String>> {
    let mut found = gateway.additions().spam.problems(&gateway.config.dns.servers).await;
    found.extend(crate::channels::relay::allowance::problem(gateway).await?);
    Ok(found)
}
