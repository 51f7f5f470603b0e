//! Each channel turns its traffic into envelopes, and parcels back into its traffic. `docs/channels.md` shows how.

mod bridge;
pub mod bridges;
mod chat;
mod connector;
pub mod direct;
mod discord;
pub mod email;
pub(crate) mod imap;
mod pauses;
pub mod relay;
pub mod smtp;
mod telegram;

pub(crate) use self::imap::is_protected;
