//! The synthetic message that starts a responsibility's run.

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use postal::address::Address;
use regex::Regex;

use super::Responsibility;
use crate::envelope::{
    Arrival, ChatRoute, Contact, EMAIL, Envelope, MailRoute, Message, Route, SCHEDULE, Speaker, Trust,
};
use crate::gateway::Gateway;
use crate::persona::Persona;

pub fn arrival(gateway: &Gateway, persona: &Persona, responsibility: &Responsibility, due: DateTime<Utc>) -> Arrival {
    let Responsibility { name, zone, prompt, deliver_to, .. } = responsibility;
    let wall = zone.wall_time(due);
    let subject = responsibility.subject.as_deref().unwrap_or("{name}, {date}");
    let subject = subject.replace("{date}", &wall.format("%-d %B %Y").to_string()).replace("{name}", name);
    let contact = Contact::new(SCHEDULE, name);
    let speaker = Speaker { contact, name: None, trust: Trust::Operator, evidence: String::new() };
    let mut message = Message::new(speaker, subject.clone(), prompt.clone());
    let due_in_words = format!("{} {}", wall.format("%A, %-d %B %Y, %H:%M"), zone.name().unwrap_or("local time"));
    message.headers.push(("Scheduled task, due".into(), due_in_words));
    let others = deliver_to.iter().filter(|to| to.channel() != EMAIL).cloned();
    let mut also: Vec<_> = others.map(|to| ChatRoute::new(persona.id(), to, None)).collect();
    let route = MailRoute::first(persona.sender(), deliver_to, &subject)
        .map(Route::Mail)
        .or_else(|| also.pop().map(Route::Chat));
    let envelope = Envelope {
        also,
        may_write_to: named_recipients(gateway, persona, prompt),
        scheduled: true,
        ..Envelope::new(persona.id(), message, route)
    };
    let fingerprint = due.timestamp_millis().to_be_bytes().into();
    Arrival { envelopes: vec![envelope], fingerprint, ..Arrival::default() }
}

/// Returns the addresses in `prompt`, except the persona's own: "what came to support@…" names no recipient.
pub fn named_recipients(gateway: &Gateway, persona: &Persona, prompt: &str) -> Vec<Contact> {
    let is_own = |address: &Address| gateway.personas.reaches(address, persona);
    let mut contacts: Vec<_> = addresses_in(prompt).filter(|to| !is_own(to)).map(|to| Contact::email(&to)).collect();
    contacts.sort();
    contacts.dedup();
    contacts
}

pub(super) fn addresses_in(text: &str) -> impl Iterator<Item = Address> {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        // A URL is matched whole, so that its user part is not taken for an address.
        Regex::new(r"://[^\s)>]+|[\pL\d][\w.+%'-]*@(?:[\pL\d-]+\.)*\pL(?:[\pL\d-]*[\pL\d])?").expect("a valid pattern")
    });
    let found = ADDRESS.find_iter(text).map(|found| found.as_str());
    found.filter(|found| !found.starts_with("://")).filter_map(|found| found.parse().ok())
}
