//! Who gets the reply, and under which headers.

use postal::address::Address;

use super::is_own;
use super::sender::Sender;
use crate::envelope::{Contact, MailRoute};
use crate::gateway::Gateway;
use crate::mail::{self, Mail, Mailbox};
use crate::persona::Persona;
use crate::store;

/// `None` if nobody is left to reply to.
pub async fn reply_route(
    gateway: &Gateway,
    persona: &Persona,
    written_to: &Address,
    mail: &Mail,
    sender: &Sender,
) -> store::Result<Option<MailRoute>> {
    let Some(author) = &sender.mailbox else { return Ok(None) };
    // A forger can invent a sender, and so a budget, for each mail. One recipient is no more than From would give him.
    let vouched = sender.vouches_for_recipients(gateway, written_to);
    let limit = if vouched { gateway.config.limits.reply_recipients.get() } else { 1 };
    let mut seen = Vec::new();
    let mut take = |mailbox: &&Mailbox| {
        let address = &mailbox.address;
        let wanted = seen.len() < limit
            && !seen.contains(address)
            && (*address == author.address || !is_own(gateway, persona, address));
        seen.extend(wanted.then(|| address.clone()));
        wanted
    };
    let mut to: Vec<Mailbox> = mail.reply_to.iter().filter(&mut take).cloned().collect();
    if to.is_empty() {
        to.extend([author].into_iter().filter(&mut take).cloned());
    }
    let to_all = vouched && sender.addressed(gateway, persona);
    let cc: Vec<Mailbox> = mail.to.iter().chain(&mail.cc).filter(|_| to_all).filter(&mut take).cloned().collect();

    // The author has asked for this mail; the others have not.
    let others: Vec<_> = seen.iter().filter(|address| **address != author.address).map(Contact::email).collect();
    let mut route = MailRoute {
        from: reply_address(written_to),
        to,
        cc,
        subject: mail::reply_subject(&mail.subject),
        in_reply_to: mail.message_id.clone(),
        references: mail.references.iter().chain(&mail.message_id).cloned().collect(),
        hops: sender.hops().saturating_add(1),
    };
    if !others.is_empty() {
        route.leave_out(&gateway.hub.suppressed(others).await?);
    }
    Ok((!route.to.is_empty()).then_some(route))
}

/// The address written to, with the name in our own letter case and the tag in theirs.
fn reply_address(written_to: &Address) -> Address {
    let tag = written_to.tag().map(|tag| format!("+{tag}")).unwrap_or_default();
    format!("{}{tag}@{}", written_to.name(), written_to.domain()).parse().unwrap_or_else(|_| written_to.clone())
}
