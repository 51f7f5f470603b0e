//! Sending mail over SMTP: through a smarthost, or straight to each recipient's MX.

mod connection;
mod mx;
mod providers;
mod replies;
mod settings;
mod smarthost;
mod sources;
mod sts;
#[cfg(test)]
mod tests;
mod verify;

pub use mx::{Mx, MxSettings};
pub use settings::{DeliverySettings, Source};
pub use smarthost::{InvalidSmarthost, Receipt, Smarthost};
pub use sts::{StsClient, StsPolicy};

/// The result of a delivery attempt for one recipient.
pub type Outcome = Result<(), crate::retry::Failure>;
