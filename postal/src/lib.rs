//! What the gateway and the relay share: addresses, keys, SMTP, sender proof and durable storage.

pub mod address;
pub mod agent;
pub mod clock;
pub mod db;
pub mod deliver;
pub mod dkim;
pub mod dns;
pub mod files;
pub mod frame;
pub mod key;
pub mod lock;
pub mod net;
pub mod prometheus;
pub mod proof;
pub mod rate;
pub mod reports;
pub mod retry;
pub mod scratch;
pub mod seal;
pub mod settings;
pub mod smtp;
pub mod spam;
pub mod sql;
pub mod tls;
pub mod wire;
