//! Erasing a person from the databases. `identity::forget` takes the steps in order.

mod held;
mod history;
mod hub;
mod jobs;
mod traces;

pub use self::history::Plan;
pub use self::hub::{Found, Swept};
pub use self::jobs::Withdrawn;
pub use self::traces::Traces;
