//! Shared settings for outgoing HTTP requests. Redirects are off, so each caller decides which ones to follow.

pub mod guard;

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::{ClientBuilder, Response, redirect};

pub const MAX_BODY_BYTES: usize = 10 << 20;

pub fn client() -> ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("protege/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(15))
}

pub async fn body(mut response: Response) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut size = response.content_length().unwrap_or(0);
    while size <= MAX_BODY_BYTES as u64
        && let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)?
    {
        bytes.extend(chunk);
        size = bytes.len() as u64;
    }
    ensure!(size <= MAX_BODY_BYTES as u64, "it is larger than {} MiB", MAX_BODY_BYTES >> 20);
    Ok(bytes)
}
