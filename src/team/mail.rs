//! Sends mail to team members.

use postal::address::Address;
use url::Url;

use crate::gateway::Gateway;
use crate::instance::Instance;
use crate::outgoing;
use crate::persona::Persona;
use crate::store::{Parcel, Teammate};

/// Returns the console's URL, which comes from the configuration and never from a request.
pub fn console_url(gateway: &Gateway) -> Option<Url> {
    let local = || format!("http://{}", Instance::running(&gateway.workspace)?.local_http()).parse().ok();
    gateway.config.http.url.clone().or_else(local)
}

pub fn thread_link(gateway: &Gateway, persona: &str, thread: &str) -> String {
    let link = console_url(gateway).and_then(|url| url.join(&format!("/threads/{persona}/{thread}")).ok());
    link.map_or_else(|| format!("thread {thread}"), |link| format!("<{link}>"))
}

/// Returns the member's mail address. The owner's address keeps its configured letter case.
pub fn address_of(gateway: &Gateway, member: &Teammate) -> Option<Address> {
    let owner = gateway.config.owner.clone().filter(|owner| owner.as_str().eq_ignore_ascii_case(&member.address));
    owner.or_else(|| member.address.parse().ok())
}

/// Builds a notice to a member. An owner without a mail address gets it on their own channel.
pub fn notice(gateway: &Gateway, from: &Persona, to: &Teammate, subject: &str, text: String) -> Option<Parcel> {
    match address_of(gateway, to) {
        Some(address) => Some(outgoing::notice(from, &address, subject, text, Vec::new())),
        None => outgoing::to_owner(&gateway.config, from, None, subject, text, Vec::new()),
    }
}
