//! Access tokens from a refresh token (RFC 6749 §6).

use std::fs::File;
use std::time::{Duration, Instant};

use serde_json::Value;
use url::Url;

use super::connect::is_loopback;
use crate::channels::connector::{Connector, Trouble};
use crate::config::Account;
use crate::outgoing::verbatim;
use crate::workspace::Workspace;

const USUAL_LIFETIME_SECONDS: u64 = 3600;
const SIGN_IN: &str = "`protege channel sign-in` gets a new token";

pub async fn access_token(
    connector: &Connector,
    account: &Account,
    url: &Url,
    refresh_env: &str,
) -> Result<String, Trouble> {
    let mut cached = connector.access_token.lock().await;
    if let Some((token, _)) = cached.as_ref().filter(|(_, until)| *until > Instant::now()) {
        return Ok(token.clone());
    }
    if !is_protected(url) {
        return Err(Trouble::Refused("the token URL must start with https://".into()));
    }
    let _turn = take_turn(connector, account).await.map_err(Trouble::temporary)?;
    let (kept_as, refresh_token) = newest_refresh_token(connector, refresh_env.trim())?;
    let mut fields = vec![("grant_type", "refresh_token".into()), ("refresh_token", refresh_token.clone())];
    fields.extend(account.client_id.clone().map(|id| ("client_id", id)));
    if let Some(variable) = &account.client_secret_env {
        fields.push(("client_secret", connector.secret(variable)?));
    }
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = connector.client()?.post(url.clone()).header("Content-Type", "application/x-www-form-urlencoded");
    let response = request.body(form).send().await?;
    let (status, answer): (_, Value) = (response.status(), response.json().await.unwrap_or_default());
    let Some(token) = answer["access_token"].as_str() else {
        let detail = format!("the token URL answered {status} {:.60}", answer["error"].as_str().unwrap_or_default());
        return Err(if matches!(status.as_u16(), 400 | 401) {
            Trouble::Refused(if connector.options.auth_url.is_some() { format!("{detail}; {SIGN_IN}") } else { detail })
        } else {
            Trouble::temporary(detail)
        });
    };
    if let Some(next) = answer["refresh_token"].as_str().filter(|next| *next != refresh_token)
        && let Err(error) = connector.gateway.workspace.keep_secret(&kept_as, next)
    {
        let text = format!(
            "The provider has replaced it, and the old one will stop working.\n\n{}",
            verbatim(&format!("{error:#}"))
        );
        connector.notify("token", "A mailbox's new refresh token cannot be kept".into(), text).await;
    }
    let lifetime = Duration::from_secs(answer["expires_in"].as_u64().unwrap_or(u64::MAX).min(USUAL_LIFETIME_SECONDS));
    *cached = Some((token.into(), Instant::now() + lifetime / 2));
    Ok(token.into())
}

/// Takes a lock across processes for refreshing the token. `doctor` refreshes too, and Fastmail revokes the whole grant
/// if a replaced token is used again.
async fn take_turn(connector: &Connector, account: &Account) -> std::io::Result<File> {
    let digest = super::folder::key(account, "").trim().replace(' ', "-");
    let turn = File::create(connector.gateway.workspace.memory().join(format!("{digest}.lock")))?;
    tokio::task::spawn_blocking(move || turn.lock().map(|()| turn)).await?
}

/// Returns the name of the secret under which to store the next refresh token, and the current token.
fn newest_refresh_token(connector: &Connector, variable: &str) -> Result<(String, String), Trouble> {
    let Some(first) = Workspace::inherited(variable) else { return Ok((variable.into(), connector.secret(variable)?)) };
    // A token in the environment cannot be overwritten, so its successors are stored under a name made from its hash.
    let digest = data_encoding::HEXUPPER.encode(&crate::mail::fingerprint(first.trim().as_bytes())[..8]);
    let successor = format!("REFRESH_TOKEN_AFTER_{digest}");
    let newest = connector.secret(&successor).or_else(|_| connector.secret(variable))?;
    Ok((successor, newest))
}

/// Returns whether it is safe to send a secret to `url`.
pub fn is_protected(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}
