//! Sends webhooks with symmetric signatures, as specified by Standard Webhooks 1.0.0.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use data_encoding::BASE64;
use hmac::{Hmac, KeyInit, Mac};
use postal::retry::Failure;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode, redirect};
use sha2::Sha256;
use url::Url;

use crate::store::Webhook;

const SECRET_BYTES: std::ops::RangeInclusive<usize> = 24..=64;

type Key = Hmac<Sha256>;

pub struct Endpoint {
    client: Client,
    url: Url,
    /// The signing keys. There are several while a secret is being rotated.
    keys: Vec<Key>,
    headers: BTreeMap<String, String>,
}

impl Endpoint {
    pub fn new(url: &Url, secret_env: &str) -> Result<Self> {
        let secrets = std::env::var(secret_env).unwrap_or_default();
        let keys = secrets.split_whitespace().map(key).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty());
        let keys = keys.with_context(|| {
            format!(
                "{secret_env} must hold whsec_ and 24 to 64 bytes in base64; \
                 `echo {secret_env}=whsec_$(openssl rand -base64 32) >> .secrets` makes one"
            )
        })?;
        let client = Client::builder().redirect(redirect::Policy::none()).user_agent("protege").build()?;
        Ok(Self { client, url: url.clone(), keys, headers: BTreeMap::new() })
    }

    pub fn of(webhook: &Webhook, client: Client) -> Self {
        let keys = key(&webhook.secret).into_iter().collect();
        Self { client, url: webhook.url.clone(), keys, headers: webhook.headers.clone() }
    }

    pub async fn post(&self, id: &str, payload: &str) -> Result<(), Failure> {
        let timestamp = Utc::now().timestamp();
        let signatures = self.keys.iter().map(|key| sign(key, id, timestamp, payload)).collect::<Vec<_>>().join(" ");
        let mut request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        // The older `svix-` names are sent too, because some receivers select those headers before verifying.
        for prefix in ["webhook", "svix"] {
            request = request
                .header(format!("{prefix}-id"), id)
                .header(format!("{prefix}-timestamp"), timestamp)
                .header(format!("{prefix}-signature"), &signatures);
        }
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(payload.to_owned());
        // The URL is left out of the error because it may contain a token.
        let unreachable = |error: reqwest::Error| Failure::temporary(anyhow::Error::new(error.without_url()));
        let response = request.send().await.map_err(unreachable)?;
        let detail = format!("HTTP {}", response.status());
        match response.status() {
            status if status.is_success() => Ok(()),
            StatusCode::GONE => Err(Failure::permanent(detail)),
            _ => Err(Failure::Temporary { detail, retry_after: retry_after(&response) }),
        }
    }
}

fn key(secret: &str) -> Option<Key> {
    let bytes = BASE64.decode(secret.strip_prefix("whsec_").unwrap_or(secret).as_bytes()).ok()?;
    Key::new_from_slice(&bytes).ok().filter(|_| SECRET_BYTES.contains(&bytes.len()))
}

fn sign(key: &Key, id: &str, timestamp: i64, payload: &str) -> String {
    let signature = key.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(payload).finalize();
    format!("v1,{}", BASE64.encode(&signature.into_bytes()))
}

/// Parses `Retry-After`, which is a number of seconds or a date (RFC 9110 §10.2.3).
fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || (DateTime::parse_from_rfc2822(value).ok()?.to_utc() - Utc::now()).to_std().ok();
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}
