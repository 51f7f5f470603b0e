//! Receives and sends mail, whether over SMTP, a relay or a mailbox.

mod addressing;
mod forwarded;
mod junk;
mod maildir;
mod outbound;
mod postmaster;
mod receive;
mod redelivery;
mod sender;

use std::sync::Arc;

use postal::address::Address;
use postal::smtp::Reply;

pub(crate) use self::addressing::route_by_hand;
pub use self::outbound::{MailCarrier, WayOut, failure};
pub(crate) use self::receive::{ColleaguesMail, receive_in_mailbox};
#[expect(deprecated)]
pub use self::receive::{Fetched, Incoming, receive, receive_fetched, sent_by_colleague};
use crate::gateway::Gateway;
use crate::persona::{Lookup, POSTMASTER, Persona};

pub enum Destination {
    Persona(Arc<Persona>),
    Postmaster,
}

pub fn destination(gateway: &Gateway, address: &Address) -> Result<Destination, Reply> {
    if !gateway.personas.serves(address.domain()) {
        return Err(Reply::new(550, "5.7.1", "No mail is taken for that domain"));
    }
    if address.name() == POSTMASTER {
        return Ok(Destination::Postmaster);
    }
    match gateway.personas.route(address) {
        Lookup::Found(persona) if persona.additions().inbox.paused => {
            Err(Reply::new(450, "4.2.1", "This inbox is paused"))
        }
        Lookup::Found(persona) => Ok(Destination::Persona(persona)),
        Lookup::Uncertain => Err(Reply::try_later()),
        Lookup::Unknown => Err(Reply::new(550, "5.1.1", "No such address")),
    }
}

/// Returns whether mail to `address` would be delivered to this gateway.
fn is_ours(gateway: &Gateway, address: &Address) -> bool {
    gateway.personas.at(address).is_some_and(|persona| !persona.has_lost(address))
        || gateway.personas.serves(address.domain()) && address.name() == POSTMASTER
}

/// Returns whether mail to `address` would be delivered to this gateway or to one of the persona's mailboxes.
fn is_own(gateway: &Gateway, persona: &Persona, address: &Address) -> bool {
    is_ours(gateway, address) || persona.mailboxes().any(|mailbox| mailbox.has(address))
}

/// Returns whether `address` belongs to the owner or to someone whom the persona may hand a thread to.
fn is_colleague(gateway: &Gateway, persona: &Persona, address: &Address) -> bool {
    gateway.config.owner.iter().chain(persona.profile.hand_off.values()).any(|known| known == address)
}

/// Returns whether `address` is a declared forwarder and not also a colleague's address. A reply to such an address
/// would reach a whole group, or nobody.
fn only_forwards(gateway: &Gateway, persona: &Persona, address: &Address) -> bool {
    gateway.additions().senders.forwarders.names(address) && !is_colleague(gateway, persona, address)
}
