//! What `protege.toml` and `relay.toml` have in common.

use std::io;
use std::net::SocketAddr;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::address::normalize_domain;
use crate::deliver::Smarthost;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outbound {
    pub smtp: Option<String>,
    pub username: Option<String>,
    pub password_env: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dns {
    pub servers: Vec<SocketAddr>,
}

impl Outbound {
    pub fn smarthost(&self, helo: &str) -> io::Result<Option<Smarthost>> {
        let Some(url) = &self.smtp else { return Ok(None) };
        let password = self.password_env.as_deref().map(|variable| secret("outbound.password_env", variable));
        let credentials = match (&self.username, password.transpose()?) {
            (Some(username), Some(password)) => Some((username.clone(), password)),
            (None, None) => None,
            _ => return Err(io::Error::other("outbound.username and outbound.password_env go together")),
        };
        Smarthost::new(url, helo, credentials).map(Some).map_err(|e| io::Error::other(format!("outbound.smtp: {e}")))
    }
}

/// Reads the environment variable `variable`. `key` is the configuration key that names it, for the error message.
pub fn secret(key: &str, variable: &str) -> io::Result<String> {
    let value = std::env::var(variable).ok().filter(|value| !value.is_empty());
    value.ok_or_else(|| io::Error::other(format!("{key} names {variable}; set it, or add it to .secrets")))
}

pub fn domain<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?;
    normalize_domain(text.trim()).ok_or_else(|| D::Error::custom(format!("{text:?} is not a domain name")))
}

/// Deserialises a keyword or a list of keywords, ignoring letter case and surrounding spaces.
pub fn keyword<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    fn tidy(value: Value) -> Value {
        match value {
            Value::String(word) => word.trim().to_lowercase().into(),
            Value::Array(words) => words.into_iter().map(tidy).collect(),
            other => other,
        }
    }
    T::deserialize(tidy(Value::deserialize(deserializer)?)).map_err(D::Error::custom)
}
