//! Checks before a reply leaves, saved tests, and what is learnt from how conversations end.

mod checks;
mod saved_tests;
mod week;

use serde_json::{Value, json};

use crate::support::*;

fn saying(text: &str) -> Option<Value> {
    Some(json!({"role": "assistant", "content": text}))
}

fn last_turn(request: &Value) -> String {
    request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap_or_default().into()
}

fn is_judging(request: &Value) -> bool {
    Model::prompt(request).starts_with("You judge replies")
}

fn verdict(yes: bool) -> Option<Value> {
    saying(&json!({"answers": [{"reason": "Because.", "yes": yes}]}).to_string())
}
