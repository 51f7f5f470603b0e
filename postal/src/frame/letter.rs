//! What a relay holds for a key: a mail or a delivery report, signed by the relay and then sealed.

use chrono::{DateTime, Utc};
use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::control::Outcome;
use super::{Malformed, json};
use crate::address::Address;
use crate::key::{Passport, PublicKey};
use crate::proof::Proof;
use crate::seal;

/// The maximum number of bytes by which a sealed letter can exceed the relay's `maxMessageBytes`.
pub const OVERHEAD: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Letter {
    pub key: PublicKey,
    pub received_at: DateTime<Utc>,
    pub content: Content,
    /// The mail. Empty for a report.
    pub raw: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Content {
    Mail {
        mail_from: Option<Address>,
        recipients: Vec<Address>,
        proof: Proof,
    },
    /// Final results, each `sent` or `failed`, for some recipients of a submission.
    Report {
        submission: String,
        results: Vec<Outcome>,
    },
}

/// What the relay signs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attestation {
    key: PublicKey,
    received_at: DateTime<Utc>,
    sha256: String,
    content: Content,
}

impl Letter {
    /// Signs the letter and encrypts it to `to`, which is the letter's own key unless the relay must reopen the letter
    /// later. Returns `None` if `to` is not a usable key.
    pub fn seal(&self, relay: &Passport, to: PublicKey) -> Option<Vec<u8>> {
        let Self { key, received_at, content, raw } = self;
        let head =
            json(&Attestation { key: *key, received_at: *received_at, sha256: hash(raw), content: content.clone() });
        let signature = relay.sign(&signed_text(head.as_bytes()));
        seal::seal(to, &[&signature[..], &(head.len() as u32).to_be_bytes(), head.as_bytes(), raw].concat())
    }

    /// Decrypts a letter. Fails unless `relay` signed the letter for this passport's key.
    pub fn open(sealed: &[u8], passport: &Passport, relay: PublicKey) -> Result<Self, Malformed> {
        let letter = Self::open_kept(sealed, passport, relay)?;
        (letter.key == passport.public_key()).then_some(letter).ok_or(Malformed("the letter is for another key"))
    }

    /// Decrypts like [`Self::open`], but accepts a letter that was sealed to `keeper` on behalf of another key.
    pub fn open_kept(sealed: &[u8], keeper: &Passport, relay: PublicKey) -> Result<Self, Malformed> {
        let mut plain = seal::open(keeper, sealed).ok_or(Malformed("the letter is not sealed to this key"))?;
        let (signature, head, raw) = parts(&plain).ok_or(Malformed("short letter"))?;
        if !relay.verifies(&signed_text(head), signature) {
            return Err(Malformed("the letter is not signed by this relay"));
        }
        let Attestation { key, received_at, sha256, content } =
            serde_json::from_slice(head).map_err(|_| Malformed("unknown kind of letter"))?;
        if sha256 != hash(raw) {
            return Err(Malformed("the mail is not the one that the relay signed for"));
        }
        plain.drain(..plain.len() - raw.len());
        Ok(Self { key, received_at, content, raw: plain })
    }
}

fn parts(plain: &[u8]) -> Option<(&[u8; 64], &[u8], &[u8])> {
    let (signature, rest) = plain.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (head, raw) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    Some((signature, head, raw))
}

fn signed_text(head: &[u8]) -> Vec<u8> {
    [b"protege-relay-2 letter\n", head].concat()
}

fn hash(raw: &[u8]) -> String {
    HEXLOWER.encode(&Sha256::digest(raw))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    fn example() -> (Passport, Passport, Letter) {
        let (relay, passport) = (Passport::from_seed(&[1; 32]), Passport::from_seed(&[2; 32]));
        let content = Content::Mail { mail_from: None, recipients: vec![], proof: Proof::default() };
        let letter = Letter { key: passport.public_key(), received_at: Utc::now(), content, raw: b"A: b\r\n".into() };
        (relay, passport, letter)
    }

    #[test]
    fn a_letter_counts_only_from_the_relay_and_for_its_key() {
        let (relay, passport, letter) = example();
        let other = Passport::from_seed(&[3; 32]);
        let open = |signer, reader: &Passport| {
            Letter::open(&letter.seal(signer, reader.public_key()).unwrap(), reader, relay.public_key())
        };
        assert_eq!(open(&relay, &passport).as_ref(), Ok(&letter));
        assert!(open(&other, &passport).is_err());
        assert!(open(&relay, &other).is_err());
    }

    proptest! {
        #![proptest_config(testkit::seeded(64))]

        /// Anyone can seal to a key, so the seal alone proves nothing.
        #[test]
        fn a_changed_letter_sealed_anew_is_refused(at: Index, cut: bool) {
            let (relay, passport, letter) = example();
            let mut plain = seal::open(&passport, &letter.seal(&relay, letter.key).unwrap()).unwrap();
            if cut { plain.truncate(at.index(plain.len())) } else { *at.get_mut(&mut plain) ^= 1 }
            let sealed = seal::seal(letter.key, &plain).unwrap();
            prop_assert!(Letter::open(&sealed, &passport, relay.public_key()).is_err());
        }
    }
}
