//! The protocol's text messages.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::base64;
use super::login::{Identity, Login, Verdict, is_token};
use crate::address::Address;
use crate::key::PublicKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Control {
    AuthChallengeRequest {
        public_key_base32: PublicKey,
        #[serde(default)]
        session_role: Role,
        /// The highest version that the client speaks.
        #[serde(skip_serializing_if = "Option::is_none")]
        protocol_version: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        client_nonce: Option<String>,
    },
    AuthChallenge(Challenge),
    AuthError {
        code: String,
    },

    // Version 1 only.
    AuthChallengeResponse {
        public_key_base32: PublicKey,
        challenge_id: String,
        #[serde(with = "base64")]
        signature_base64: Vec<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        session_role: Option<Role>,
    },
    AuthOk {
        public_key_base32: PublicKey,
        email_local_part: String,
        #[serde(default)]
        session_role: Role,
        replaced_socket_id: Option<String>,
    },
    RelayDeliveryResult {
        stream_id: String,
        status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        message_id: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },

    // Version 2 only.
    Login(Login),
    LoginResult {
        keys: Vec<Verdict>,
    },
    /// The gateway has committed a letter.
    Ack {
        id: String,
    },
    /// The gateway has not taken a letter.
    Nack {
        id: String,
        permanent: bool,
    },
    /// The relay's answer to a submission. The mail has been committed for every recipient whose status is `queued`.
    Receipt {
        id: String,
        results: Vec<Outcome>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Challenge {
    pub public_key_base32: PublicKey,
    pub challenge_id: String,
    pub challenge_text: String,
    pub expires_at: DateTime<Utc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol_version: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relay: Option<Identity>,
}

/// The purpose of a socket. The relay sends no mail to an `Outbound` socket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Inbound,
    Outbound,
}

/// The result of a submission for one of its recipients.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub recipient: Address,
    pub status: Status,
    /// The reason why the mail was not sent, or the id that a smarthost gave the mail on accepting it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The relay has queued the mail, and a delivery report will follow.
    Queued,
    /// The relay has not accepted the mail. The gateway should submit it again later.
    Deferred,
    Sent,
    Failed,
}

impl Challenge {
    /// Returns whether the text has the form of a version 1 login challenge. The relay chooses the text, so without
    /// this check it could have a passport sign anything.
    pub fn is_safe_to_sign(&self) -> bool {
        let nonce = self.challenge_text.strip_prefix(&format!("relay-auth:{}:", self.challenge_id));
        is_token(&self.challenge_id) && nonce.is_some_and(is_token)
    }
}

impl Outcome {
    pub fn new(recipient: &Address, status: Status, detail: impl Into<String>) -> Self {
        Self { recipient: recipient.clone(), status, detail: detail.into() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const KEY: &str = "cep6474yx3wwbr5xwxgrc2wr5tpsyfxuk2vshsvnf5ib4vause3a";

    #[test]
    fn version_1_messages_keep_their_fields() {
        let messages = [
            json!({"type": "auth_challenge_request", "publicKeyBase32": KEY, "sessionRole": "outbound"}),
            json!({"type": "auth_challenge", "publicKeyBase32": KEY, "challengeId": "c", "challengeText": "t",
                   "expiresAt": "2026-01-02T03:04:05.678Z"}),
            json!({"type": "auth_challenge_response", "publicKeyBase32": KEY, "challengeId": "c", "signatureBase64": "AA=="}),
            json!({"type": "auth_ok", "publicKeyBase32": KEY, "emailLocalPart": KEY, "sessionRole": "inbound",
                   "replacedSocketId": null}),
            json!({"type": "relay_delivery_result", "streamId": "s", "status": "failed", "error": "no"}),
        ];
        for message in messages {
            let mut extended = message.clone();
            extended["laterField"] = json!(1);
            let control: Control = serde_json::from_value(extended).unwrap();
            assert_eq!(serde_json::to_value(control).unwrap(), message);
        }
    }

    #[test]
    fn only_a_login_is_safe_to_sign() {
        let safe = |text: &str| {
            let challenge = Challenge {
                public_key_base32: PublicKey([0; 32]),
                challenge_id: "c-1".into(),
                challenge_text: text.into(),
                expires_at: chrono::Utc::now(),
                protocol_version: None,
                relay: None,
            };
            challenge.is_safe_to_sign()
        };
        assert!(safe("relay-auth:c-1:00ff"));
        for text in ["relay-auth:c-2:00ff", "relay-auth:c-1:", "relay-auth:c-1:a\nb", "protege-relay-2 login\n"] {
            assert!(!safe(text), "{text:?}");
        }
    }
}
