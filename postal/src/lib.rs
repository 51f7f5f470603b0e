//! What the gateway and the relay share: addresses, keys, SMTP, sender proof and durable storage.

pub mod address;
pub mod db;
pub mod files;
pub mod key;
pub mod retry;
