//! The relay: public mail addresses for gateways behind any firewall.
//!
//! In: `inbound` (SMTP) → `letters` (seal, spool) → `session` (WebSocket).
//! Out: `session` → `submit` (bind the sender, queue) → `courier` (sign, deliver, report).
//! Each step is recorded in the `journal`, which `abuse` uses to pause accounts. `admin` is the operator's interface.

mod abuse;
mod acme;
pub mod admin;
mod bounce;
pub mod config;
mod courier;
mod customer;
mod feedback;
mod http;
mod inbound;
mod janitor;
mod journal;
pub mod keys;
mod letters;
mod metrics;
pub mod migrate;
pub mod names;
pub mod operator;
mod outlet;
mod postmaster;
pub mod records;
mod registry;
mod seats;
mod server;
mod session;
mod shared;
mod standby;
pub mod store;
mod submit;
mod tls;

pub use self::config::Config;
pub use self::server::Server;
pub use acme::validity as certificate_validity;
