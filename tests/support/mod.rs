mod gateway;
pub mod http;
mod letter;
mod model;
mod relay;

pub use testkit::until;

pub use self::gateway::{Gateway, Process};
pub use self::letter::Letter;
pub use self::model::Model;
pub use self::relay::Relay;

pub const DOMAIN: &str = "example.test";
pub const SUPPORT: &str = "support@example.test";
pub const OWNER: &str = "owner@example.org";
pub const ANN: &str = "ann@example.org";
pub const BOB: &str = "bob@example.org";
pub const EVE: &str = "eve@example.org";

/// A unique word. The model repeats every one that it sees, so a reply shows what its prompt held.
pub fn word() -> String {
    format!("WORD{:012x}", rand::random::<u64>() >> 16)
}

/// Whether `check` holds, as a value for [`until`].
pub fn holds(check: bool) -> Option<()> {
    check.then_some(())
}
