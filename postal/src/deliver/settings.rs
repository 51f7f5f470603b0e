//! The `[delivery]` table: how mail leaves for other people's servers.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU32;

use serde::Deserialize;

use crate::settings::{domain, keyword};

const CONNECTIONS: u32 = 5;
const PER_MINUTE: u32 = 600;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DeliverySettings {
    #[serde(deserialize_with = "keyword")]
    pub(super) ip: Family,
    /// The local addresses to send from. If the list is empty, the operating system chooses.
    pub sources: Vec<Source>,
    /// Whether to trust the name servers' DNSSEC validation, for DANE. By default only local servers are trusted.
    pub(super) dane: Option<bool>,
    /// The port from which MTA-STS policies are fetched. The default is 443.
    pub(super) policy_port: Option<u16>,
    connections: Option<NonZeroU32>,
    per_minute: Option<NonZeroU32>,
    /// Limits for single providers, keyed by the registered domain of their mail servers, such as `google.com`.
    providers: BTreeMap<String, ProviderLimits>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Family {
    #[default]
    Any,
    Ipv4,
    Ipv6,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Source {
    pub address: IpAddr,
    /// The EHLO name. The reverse DNS of `address` must give this name.
    #[serde(deserialize_with = "domain")]
    pub helo: String,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProviderLimits {
    connections: Option<NonZeroU32>,
    per_minute: Option<NonZeroU32>,
}

impl DeliverySettings {
    /// Returns the maximum connections and the maximum mails per minute for a provider.
    pub(super) fn limits_of(&self, provider: &str) -> (u32, u32) {
        let own = self.providers.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case(provider));
        let own = own.map(|(_, limits)| *limits).unwrap_or_default();
        let connections = own.connections.or(self.connections).map_or(CONNECTIONS, NonZeroU32::get);
        (connections, own.per_minute.or(self.per_minute).map_or(PER_MINUTE, NonZeroU32::get))
    }

    /// Returns whether the settings allow sending over the IP version of `ip`.
    pub fn uses(&self, ip: IpAddr) -> bool {
        let has_source = self.sources.is_empty() || self.sources.iter().any(|it| it.address.is_ipv4() == ip.is_ipv4());
        has_source && !matches!((self.ip, ip), (Family::Ipv4, IpAddr::V6(_)) | (Family::Ipv6, IpAddr::V4(_)))
    }
}
