//! Personas as inboxes for other people's agents. The types that these modules return are the wire format of `/v0`.

pub mod access;
pub mod composing;
pub mod downloads;
pub mod drafts;
pub mod events;
pub mod inbox;
pub mod keys;
pub mod listing;
pub mod messages;
pub mod sending;
pub mod threads;
pub mod views;
pub mod webhooks;
