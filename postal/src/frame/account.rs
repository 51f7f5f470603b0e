//! A gateway's signed requests about its relay account, posted to the WebSocket's URL (docs/relay-protocol.md).

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{base64, json};
use crate::key::{Passport, PublicKey};

/// How far a request's timestamp may differ from the relay's clock.
const LIFETIME_SECONDS: i64 = 300;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Question {
    /// Lists the account's domains. A key that has not enrolled yet gets the domains of its invite's account.
    Domains {
        invite: Option<String>,
    },
    /// This request and the next four return the account's state and the DNS records of the domains concerned.
    Check {
        domain: Option<String>,
    },
    Add {
        domain: String,
    },
    Remove {
        domain: String,
    },
    Rotate {
        domain: String,
    },
    CatchAll {
        domain: String,
        alias: Option<String>,
    },
    /// Asks the relay to keep copies of the gateway's mail for `seconds`. `token` is the gateway's release token.
    Keep {
        token: String,
        seconds: u32,
    },
    /// Replaces the release token. A restored gateway sends this to lock out the gateway that it was restored from.
    TakeOver {
        token: String,
        new_token: String,
    },
    /// Fetches the next page of kept mail.
    Copies {
        token: String,
        from: Cursor,
    },
    Forget {
        token: String,
        copies: Vec<String>,
    },
}

/// A place in a gateway's kept mail, which is ordered by time and then by id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cursor {
    /// Milliseconds since 1970.
    pub at: i64,
    pub id: String,
    /// How many characters of that copy have been read already.
    pub offset: i64,
}

/// The error code with which a relay refuses a gateway whose standby has taken over.
pub const SUPERSEDED: &str = "superseded";

/// Returns the id of a letter's copy. The id is zero-padded, so that copies sort in the order of the letters' numbers.
pub fn copy_of_letter(stream: &str) -> String {
    format!("in-{stream:0>19}")
}

pub fn copy_of_submission(stream: &str) -> String {
    format!("out-{stream}")
}

#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    pub key: PublicKey,
    /// Seconds since 1970.
    at: i64,
    /// A [`Question`] as the JSON text that was signed.
    question: String,
    #[serde(with = "base64")]
    signature: Vec<u8>,
}

impl Request {
    pub fn sign(passport: &Passport, relay: PublicKey, question: &Question) -> Self {
        let mut request = Self {
            key: passport.public_key(),
            at: Utc::now().timestamp(),
            question: json(question),
            signature: Vec::new(),
        };
        request.signature = passport.sign(request.text(relay).as_bytes()).into();
        request
    }

    /// Checks the signature and the timestamp, and returns the question. An error is a message for the requester.
    pub fn verified(&self, relay: PublicKey, now: DateTime<Utc>) -> Result<Question, &'static str> {
        if !self.key.verifies(self.text(relay).as_bytes(), &self.signature) {
            return Err("the signature is not valid for this relay");
        }
        if now.timestamp().abs_diff(self.at) > LIFETIME_SECONDS.unsigned_abs() {
            return Err("your clock and the relay's differ by more than five minutes");
        }
        serde_json::from_str(&self.question).map_err(|_| "this relay does not know that question")
    }

    fn text(&self, relay: PublicKey) -> String {
        format!("protege-relay-2 account\n{relay}\n{}\n{}", self.at, self.question)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_holds_for_one_relay_one_question_and_a_short_time() {
        let [ours, relay, other] = [1, 2, 3].map(|seed| Passport::from_seed(&[seed; 32]));
        let (question, relay) = (Question::Remove { domain: "a.test".into() }, relay.public_key());
        let request = Request::sign(&ours, relay, &question);
        assert_eq!(request.verified(relay, Utc::now()), Ok(question));
        assert!(request.verified(other.public_key(), Utc::now()).is_err());
        assert!(request.verified(relay, Utc::now() + chrono::TimeDelta::hours(1)).is_err());
        let altered = Request { question: request.question.replace("a.test", "b.test"), ..request };
        assert!(altered.verified(relay, Utc::now()).is_err());
    }
}
