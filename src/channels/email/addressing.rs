//! Who gets the reply, and under which headers.

use postal::address::Address;

use super::sender::Sender;
use super::{is_own, only_forwards};
use crate::envelope::{Contact, MailRoute, Message};
use crate::gateway::Gateway;
use crate::mail::{self, Mail, Mailbox};
use crate::persona::Persona;
use crate::store;

/// Returns the recipients and headers of the reply, or `None` if nobody is left to reply to.
pub async fn reply_route(
    gateway: &Gateway,
    persona: &Persona,
    written_to: &Address,
    mail: &Mail,
    sender: &Sender,
) -> store::Result<Option<MailRoute>> {
    let Some(author) = &sender.mailbox else { return Ok(None) };
    // Unproven or forwarded mail is answered at one address only, because a forger could list any number of them.
    let is_direct = sender.forwarder.is_none();
    let vouched = is_direct && sender.vouches_for_recipients(gateway, written_to);
    let limit = if vouched { gateway.config.limits.reply_recipients.get() } else { 1 };
    let mut seen = Vec::new();
    let mut take = |mailbox: &&Mailbox| {
        let address = &mailbox.address;
        let wanted = seen.len() < limit
            && !seen.contains(address)
            && !only_forwards(gateway, persona, address)
            && (*address == author.address || !is_own(gateway, persona, address));
        seen.extend(wanted.then(|| address.clone()));
        wanted
    };
    let mut to: Vec<Mailbox> = mail.reply_to.iter().filter(|_| is_direct).filter(&mut take).cloned().collect();
    if to.is_empty() {
        to.extend([author].into_iter().filter(&mut take).cloned());
    }
    let to_all = vouched && sender.addressed(gateway, persona);
    let cc: Vec<Mailbox> = mail.to.iter().chain(&mail.cc).filter(|_| to_all).filter(&mut take).cloned().collect();

    // The suppression list does not apply to the author, who asked for a reply. A stranger may have named the others.
    let has_asked = |address: &Address| *address == author.address && (is_direct || sender.is_proven());
    let others: Vec<_> = seen.iter().filter(|address| !has_asked(address)).map(Contact::email).collect();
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

/// Returns the address to reply from: `written_to` with its name in lower case and its plus tag as it was typed.
fn reply_address(written_to: &Address) -> Address {
    let tag = written_to.tag().map(|tag| format!("+{tag}")).unwrap_or_default();
    format!("{}{tag}@{}", written_to.name(), written_to.domain()).parse().unwrap_or_else(|_| written_to.clone())
}

/// Builds the route for a person's reply to a mail that was set aside and so has no route. The reply goes to Reply-To,
/// or else to the sender.
pub(crate) fn route_by_hand(gateway: &Gateway, persona: &Persona, message: &Message) -> Option<MailRoute> {
    let named = message.reply_to().into_iter().chain([message.speaker.contact.clone()]);
    let mut addresses = named.filter_map(|contact| contact.address().parse::<Address>().ok());
    let to = addresses.find(|to| !is_own(gateway, persona, to) && !only_forwards(gateway, persona, to))?;
    let written_to =
        message.headers.iter().find(|(name, _)| name == "Delivered-To").and_then(|(_, to)| to.parse().ok());
    let from =
        written_to.filter(|to| is_own(gateway, persona, to)).map_or(persona.sender().clone(), |to| reply_address(&to));
    Some(MailRoute {
        in_reply_to: message.external_id.clone(),
        references: message.in_reply_to.iter().chain(&message.external_id).cloned().collect(),
        ..MailRoute::first(&from, &[Contact::email(&to)], &mail::reply_subject(&message.subject))?
    })
}
