//! Inboxes for other people's agents, under `/v0`.

mod clients;
mod events;
mod keys;
mod living;
mod sending;

use serde_json::{Value, json};

use crate::support::http::{Fetched, fetch};
use crate::support::*;

fn without_model(gateway: Gateway) -> Gateway {
    let unset = ["model.name", "model.base_url", "memory.synthesis"];
    unset.into_iter().fold(gateway, |gateway, key| gateway.with(key, Value::Null)).with("model.provider", "none")
}

/// A running gateway with the inbox `shop`, and a key for all inboxes.
fn shop(gateway: Gateway) -> (Gateway, Key) {
    // A workspace that has a model and no persona would be given a starter persona.
    let gateway = if gateway.persona.is_empty() { without_model(gateway) } else { gateway }.start();
    let key = Key::for_all(&gateway);
    key.post(&gateway, "/inboxes", json!({"username": "shop"}));
    (gateway, key)
}

fn address(username: &str) -> String {
    format!("{username}@{DOMAIN}")
}

/// A path below the inbox `shop`.
fn of_shop(rest: &str) -> String {
    format!("/inboxes/{}{rest}", address("shop"))
}

fn to_shop(text: &str) -> Letter {
    Letter::new(ANN, text).to(&[&address("shop")])
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text")).into()
}

struct Key(String);

impl Key {
    fn for_all(g: &Gateway) -> Self {
        Self(g.run(&["token", "create", "all", "--right", "manage"]).trim().into())
    }

    /// A new key for the inbox `shop` alone.
    fn for_shop(&self, g: &Gateway) -> Self {
        Self(text(&self.post(g, &of_shop("/api-keys"), json!({}))["api_key"]))
    }

    fn request(&self, method: &str, url: &str, more: &[(&str, &str)], body: &Value) -> Fetched {
        let authorization = format!("Bearer {}", self.0);
        let headers = [&[("Authorization", &*authorization), ("Content-Type", "application/json")], more].concat();
        fetch(method, url, &headers, if body.is_null() { String::new() } else { body.to_string() })
    }

    fn call(&self, g: &Gateway, method: &str, path: &str, body: Value) -> Fetched {
        self.request(method, &g.url(&format!("/v0{path}")), &[], &body)
    }

    #[track_caller]
    fn get(&self, g: &Gateway, path: &str) -> Value {
        accepted(self.call(g, "GET", path, Value::Null))
    }

    #[track_caller]
    fn post(&self, g: &Gateway, path: &str, body: Value) -> Value {
        accepted(self.call(g, "POST", path, body))
    }

    /// From the inbox `shop`.
    fn send(&self, g: &Gateway, letter: Value) -> Fetched {
        self.call(g, "POST", &of_shop("/messages/send"), letter)
    }
}

#[track_caller]
fn accepted(fetched: Fetched) -> Value {
    assert_eq!(fetched.status, 200, "{}", fetched.text);
    fetched.json()
}
