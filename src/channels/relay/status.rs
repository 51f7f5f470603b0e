//! The status of the relay link. It is kept in the store, so that commands in other processes can read it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use postal::frame::Version;
use postal::key::PublicKey;
use serde::{Deserialize, Serialize};

use super::Uplink;
use crate::gateway::{Gateway, Notice};
use crate::outgoing::verbatim;
use crate::persona::{Persona, RefusedAlias};
use crate::store;

const STATE: &str = "relay standing";
const NO_ALIASES: &str = "version_1";
const REMIND_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RelayStatus {
    pub connected: bool,
    /// When `connected` last changed.
    pub since: Option<DateTime<Utc>>,
    pub version: Option<Version>,
    pub key: Option<PublicKey>,
    /// The entry of `relay.fallback_urls` that is in use, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
    /// Why the link is not connected.
    pub error: Option<String>,
    pub refused: Vec<Refusal>,
}

/// An address that does not work at the relay.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub persona: String,
    pub address: String,
    pub code: String,
    pub reason: String,
}

impl RelayStatus {
    /// Returns the status that the gateway last stored, or `None` if `relay.url` is not set.
    pub async fn read(gateway: &Gateway) -> store::Result<Option<Self>> {
        match gateway.config.relay.url {
            Some(_) => Ok(Some(gateway.hub.state(STATE).await?.unwrap_or_default())),
            None => Ok(None),
        }
    }
}

impl Refusal {
    pub(super) fn new(key: PublicKey, address: String, code: &str) -> Self {
        Self { persona: key.persona_id(), address, code: code.into(), reason: explain(code) }
    }

    pub(super) fn of_version_1(persona: &Persona) -> Vec<Self> {
        persona.aliases.iter().map(|alias| Self::new(persona.key(), alias.to_string(), NO_ALIASES)).collect()
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is refused by the relay: {}", self.address, self.reason)
    }
}

impl Uplink {
    /// Records a login, makes waiting mail due at once, and tells the owner about newly refused addresses.
    pub(super) async fn report_up(&self, status: RelayStatus) {
        self.tried.send_replace(true);
        if self.gateway.config.outbound.smtp.is_none()
            && let Err(error) = self.gateway.hub.hasten_mail().await
        {
            tracing::error!(%error, "cannot hasten the mail that waited for the relay");
        }
        let news = self.publish(status).await;
        // A version 1 relay has no aliases at all. The owner chose that relay, and needs no notice about it.
        for refusal in news.iter().filter(|refusal| refusal.code != NO_ALIASES) {
            if let Err(error) = self.gateway.notify_past_relay(notice(refusal)).await {
                tracing::error!(%error, "cannot tell the owner");
            }
        }
    }

    pub(super) async fn report_down(&self, error: String) {
        self.tried.send_replace(true);
        let last = self.status.lock().await.clone().unwrap_or_default();
        self.publish(RelayStatus { connected: false, error: Some(error), ..last }).await;
    }

    /// Stores the status, and returns the refusals that are new.
    pub(super) async fn publish(&self, mut status: RelayStatus) -> Vec<Refusal> {
        let mut last = self.status.lock().await;
        status.fallback = Some(self.url()).filter(|url| **url != self.urls[0]).map(ToString::to_string);
        let unchanged = last.as_ref().filter(|last| last.connected == status.connected);
        status.since = unchanged.map_or(Some(Utc::now()), |last| last.since);
        for persona in self.gateway.personas.all() {
            let refused = status.refused.iter().filter(|refusal| refusal.persona == persona.id());
            let alias =
                |it: &Refusal| Some(RefusedAlias { address: it.address.parse().ok()?, taken: it.code == "taken" });
            persona.set_refused(refused.filter_map(alias).collect());
        }
        if last.as_ref() == Some(&status) {
            return Vec::new();
        }
        match &status.error {
            Some(error) => tracing::warn!(relay = self.url().as_str(), error, "not connected to the relay"),
            None if status.connected => tracing::info!(relay = self.url().as_str(), "logged in at the relay"),
            None => {}
        }
        if let Err(error) = self.gateway.hub.set_state(STATE, status.clone()).await {
            tracing::error!(%error, "cannot record the relay's state");
        }
        let known = last.replace(status.clone()).unwrap_or_default().refused;
        status.refused.into_iter().filter(|refusal| !known.contains(refusal)).collect()
    }
}

fn notice(refusal: &Refusal) -> Notice {
    Notice {
        topic: format!("relay refused {}", refusal.address),
        quiet: REMIND_AFTER,
        persona: Some(refusal.persona.clone()),
        subject: "The relay refused an address".into(),
        text: format!("{}\nMail to it does not reach this gateway.", verbatim(&refusal.to_string())),
    }
}

pub(super) fn explain(code: &str) -> String {
    let reason = match code {
        "taken" => "another key holds it",
        "reserved" => "the relay's operator has reserved the name",
        "unknown_domain" => "this gateway's account has not proven that domain; see `protege domain list`",
        "account_stopped" => "the account is paused or suspended, and gains no keys",
        "invalid" => "an alias there has only letters, digits, dots, hyphens and underscores",
        "not_approved" => "its operator has yet to approve it",
        "aliases_disabled" => "it gives no aliases",
        "too_many" => "the key has as many aliases as it may",
        "blocked" => "its operator has blocked this key or network address",
        "invite_required" => "it needs an invitation; give the code to `protege relay bootstrap --invite`",
        "too_many_new_keys" => "too many new keys have come from this network address today",
        "rate_limited" => "too many logins have come from this network address",
        "wrong_relay" => "it does not go by the host name in relay.url",
        "downgrade_refused" => "the key has used version 2 there",
        NO_ALIASES => "it speaks version 1, which has no aliases",
        _ => return format!("{:.80}", code.escape_debug().to_string()),
    };
    reason.into()
}
