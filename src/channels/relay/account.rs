//! Asking the relay about this gateway's account and its domains.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use postal::frame::account::{Question, Request, SUPERSEDED};
use postal::frame::control::Role;
use postal::key::{Passport, PublicKey};
use reqwest::StatusCode;
use serde_json::Value;

use super::{Dialler, Socket};
use crate::config::RelayUrl;
use crate::gateway::Gateway;
use crate::web_client;

/// The timeout is long because the relay looks up DNS records before it answers.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("the relay answers {0}: it is of a release without accounts, or its proxy passes no POST")]
struct HasNoAccounts(StatusCode);

#[derive(Debug, thiserror::Error)]
#[error(
    "a standby has taken over from this gateway, which must not answer beside it. \
     To use this one again, stop the standby and run `protege standby take-over` here"
)]
pub struct Superseded;

/// Returns whether the error means that the relay is too old to know the question.
pub fn is_unknown_question(error: &anyhow::Error) -> bool {
    error.is::<HasNoAccounts>()
}

/// Sends the question to the first relay node that can be reached.
pub async fn ask(gateway: &Gateway, question: &Question) -> Result<Value> {
    let (url, relay) = reach(gateway).await?;
    post(gateway, url, relay.context("the relay speaks version 1, which has one domain")?, question).await
}

/// Returns the first node that can be reached, and its key. A version 1 relay has no key.
pub(super) async fn reach(gateway: &Gateway) -> Result<(&RelayUrl, Option<PublicKey>)> {
    let mut failure = anyhow::anyhow!("this gateway has no relay");
    for url in gateway.config.relay.urls() {
        match Dialler::of(gateway, url).dial(Passport::generate().public_key(), Role::Outbound).await {
            Ok(socket) => return Ok((url, socket.identity.map(|identity| identity.key))),
            Err(error) => failure = error.context(url.to_string()),
        }
    }
    Err(failure)
}

/// Posts a signed question. Any key of the account may sign, and the oldest persona's is most likely to be enrolled.
pub(super) async fn post(gateway: &Gateway, url: &RelayUrl, relay: PublicKey, question: &Question) -> Result<Value> {
    let passport =
        gateway.personas.all().iter().find_map(|it| it.passport().ok().cloned()).unwrap_or_else(Passport::generate);
    let client = web_client::client().no_proxy().timeout(PATIENCE).build()?;
    let request = client.post(url.as_str().replacen("ws", "http", 1)).json(&Request::sign(&passport, relay, question));
    let response = request.send().await.context("cannot reach the relay")?;
    let (status, body) = (response.status(), web_client::body(response).await?);
    match status {
        StatusCode::OK => serde_json::from_slice(&body).context("the relay's answer cannot be read"),
        StatusCode::UNPROCESSABLE_ENTITY if body == SUPERSEDED.as_bytes() => bail!(Superseded),
        StatusCode::UNPROCESSABLE_ENTITY | StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            bail!("the relay refuses: {:.300}", String::from_utf8_lossy(&body).replace(char::is_control, " "))
        }
        _ => bail!(HasNoAccounts(status)),
    }
}

/// Returns the domains of this gateway's account, or of the invite's account. An older relay yields an empty list.
pub async fn domains(
    gateway: &Gateway,
    url: &RelayUrl,
    socket: &Socket,
    invite: Option<String>,
) -> Result<Vec<String>> {
    let Some(relay) = &socket.identity else { return Ok(Vec::new()) };
    let answer = match post(gateway, url, relay.key, &Question::Domains { invite }).await {
        Err(error) if error.is::<HasNoAccounts>() => return Ok(Vec::new()),
        answer => answer?,
    };
    let names = answer["domains"].as_array().into_iter().flatten().filter_map(|domain| domain["name"].as_str());
    Ok(names.filter_map(postal::address::normalize_domain).collect())
}

/// Checks that `mail_domain` belongs to the relay or to the account. Success is remembered: if the account later loses
/// the domain, the relay refuses the aliases instead.
pub async fn confirm_domain(gateway: &Gateway, url: &RelayUrl, socket: &Socket, invite: Option<String>) -> Result<()> {
    let (ours, Some(relay)) = (&gateway.config.mail_domain, &socket.identity) else { return Ok(()) };
    let Err(mismatch) = socket.check_domain(ours) else { return Ok(()) };
    let state = format!("relay domain {}", relay.key);
    if gateway.hub.state::<String>(&state).await?.as_ref() != Some(ours) {
        if !domains(gateway, url, socket, invite).await?.contains(ours) {
            return Err(mismatch);
        }
        gateway.hub.set_state(&state, ours.clone()).await?;
    }
    Ok(())
}
