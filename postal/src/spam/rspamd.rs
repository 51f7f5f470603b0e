//! Rspamd's HTTP protocol.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::{RequestBuilder, StatusCode};
use serde_json::Value;

use super::Filter;
use crate::address::Address;

/// The request timeout. The SMTP client is waiting for its `250` during this time.
const PATIENCE: Duration = Duration::from_secs(10);
/// Larger mail is not scanned, because spam is small and each scan copies the mail.
const LARGEST_MAIL: usize = 10 << 20;

/// Returns whether an Rspamd action marks spam. `greylist` and `soft reject` only ask for a delay, so they do not.
pub fn means_spam(action: &str) -> bool {
    ["reject", "add header", "rewrite subject", "quarantine", "discard"].contains(&action)
}

impl Filter {
    /// Trains Rspamd on a mail. Returns false if Rspamd is not configured.
    pub async fn teach(&self, raw: Vec<u8>, is_spam: bool) -> Result<bool, String> {
        let Some(request) = self.request(if is_spam { "learnspam" } else { "learnham" })? else { return Ok(false) };
        match answer(request.body(raw)).await {
            Err(error) if !error.contains("already learned") => Err(error),
            _ => Ok(true),
        }
    }

    pub(super) async fn ask_rspamd(
        &self,
        peer: Option<IpAddr>,
        mail_from: Option<&Address>,
        raw: &[u8],
    ) -> Result<Option<String>, String> {
        let sender = mail_from.map(Address::to_string).filter(|address| address.is_ascii());
        self.check([("IP", peer.map(|ip| ip.to_string())), ("From", sender)], raw, means_spam).await
    }

    /// Scans outgoing mail. Given a user name, Rspamd does not penalise the mail for having no SPF or DKIM yet.
    pub(super) async fn ask_rspamd_for_user(
        &self,
        user: &str,
        from: &Address,
        raw: &[u8],
    ) -> Result<Option<String>, String> {
        let sender = Some(from.to_string()).filter(|address| address.is_ascii());
        self.check([("User", Some(user.into())), ("From", sender)], raw, |action| action == "reject").await
    }

    async fn check(
        &self,
        envelope: [(&str, Option<String>); 2],
        raw: &[u8],
        is_verdict: fn(&str) -> bool,
    ) -> Result<Option<String>, String> {
        let Some(request) = self.request("checkv2")?.filter(|_| raw.len() <= LARGEST_MAIL) else { return Ok(None) };
        let given = envelope.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let verdict =
            answer(given.fold(request, |it, (name, value)| it.header(name, value)).body(raw.to_vec())).await?;
        let action = verdict["action"].as_str().ok_or("Rspamd's answer has no action")?;
        Ok(is_verdict(action).then(|| format!("Rspamd scores it {:.1}", verdict["score"].as_f64().unwrap_or_default())))
    }

    pub(super) async fn check_rspamd(&self) -> Result<(), String> {
        self.ask_rspamd(None, None, b"From: postmaster@localhost\r\n\r\nAre you there?\r\n").await.map(drop)
    }

    fn request(&self, operation: &str) -> Result<Option<RequestBuilder>, String> {
        let Some(mut url) = self.rspamd.clone() else { return Ok(None) };
        url.set_path(&format!("{}/{operation}", url.path().trim_end_matches("/checkv2").trim_end_matches('/')));
        let client = match self.client.get() {
            Some(client) => client,
            None => {
                // Proxies and redirects are disabled, because either would send the mail to another host.
                let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
                let builder = if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) };
                let new = builder.timeout(PATIENCE).build().map_err(|error| format!("Rspamd: {error}"))?;
                self.client.get_or_init(|| new)
            }
        };
        let request = client.post(url);
        let Some(variable) = self.password_env.as_deref().map(str::trim) else { return Ok(Some(request)) };
        let password = std::env::var(variable).map_err(|_| format!("{variable}, Rspamd's password, is not set"))?;
        Ok(Some(request.header("Password", password.trim())))
    }
}

async fn answer(request: RequestBuilder) -> Result<Value, String> {
    let response = request.send().await.map_err(|error| format!("Rspamd does not answer ({})", error.without_url()))?;
    let (status, body) = (response.status(), response.json::<Value>().await.unwrap_or_default());
    match body["error"].as_str() {
        None if status.is_success() => Ok(body),
        _ if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            Err("Rspamd refuses us; set spam.password_env".into())
        }
        error => Err(format!("Rspamd answered {status}: {:.200}", error.unwrap_or_default())),
    }
}
