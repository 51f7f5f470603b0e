//! Junk and floods, and what they must not cost.

mod allowance;
mod floods;
mod rspamd;
mod spam;

use serde_json::{Value, json};

use crate::support::*;

impl Gateway {
    /// The ids of the threads on a shelf, once there are so many.
    #[track_caller]
    fn await_shelf(&self, shelf: &str, threads: usize) -> Vec<String> {
        let ids = || self.list(&["thread", "list", "--shelf", shelf]).into_iter();
        let ids = || ids().map(|thread| thread["id"].as_str().unwrap().to_owned()).collect::<Vec<_>>();
        until(shelf, || Some(ids()).filter(|ids| ids.len() == threads))
    }

    fn troubles(&self) -> String {
        self.json(&["status"])["troubles"].to_string()
    }
}

fn flagged(from: &str, text: &str) -> Letter {
    Letter::new(from, text).header("X-Spam-Flag", "YES")
}
