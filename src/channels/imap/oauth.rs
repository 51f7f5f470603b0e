//! Access tokens from a refresh token (RFC 6749 §6).

use std::time::{Duration, Instant};

use serde_json::Value;
use url::Url;

use super::connect::is_loopback;
use crate::channels::link::{Link, Trouble};
use crate::config::Account;

const USUAL_LIFETIME_SECONDS: u64 = 3600;

pub async fn access_token(link: &Link, account: &Account, url: &Url, refresh_env: &str) -> Result<String, Trouble> {
    let mut cached = link.access_token.lock().await;
    if let Some((token, _)) = cached.as_ref().filter(|(_, until)| *until > Instant::now()) {
        return Ok(token.clone());
    }
    if url.scheme() != "https" && !is_loopback(url) {
        return Err(Trouble::Refused("the token URL must start with https://".into()));
    }
    let mut fields = vec![("grant_type", "refresh_token".into()), ("refresh_token", link.secret(refresh_env)?)];
    fields.extend(account.client_id.clone().map(|id| ("client_id", id)));
    if let Some(variable) = &account.client_secret_env {
        fields.push(("client_secret", link.secret(variable)?));
    }
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = link.client()?.post(url.clone()).header("Content-Type", "application/x-www-form-urlencoded");
    let response = request.body(form).send().await?;
    let (status, answer): (_, Value) = (response.status(), response.json().await.unwrap_or_default());
    let Some(token) = answer["access_token"].as_str() else {
        let detail = format!("the token URL answered {status} {:.60}", answer["error"].as_str().unwrap_or_default());
        return Err(if matches!(status.as_u16(), 400 | 401) {
            Trouble::Refused(detail)
        } else {
            Trouble::temporary(detail)
        });
    };
    let lifetime = Duration::from_secs(answer["expires_in"].as_u64().unwrap_or(u64::MAX).min(USUAL_LIFETIME_SECONDS));
    *cached = Some((token.into(), Instant::now() + lifetime / 2));
    Ok(token.into())
}
