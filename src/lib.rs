//! Protege gives AI agents real email addresses. `docs/architecture.md` says how the modules fit.

pub mod api;
pub mod attachments;
pub mod channels;
pub mod cli;
pub mod config;
pub mod contact;
pub mod courier;
pub mod envelope;
pub mod gateway;
pub mod harness;
pub mod hooks;
pub mod identity;
pub mod instance;
pub mod mail;
pub mod memory;
pub mod model;
pub mod operations;
pub mod outgoing;
pub mod oversight;
pub mod persona;
pub mod scheduler;
pub mod server;
pub mod store;
pub mod ticket;
pub mod worker;
pub mod workspace;
