//! Each channel turns its traffic into envelopes, and parcels back into its traffic.

pub mod email;
pub mod relay;
pub mod smtp;
