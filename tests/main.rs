//! Scenarios on the real binary, linked as one executable.

#![allow(clippy::unwrap_used)]

mod audience;
mod durability;
mod machines;
mod operating;
mod personas;
mod recipients;
mod replies;
mod routing;
mod senders;
mod support;
