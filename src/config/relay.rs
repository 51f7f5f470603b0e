//! The `[relay]` table.

use std::fmt;
use std::str::FromStr;

use ed25519_dalek::VerifyingKey;
use ed25519_dalek::pkcs8::DecodePublicKey;
use postal::key::PublicKey;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::{Host, Url};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Relay {
    pub url: Option<RelayUrl>,
    /// Other nodes of the same relay, tried in turn.
    pub fallback_urls: Vec<RelayUrl>,
    /// The relay's key. If it is not set, the key from the first connection is pinned.
    #[serde(deserialize_with = "key")]
    pub key: Option<PublicKey>,
    /// The key that signs a version 1 relay's attestations. That protocol has no way to announce it.
    #[serde(deserialize_with = "key")]
    pub attestation_key: Option<PublicKey>,
}

impl Relay {
    /// Returns `url` followed by the fallback URLs, or nothing if `url` is not set.
    pub fn urls(&self) -> Vec<&RelayUrl> {
        self.url.iter().flat_map(|first| std::iter::once(first).chain(&self.fallback_urls)).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct RelayUrl(Url);

impl RelayUrl {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub fn port(&self) -> u16 {
        self.0.port_or_known_default().unwrap_or_default()
    }

    /// Returns whether the connection uses TLS or loopback, so that nobody on the way can read or change it.
    pub fn is_protected(&self) -> bool {
        match self.0.host() {
            _ if self.0.scheme() == "wss" => true,
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            _ => self.host() == "localhost",
        }
    }
}

impl FromStr for RelayUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "ws" | "wss"));
        let mut url = url.ok_or("a relay's URL looks like wss://relay.example.com/ws")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a relay's URL holds no name or password: personas log in with their keys");
        }
        if url.path() == "/" {
            url.set_path("/ws");
        }
        Ok(Self(url))
    }
}

impl TryFrom<String> for RelayUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for RelayUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PublicKey>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let lines: Vec<_> = text.trim().lines().map(str::trim).collect();
    let from_pem = VerifyingKey::from_public_key_pem(&lines.join("\n")).map(|key| PublicKey(key.to_bytes()));
    let key = from_pem.or_else(|_| text.trim().parse());
    key.map(Some).map_err(|_| D::Error::custom("not an Ed25519 public key in base32 or PEM"))
}

#[cfg(test)]
mod tests {
    use ed25519_dalek::pkcs8::EncodePublicKey;
    use postal::key::Passport;

    use super::*;

    #[test]
    fn a_url_is_read_as_people_type_it() {
        for typed in [" WSS://Relay.Example.com/ws ", "wss://relay.example.com", "wss://relay.example.com:443/"] {
            assert_eq!(typed.parse::<RelayUrl>().unwrap().as_str(), "wss://relay.example.com/ws");
        }
        for typed in ["", "relay.example.com", "https://relay.example.com/ws", "wss://ann:secret@relay.example.com"] {
            assert!(typed.parse::<RelayUrl>().is_err(), "{typed}");
        }
    }

    #[test]
    fn a_key_is_base32_or_pem() {
        let passport = Passport::from_seed(&[1; 32]);
        let pem = passport.signing_key().verifying_key().to_public_key_pem(Default::default()).unwrap();
        let key = passport.public_key();
        let text = format!("key = ' {key} '\nattestation_key = '''\n  {}'''", pem.replace('\n', "\n  "));
        let relay: Relay = toml::from_str(&text).unwrap();
        assert_eq!((relay.key, relay.attestation_key), (Some(key), Some(key)));
    }
}
