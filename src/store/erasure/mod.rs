//! Erases a person from the databases. `identity::forget` runs the steps in order.

mod hearsay;
mod held;
mod history;
mod hub;
mod jobs;
mod progress;
mod traces;

pub(crate) use self::hearsay::MemoriesAbout;
pub use self::history::Plan;
pub use self::hub::{Found, Swept};
pub use self::jobs::Withdrawn;
pub use self::traces::Traces;
