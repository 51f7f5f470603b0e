//! Scenarios on the real binary, linked as one executable.

#![allow(clippy::unwrap_used)]

mod audience;
mod drafts;
mod durability;
mod identities;
mod machines;
mod models;
mod operating;
mod personas;
mod reading;
mod recipients;
mod relaying;
mod replies;
mod routing;
mod senders;
mod support;
