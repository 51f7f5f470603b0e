//! Scenarios on the real binary, linked as one executable.

#![allow(clippy::unwrap_used)]

mod audience;
mod channels;
mod console;
mod drafts;
mod durability;
mod faults;
mod hand_off;
mod hooks;
mod identities;
mod inboxes;
mod junk;
mod knowledge;
mod machines;
mod memory;
mod models;
mod operating;
mod outcomes;
mod personas;
mod reading;
mod recipients;
mod relaying;
mod release;
mod replies;
mod routing;
mod scheduling;
mod senders;
mod speakers;
mod standby;
mod support;
mod team;
mod tools;
mod uplink;
