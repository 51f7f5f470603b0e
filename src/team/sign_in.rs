//! Logs in at an OpenID provider, using the authorization code flow with PKCE (OpenID Connect Core §3.1).
//!
//! The ID token's signature is not verified, because it comes directly from the provider over TLS (§3.1.3.7).

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use data_encoding::BASE64URL_NOPAD;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

use crate::channels::imap::is_protected;
use crate::config::SignIn;
use crate::gateway::Gateway;
use crate::web_client;

pub const RETURN_PATH: &str = "/login/openid/return";
const REQUEST_TIME: Duration = Duration::from_secs(15);

/// One browser's login attempt. The state, nonce and PKCE challenge are derived from the secret in its cookie.
pub struct Attempt<'a> {
    pub gateway: &'a Gateway,
    pub settings: &'a SignIn,
    pub secret: &'a str,
}

#[derive(Deserialize)]
struct Provider {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    userinfo_endpoint: Option<Url>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: String,
}

fn request(method: reqwest::Method, url: Url) -> Result<RequestBuilder> {
    ensure!(is_protected(&url), "the provider's addresses must start with https://");
    Ok(web_client::client().timeout(REQUEST_TIME).build()?.request(method, url))
}

async fn answer<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let response = request.send().await.context("the provider cannot be reached")?;
    let (status, body) = (response.status(), web_client::body(response).await?);
    let why =
        || serde_json::from_slice::<Value>(&body).unwrap_or_default()["error"].as_str().unwrap_or_default().to_owned();
    ensure!(status.is_success(), "the provider answered {status} {:.60}", why());
    serde_json::from_slice(&body).context("the provider's answer cannot be read")
}

impl Attempt<'_> {
    fn derived(&self, purpose: &str) -> String {
        BASE64URL_NOPAD.encode(&Sha256::digest(format!("{purpose}{}", self.secret)))
    }

    fn return_url(&self) -> Result<String> {
        Ok(super::mail::console_url(self.gateway).context("the gateway is not running")?.join(RETURN_PATH)?.into())
    }

    async fn provider(&self) -> Result<Provider> {
        let issuer = self.settings.issuer.as_str().trim_end_matches('/');
        let url = format!("{issuer}/.well-known/openid-configuration").parse()?;
        let provider: Provider = answer(request(reqwest::Method::GET, url)?).await?;
        ensure!(provider.issuer.trim_end_matches('/') == issuer, "the provider calls itself {}", provider.issuer);
        Ok(provider)
    }

    /// Returns the provider's authorization URL, to which the browser is redirected.
    pub async fn begin(&self) -> Result<Url> {
        let mut url = self.provider().await?.authorization_endpoint;
        url.query_pairs_mut()
            .extend_pairs([("response_type", "code"), ("scope", "openid email"), ("code_challenge_method", "S256")])
            .extend_pairs([("client_id", self.settings.client_id.clone()), ("redirect_uri", self.return_url()?)])
            .extend_pairs(
                [("state", "state "), ("nonce", "nonce "), ("code_challenge", "")]
                    .map(|(key, purpose)| (key, self.derived(purpose))),
            );
        Ok(url)
    }

    /// Completes the login, and returns the mail address that the provider has verified.
    pub async fn finish(&self, code: &str, state: &str) -> Result<String> {
        ensure!(
            !self.secret.is_empty() && state == self.derived("state "),
            "this login was not begun in this browser, or too long ago"
        );
        let (provider, id) = (self.provider().await?, &self.settings.client_id);
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", self.secret),
            ("redirect_uri", &self.return_url()?),
        ];
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let [user, password] = [id, &self.gateway.workspace.secret(&self.settings.client_secret_env)?]
            .map(|part| form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>());
        let post = request(reqwest::Method::POST, provider.token_endpoint)?.basic_auth(user, Some(password));
        let tokens: Tokens =
            answer(post.header("Content-Type", "application/x-www-form-urlencoded").body(form)).await?;

        let payload = tokens.id_token.split('.').nth(1).and_then(|part| BASE64URL_NOPAD.decode(part.as_bytes()).ok());
        let mut claims: Value =
            serde_json::from_slice(&payload.unwrap_or_default()).context("the ID token cannot be read")?;
        let is_for_us = claims["aud"] == **id || claims["aud"] == serde_json::json!([id]);
        let is_current = claims["exp"].as_f64().is_some_and(|end| end > chrono::Utc::now().timestamp() as f64);
        let is_ours = claims["iss"] == provider.issuer && claims["nonce"] == self.derived("nonce ");
        ensure!(is_for_us && is_current && is_ours, "the ID token is not for this login, or has expired");
        if let Some(url) = provider.userinfo_endpoint.filter(|_| claims["email"].is_null()) {
            let more: Value = answer(request(reqwest::Method::GET, url)?.bearer_auth(tokens.access_token)).await?;
            ensure!(more["sub"] == claims["sub"], "the provider has told of somebody else");
            claims = more;
        }
        ensure!(
            claims["email_verified"] == true || claims["email_verified"] == "true",
            "the provider has not verified your mail address"
        );
        Ok(claims["email"].as_str().context("the provider names no mail address")?.into())
    }
}
