//! Encryption to a passport: HPKE (RFC 9180) in base mode, with X25519, HKDF-SHA256 and ChaCha20-Poly1305.
//!
//! The X25519 key is the Ed25519 key in Montgomery form, so an address is all that a sender needs.
//! <https://eprint.iacr.org/2021/509> examines that joint use.

use ed25519_dalek::VerifyingKey;
use hpke::aead::ChaCha20Poly1305 as Aead;
use hpke::kdf::HkdfSha256 as Kdf;
use hpke::kem::X25519HkdfSha256 as Kem;
use hpke::{Deserializable, OpModeR, OpModeS, Serializable};

use crate::key::{Passport, PublicKey};

const INFO: &[u8] = b"protege-relay-2 seal";

/// Encrypts `plain` to `key`. Returns `None` if `key` is not a usable point of the curve.
pub fn seal(key: PublicKey, plain: &[u8]) -> Option<Vec<u8>> {
    let point = VerifyingKey::from_bytes(&key.0).ok()?.to_montgomery();
    let recipient = Deserializable::from_bytes(point.as_bytes()).ok()?;
    let (encapsulated, cipher) =
        hpke::single_shot_seal::<Aead, Kdf, Kem>(&OpModeS::Base, &recipient, INFO, plain, &[]).ok()?;
    Some([&encapsulated.to_bytes()[..], &cipher].concat())
}

/// Decrypts `sealed`. Returns `None` if the data was sealed to another key or has been altered.
pub fn open(passport: &Passport, sealed: &[u8]) -> Option<Vec<u8>> {
    let (encapsulated, cipher) = sealed.split_first_chunk::<32>()?;
    let secret = Deserializable::from_bytes(&passport.signing_key().to_scalar_bytes()).ok()?;
    let encapsulated = Deserializable::from_bytes(encapsulated).ok()?;
    hpke::single_shot_open::<Aead, Kdf, Kem>(&OpModeR::Base, &secret, &encapsulated, INFO, cipher, &[]).ok()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    #[test]
    fn nothing_is_sealed_to_a_key_that_anyone_could_use() {
        let mut identity = [0; 32];
        identity[0] = 1;
        assert_eq!(seal(PublicKey(identity), b"secret"), None);
    }

    proptest! {
        #![proptest_config(testkit::seeded(48))]

        #[test]
        fn only_the_passport_opens_it_and_only_unchanged(seed: [u8; 32], plain in vec(any::<u8>(), 0..300), at: Index) {
            let passport = Passport::from_seed(&seed);
            let mut sealed = seal(passport.public_key(), &plain).unwrap();
            prop_assert_eq!(open(&passport, &sealed), Some(plain));
            prop_assert_eq!(open(&Passport::generate(), &sealed), None);
            prop_assert_eq!(open(&passport, &sealed[..at.index(sealed.len())]), None);
            *at.get_mut(&mut sealed) ^= 1;
            prop_assert_eq!(open(&passport, &sealed), None);
        }
    }
}
