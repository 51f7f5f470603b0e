//! The roles that an identity can have.

use serde::{Deserialize, Serialize};

/// How far an identity is trusted. It counts only when the channel proves the speaker.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Admin,
    Family,
    Friend,
    Customer,
    Agent,
    Stranger,
    /// Nobody has said yet who this is.
    Unknown,
    Blocked,
}

impl Role {
    /// Returns true if nobody has vouched for an identity with this role.
    pub fn is_stranger(self) -> bool {
        matches!(self, Self::Stranger | Self::Unknown | Self::Blocked)
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
