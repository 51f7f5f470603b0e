//! Sending mail over SMTP: through a smarthost, or straight to each recipient's MX.

mod connection;
mod mx;
mod smarthost;
#[cfg(test)]
mod tests;

pub use mx::{Mx, MxSettings};
pub use smarthost::{InvalidSmarthost, Smarthost};

/// What became of one recipient.
pub type Outcome = Result<(), crate::retry::Failure>;
