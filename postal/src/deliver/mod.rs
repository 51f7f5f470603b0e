//! Sending mail over SMTP: through a smarthost, or straight to each recipient's MX.

mod connection;
mod mx;
mod replies;
mod smarthost;
#[cfg(test)]
mod tests;

pub use mx::{Mx, MxSettings};
pub use smarthost::{InvalidSmarthost, Receipt, Smarthost};

/// What became of one recipient.
pub type Outcome = Result<(), crate::retry::Failure>;
