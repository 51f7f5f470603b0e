//! Ed25519 passports and the addresses that derive from them.

use std::fmt;
use std::io;
use std::path::Path;
use std::str::FromStr;

use data_encoding::{BASE32_NOPAD, HEXLOWER};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::files;

/// A public key, written as lower-case unpadded base32: the local part of its address.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(pub [u8; 32]);

#[derive(Debug, thiserror::Error)]
#[error("not a public key: expected 52 base32 characters")]
pub struct InvalidKey;

impl PublicKey {
    pub fn persona_id(&self) -> String {
        HEXLOWER.encode(&Sha256::digest(self.to_string())[..8])
    }

    /// Returns whether the signature is valid. The check is strict: weak keys and malleable signatures fail.
    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        let (Ok(key), Ok(signature)) = (VerifyingKey::from_bytes(&self.0), Signature::from_slice(signature)) else {
            return false;
        };
        key.verify_strict(message, &signature).is_ok()
    }
}

impl FromStr for PublicKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        let bytes = BASE32_NOPAD.decode(text.to_ascii_uppercase().as_bytes()).map_err(|_| InvalidKey)?;
        bytes.try_into().map(Self).map_err(|_| InvalidKey)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = InvalidKey;

    fn try_from(text: String) -> Result<Self, InvalidKey> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> String {
        key.to_string()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE32_NOPAD.encode(&self.0).to_ascii_lowercase())
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A private key.
#[derive(Clone)]
pub struct Passport(SigningKey);

impl Passport {
    pub fn generate() -> Self {
        Self::from_seed(&rand::random())
    }

    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    pub fn load(path: &Path) -> io::Result<Self> {
        let key = SigningKey::from_pkcs8_pem(files::read_text(path)?.trim());
        key.map(Self).map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "not an Ed25519 key in PKCS#8 PEM"))
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        // Leaving out the public key gives PKCS#8 version 1, which OpenSSL and Node can also read.
        let key = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        files::write_secret(path, key.to_pkcs8_pem(LineEnding::LF).map_err(io::Error::other)?.as_bytes())
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }

    pub fn signing_key(&self) -> &SigningKey {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_persona_id_derives_from_the_written_key() {
        let key: PublicKey = "CEP6474yx3wwbr5xwxgrc2wr5tpsyfxuk2vshsvnf5ib4vause3a".parse().unwrap();
        assert_eq!(key.persona_id(), "5d5291bc3285362f");
    }

    #[test]
    fn a_saved_passport_signs_as_before() {
        let folder = tempfile::tempdir().unwrap();
        let (passport, path) = (Passport::generate(), folder.path().join("passport.key"));
        passport.save(&path).unwrap();
        let signature = Passport::load(&path).unwrap().sign(b"hello");
        assert!(passport.public_key().verifies(b"hello", &signature));
        assert!(!passport.public_key().verifies(b"hullo", &signature));
    }
}
