//! The signed texts of a login. Each text starts with its purpose, so a signature cannot be reused for another purpose.

use serde::{Deserialize, Serialize};

use super::base64;
use crate::key::{Passport, PublicKey};

/// The maximum number of keys that one login may claim. The same limit applies to the keys that it releases.
pub const MAX_KEYS: usize = 500;

/// A relay's description of itself, signed together with the client's nonce.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub key: PublicKey,
    pub mail_domain: String,
    pub max_message_bytes: usize,
    #[serde(with = "base64")]
    pub signature: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    pub challenge_id: String,
    /// The host in the URL that the gateway dialled.
    pub host: String,
    pub keys: Vec<Claim>,
    /// The gateway's secret. It can release the keys that last logged in with it, even if their passports are lost.
    pub release_token: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub release: Vec<PublicKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invite: Option<String>,
}

/// A key's signed request to log in, with every alias that the key wants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub key: PublicKey,
    pub aliases: Vec<String>,
    #[serde(with = "base64")]
    pub signature: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub key: PublicKey,
    /// Why the key is not logged in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_aliases: Vec<Refusal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub alias: String,
    pub code: String,
}

/// The relay and the challenge for which a claim is valid.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub host: &'a str,
    pub relay: PublicKey,
    pub challenge_id: &'a str,
}

impl Identity {
    pub fn sign(relay: &Passport, mail_domain: &str, max_message_bytes: usize, client_nonce: &str) -> Self {
        let signature = relay.sign(Self::text(mail_domain, client_nonce).as_bytes()).into();
        Self { key: relay.public_key(), mail_domain: mail_domain.into(), max_message_bytes, signature }
    }

    pub fn answers(&self, client_nonce: &str) -> bool {
        self.key.verifies(Self::text(&self.mail_domain, client_nonce).as_bytes(), &self.signature)
    }

    fn text(mail_domain: &str, client_nonce: &str) -> String {
        format!("protege-relay-2 identity\n{mail_domain}\n{client_nonce}")
    }
}

impl Claim {
    pub fn sign(passport: &Passport, aliases: Vec<String>, scope: Scope) -> Self {
        let key = passport.public_key();
        Self { key, signature: passport.sign(Self::text(key, &aliases, scope).as_bytes()).into(), aliases }
    }

    pub fn holds(&self, scope: Scope) -> bool {
        self.key.verifies(Self::text(self.key, &self.aliases, scope).as_bytes(), &self.signature)
    }

    fn text(key: PublicKey, aliases: &[String], Scope { host, relay, challenge_id }: Scope) -> String {
        format!("protege-relay-2 login\n{host}\n{relay}\n{challenge_id}\n{key}\n{}", aliases.join(","))
    }
}

/// Returns whether an id or a nonce is safe to embed in a signed text, which means that it contains no separators.
pub fn is_token(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_+/=".contains(&b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_holds_for_one_relay_one_challenge_and_its_own_aliases() {
        let (passport, other) = (Passport::from_seed(&[1; 32]), Passport::from_seed(&[2; 32]).public_key());
        let scope = Scope { host: "relay.test", relay: Passport::from_seed(&[3; 32]).public_key(), challenge_id: "c" };
        let claim = Claim::sign(&passport, vec!["support".into()], scope);
        assert!(claim.holds(scope));
        assert!(!claim.holds(Scope { host: "other.test", ..scope }));
        assert!(!claim.holds(Scope { relay: other, ..scope }));
        assert!(!claim.holds(Scope { challenge_id: "d", ..scope }));
        assert!(!Claim { aliases: vec!["sales".into()], ..claim.clone() }.holds(scope));
        assert!(!Claim { key: other, ..claim }.holds(scope));
    }
}
