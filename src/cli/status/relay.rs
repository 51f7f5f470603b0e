//! The link to the relay, as `status` and `doctor` show it.

use anyhow::Result;
use postal::frame::control::Role;
use postal::key::Passport;
use serde::Serialize;

use crate::channels::relay::{Dialler, RelayStatus, account};
use crate::cli::output::local_time;
use crate::cli::report::Report;
use crate::config::RelayUrl;
use crate::gateway::Gateway;
use crate::server::Instance;

#[derive(Serialize)]
pub struct Status {
    url: String,
    #[serde(flatten)]
    status: RelayStatus,
}

impl Status {
    /// Reads the link's status. Returns `None` if `relay.url` is not set.
    pub async fn read(gateway: &Gateway) -> Result<Option<Self>> {
        let Some((url, mut status)) = gateway.config.relay.url.as_ref().zip(RelayStatus::read(gateway).await?) else {
            return Ok(None);
        };
        if Instance::running(&gateway.workspace).is_none() {
            (status.connected, status.since, status.error) = (false, None, Some("the gateway is stopped".into()));
        }
        Ok(Some(Self { url: url.to_string(), status }))
    }

    pub fn lines(&self) -> Vec<String> {
        let RelayStatus { connected, since, version, error, refused, .. } = &self.status;
        let since = since.map(|since| format!(" since {}", local_time(since))).unwrap_or_default();
        let state = match (version.filter(|_| *connected), error) {
            (Some(version), _) => format!("connected{since}, version {}", u8::from(version)),
            (None, Some(error)) => format!("not connected{since}: {error}"),
            (None, None) => "not connected yet".into(),
        };
        let refusals = refused.iter().map(|refusal| format!("Problem   {refusal}"));
        [format!("Relay     {} {state}", self.status.fallback.as_ref().unwrap_or(&self.url))]
            .into_iter()
            .chain(refusals)
            .collect()
    }
}

pub async fn examine(report: &mut Report, gateway: &Gateway) {
    let (Some(url), Ok(Some(status))) = (&gateway.config.relay.url, RelayStatus::read(gateway).await) else { return };
    let fix = "check relay.url, and that the relay is running";
    match status.error.filter(|_| Instance::running(&gateway.workspace).is_some()) {
        Some(error) => report.fault("relay", format!("{url}: {error}"), fix),
        None => report.judge("relay", probe(gateway, url).await.map_err(|error| error.context(url.to_string())), fix),
    }
    for url in &gateway.config.relay.fallback_urls {
        let found = probe(gateway, url).await.map_err(|error| error.context(url.to_string()));
        report.judge("relay", found, "check relay.fallback_urls, and that the node is running");
    }
    if !gateway.config.relay.urls().into_iter().all(RelayUrl::is_protected) {
        report.warn("relay", "mail to the relay crosses the network unencrypted", "use a wss:// URL");
    }
    for refusal in status.refused {
        report.warn("relay", refusal, "choose another alias, or ask the relay's operator");
    }
}

/// Connects to the relay without logging in, because a login would start receiving mail.
async fn probe(gateway: &Gateway, url: &RelayUrl) -> Result<String> {
    let socket = Dialler::of(gateway, url).dial(Passport::generate().public_key(), Role::Outbound).await?;
    account::confirm_domain(gateway, url, &socket, None).await?;
    Ok(match socket.identity {
        Some(identity) => format!("{url} speaks version 2, with key {}", identity.key),
        None => format!("{url} speaks version 1, which has no aliases and can lose mail"),
    })
}
