//! `relay.toml`. Every key has a default, and an unknown key is an error.

mod accounts;
mod sts;

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use postal::address::{Address, normalize_domain};
use postal::deliver::{DeliverySettings, MxSettings};
use postal::retry::{Backoff, GIVE_UP_AFTER};
use postal::settings::{Dns, Outbound, domain};
use serde::{Deserialize, Serialize};

pub(crate) use self::accounts::AccountSettings;
use self::sts::StsSettings;
use crate::{acme, names};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "domain", default = "localhost")]
    pub mail_domain: String,
    #[serde(deserialize_with = "domain")]
    hostname: String,
    /// Gets the mail for `postmaster`, `abuse` and the other role names.
    pub operator: Option<Address>,
    #[serde(deserialize_with = "postal::settings::keyword")]
    pub enrolment: Enrolment,
    #[serde(deserialize_with = "postal::settings::keyword")]
    pub aliases: AliasPolicy,
    pub smtp: postal::smtp::Settings,
    pub http: Http,
    pub acme: acme::Settings,
    pub outbound: Outbound,
    pub mx: MxSettings,
    pub dns: Dns,
    pub retry: Backoff,
    pub spool: Spool,
    pub limits: Limits,
    pub database: Database,
    /// Addresses that any key may write to without the mail counting as unsolicited.
    pub(crate) known_recipients: Vec<Address>,
    pub(crate) spam: Arc<postal::spam::Filter>,
    pub(crate) accounts: AccountSettings,
    pub(crate) delivery: DeliverySettings,
    pub(crate) mta_sts: StsSettings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Enrolment {
    #[default]
    Open,
    Invite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AliasPolicy {
    #[default]
    FirstCome,
    Approved,
    None,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    pub listen: SocketAddr,
    pub tls: bool,
    /// Further names and addresses by which gateways reach this relay.
    pub hosts: Vec<String>,
    /// The proxies whose `X-Forwarded-For` header is trusted.
    pub trusted_proxies: Vec<IpAddr>,
    pub metrics_token_env: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spool {
    #[serde(with = "humantime_serde")]
    pub expiry: Duration,
}

/// The `[database]` table. If `url` is set, the relay is a node of the cluster that shares this PostgreSQL database.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Database {
    pub url: Option<String>,
    pub password_env: Option<String>,
    /// How long a node may be silent before the others take over its work.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
}

/// The `[limits]` table. "Address" means an IPv4 address or an IPv6 /64. Keys and mail are counted per UTC day.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub enabled: bool,
    pub logins_per_minute: u32,
    pub sockets_per_address: usize,
    pub new_keys_per_address: u32,
    pub mail_per_key: u32,
    pub mail_per_address: u32,
    pub unsolicited_per_key: u32,
    pub unsolicited_per_address: u32,
    // The remaining fields are capacity limits, which apply even if `enabled` is false.
    pub sockets: u32,
    pub aliases_per_key: u32,
    pub bytes_per_key: u64,
    pub total_bytes: u64,
}

impl Config {
    /// Loads `relay.toml`. A missing file is treated as empty.
    pub fn load(workspace: &Path) -> Result<Self> {
        let path = workspace.join("relay.toml");
        match postal::files::read_text(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Self::parse(""),
            text => text.map_err(Into::into).and_then(|text| Self::parse(&text)),
        }
        .with_context(|| path.display().to_string())
    }

    fn parse(text: &str) -> Result<Self> {
        let config: Self = toml::from_str(text)?;
        let is_role = |address: &Address| address.domain() == config.mail_domain && names::is_role(address.name());
        ensure!(!config.operator.as_ref().is_some_and(is_role), "operator is a role name here, so its mail would loop");
        ensure!(!config.spool.expiry.is_zero(), "spool.expiry must be longer than 0");
        ensure!((1..=3600).contains(&config.database.lease.as_secs()), "database.lease must be from 1s to 1h");
        ensure!(!config.acme.enabled || config.smtp.tls_cert.is_none(), "set acme.enabled or smtp.tls_cert, not both");
        for host in &config.http.hosts {
            ensure!(comparable(host).is_some(), "http.hosts: {host:?} is not a host name or an IP address");
        }
        Ok(config)
    }

    /// Returns this host's name, as used in the MX record, SMTP greetings, the certificate and the WebSocket's URL.
    pub fn hostname(&self) -> &str {
        if self.hostname.is_empty() { &self.mail_domain } else { &self.hostname }
    }

    /// Probes the spam filter's services, and returns a message for each service that does not work.
    pub async fn spam_problems(&self) -> Vec<String> {
        self.spam.problems(&self.dns.servers).await
    }

    /// Returns whether `host`, which a gateway dialled, is one of this relay's names or addresses.
    pub fn is_own_host(&self, host: &str) -> bool {
        let Some(host) = comparable(host) else { return false };
        let own = [self.hostname(), &self.mail_domain, "localhost"];
        host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip == self.http.listen.ip())
            || own.contains(&host.as_str())
            || self.http.hosts.iter().any(|listed| comparable(listed).as_ref() == Some(&host))
    }
}

fn comparable(host: &str) -> Option<String> {
    let ip = host.trim().trim_matches(['[', ']']).parse::<IpAddr>();
    ip.map(|ip| ip.to_string()).ok().or_else(|| normalize_domain(host.trim()))
}

fn localhost() -> String {
    "localhost".into()
}

impl Default for Http {
    fn default() -> Self {
        let listen = ([127, 0, 0, 1], 8025).into();
        Self { listen, tls: false, hosts: Vec::new(), trusted_proxies: Vec::new(), metrics_token_env: None }
    }
}

impl Default for Spool {
    fn default() -> Self {
        Self { expiry: GIVE_UP_AFTER }
    }
}

impl Default for Database {
    fn default() -> Self {
        Self { url: None, password_env: None, lease: Duration::from_secs(30) }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            enabled: true,
            logins_per_minute: 60,
            sockets_per_address: 200,
            new_keys_per_address: 100,
            mail_per_key: 2000,
            mail_per_address: 10_000,
            unsolicited_per_key: 20,
            unsolicited_per_address: 100,
            sockets: 20_000,
            aliases_per_key: 10,
            bytes_per_key: 250_000_000,
            total_bytes: 10_000_000_000,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relay_answers_to_its_own_names_only() {
        let text = "mail_domain = ' Example.TEST'\nhostname = 'mx.example.test'\nhttp.hosts = ['2001:DB8::1']";
        let config = Config::parse(text).unwrap();
        for host in ["example.test", "MX.example.test.", "[2001:db8:0::1]", "127.0.0.1", "localhost"] {
            assert!(config.is_own_host(host), "{host}");
        }
        for host in ["other.test", "a.example.test", "192.0.2.1", "", "example.test\nx"] {
            assert!(!config.is_own_host(host), "{host}");
        }
    }

    #[test]
    fn keywords_are_read_as_people_type_them() {
        let config = Config::parse("enrolment = 'INVITE'\naliases = ' None '").unwrap();
        assert_eq!((config.enrolment, config.aliases), (Enrolment::Invite, AliasPolicy::None));
    }

    #[test]
    fn a_mistake_is_named() {
        let mistakes = [
            ("\n[limits]\nmail_per_kye = 1", "line 3"),
            ("aliases = 'first-come'", "first_come"),
            ("operator = 'Abuse@localhost'", "loop"),
            ("http.hosts = ['wss://a.test']", "http.hosts"),
        ];
        for (text, hint) in mistakes {
            let error = Config::parse(text).err().unwrap().to_string();
            assert!(error.contains(hint), "{error}");
        }
    }
}
