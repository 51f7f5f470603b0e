//! Signing outgoing mail with DKIM, in RSA and Ed25519 side by side (RFC 6376, RFC 8463).

use std::io;
use std::path::Path;

use data_encoding::BASE64;
use mail_auth::common::crypto::{Ed25519Key, RsaKey, Sha256, SigningKey};
use mail_auth::common::headers::HeaderWriter;
use mail_auth::dkim::{DkimSigner, Done};
use rcgen::{KeyPair, PublicKeyData, SignatureAlgorithm};
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::tls::{in_file, read_key};
use crate::{files, wire};

/// The default selector prefix. A selector is a prefix followed by the key type, such as `protege-rsa`.
const FIRST_SELECTOR: &str = "protege";
/// The signed headers. Each is oversigned, so that nobody can add another copy later (RFC 6376 §8.15).
const SIGNED: [&str; 14] = [
    "From",
    "To",
    "Cc",
    "Reply-To",
    "Subject",
    "Date",
    "Message-ID",
    "In-Reply-To",
    "References",
    "MIME-Version",
    "Content-Type",
    "Content-Transfer-Encoding",
    "Auto-Submitted",
    crate::agent::HEADER,
];

pub struct Signer {
    rsa: DkimSigner<RsaKey<Sha256>, Done>,
    ed25519: DkimSigner<Ed25519Key, Done>,
    records: Vec<(String, String)>,
}

impl Signer {
    /// Loads `dkim-rsa.key` and `dkim-ed25519.key` (PKCS#8 PEM) from `certs_dir`, and generates any that is missing.
    pub fn load_or_generate(certs_dir: &Path, domain: &str) -> io::Result<Self> {
        files::create_private_dir(certs_dir).map_err(in_file(certs_dir))?;
        // Lock the folder, so that the server and the command that prints the records cannot generate different keys.
        let turn = std::fs::File::open(certs_dir)?;
        turn.lock()?;

        let (rsa_path, ed25519_path) = (certs_dir.join("dkim-rsa.key"), certs_dir.join("dkim-ed25519.key"));
        let rsa = read_rsa(key(&rsa_path, &rcgen::PKCS_RSA_SHA256)?).map_err(in_file(&rsa_path))?;
        let ed25519 = read_ed25519(&key(&ed25519_path, &rcgen::PKCS_ED25519)?).map_err(in_file(&ed25519_path))?;
        Ok(Self::new(domain, FIRST_SELECTOR, rsa, ed25519))
    }

    /// Generates an RSA key and an Ed25519 key, in PEM, for [`Self::from_pem`].
    pub fn generate_keys() -> io::Result<String> {
        let pem =
            |algorithm| KeyPair::generate_for(algorithm).map(|pair| pair.serialize_pem()).map_err(io::Error::other);
        Ok(pem(&rcgen::PKCS_RSA_SHA256)? + &pem(&rcgen::PKCS_ED25519)?)
    }

    /// Creates a signer whose selectors are `selector` followed by `-rsa` and `-ed25519`.
    pub fn from_pem(domain: &str, selector: &str, pem: &str) -> io::Result<Self> {
        let mut keys = PrivateKeyDer::pem_slice_iter(pem.as_bytes()).flatten();
        let (rsa, ed25519) = keys.next().zip(keys.next()).ok_or_else(|| io::Error::other("a DKIM key is missing"))?;
        Ok(Self::new(domain, selector, read_rsa(rsa)?, read_ed25519(&ed25519)?))
    }

    fn new(domain: &str, selector: &str, (rsa, rsa_public): (RsaKey<Sha256>, Vec<u8>), ed25519: Ed25519Key) -> Self {
        let record = |kind: &str, public: &[u8]| {
            (
                format!("{selector}-{kind}._domainkey.{domain}"),
                format!("v=DKIM1; k={kind}; p={}", BASE64.encode(public)),
            )
        };
        Self {
            records: vec![record("rsa", &rsa_public), record("ed25519", &ed25519.public_key())],
            rsa: signer(rsa, domain, &format!("{selector}-rsa")),
            ed25519: signer(ed25519, domain, &format!("{selector}-ed25519")),
        }
    }

    /// Returns the mail with CRLF line ends and both signatures. Only trace headers may be added afterwards.
    pub fn sign(&self, raw: &[u8]) -> io::Result<Vec<u8>> {
        self.signed(raw, true)
    }

    /// Signs like [`Self::sign`], but with RSA only. Some smarthosts, such as Amazon SES, refuse a second signature.
    pub fn sign_once(&self, raw: &[u8]) -> io::Result<Vec<u8>> {
        self.signed(raw, false)
    }

    fn signed(&self, raw: &[u8], with_ed25519: bool) -> io::Result<Vec<u8>> {
        let raw = wire::with_crlf(raw);
        let (head, body) = wire::split(&raw);
        // Trim the body, because verifiers disagree on how to treat trailing whitespace.
        let body = body.trim_ascii_end();
        let mail = [head, b"\r\n", body, if body.is_empty() { b"" } else { b"\r\n" }].concat();
        let mut signed = Vec::new();
        // RSA comes out on top, as some verifiers read only the first signature.
        for signature in std::iter::once(self.rsa.sign(&mail)).chain(with_ed25519.then(|| self.ed25519.sign(&mail))) {
            signed.extend_from_slice(signature.map_err(io::Error::other)?.to_header().as_bytes());
        }
        signed.extend_from_slice(&mail);
        Ok(signed)
    }

    /// Returns the name and text of each TXT record to publish.
    pub fn dns_records(&self) -> Vec<(String, String)> {
        self.records.clone()
    }
}

fn key(path: &Path, algorithm: &'static SignatureAlgorithm) -> io::Result<PrivateKeyDer<'static>> {
    if !path.exists() {
        let pair = KeyPair::generate_for(algorithm).map_err(io::Error::other)?;
        files::write_secret(path, pair.serialize_pem().as_bytes()).map_err(in_file(path))?;
    }
    read_key(path)
}

/// Parses an RSA private key, and also returns its public key.
fn read_rsa(der: PrivateKeyDer<'static>) -> io::Result<(RsaKey<Sha256>, Vec<u8>)> {
    let public = KeyPair::try_from(&der).map_err(io::Error::other)?.subject_public_key_info();
    Ok((RsaKey::from_key_der(der).map_err(io::Error::other)?, public))
}

fn read_ed25519(der: &PrivateKeyDer) -> io::Result<Ed25519Key> {
    Ed25519Key::from_pkcs8_maybe_unchecked_der(der.secret_der()).map_err(io::Error::other)
}

fn signer<K: SigningKey>(key: K, domain: &str, selector: &str) -> DkimSigner<K, Done> {
    DkimSigner::from_key(key).domain(domain).selector(selector).headers(SIGNED.into_iter().chain(SIGNED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_implementation_verifies_both_signatures() {
        if !testkit::dkim::installed() {
            return;
        }
        let certs = tempfile::tempdir().unwrap();
        let records = Signer::load_or_generate(certs.path(), "relay.test").unwrap().dns_records();
        let signer = Signer::load_or_generate(certs.path(), "relay.test").unwrap();
        let sign =
            |body: &str| signer.sign(format!("From: a@relay.test\nSubject: Grüße,\n\t folded {body}").as_bytes());
        for body in ["", "\n\n", "\n\n \n", "\n\nHello", "\n\n.\rtwo  spaces \t\r\n\nend \n \n\t\n\n"] {
            assert_eq!(testkit::dkim::verify(&sign(body).unwrap(), &records), [true; 2], "{body:?}");
        }
        let signed = String::from_utf8(sign("\n\nHello").unwrap()).unwrap();
        for altered in
            [signed.replace("Hello", "Hullo"), format!("Subject: x\r\n{signed}"), format!("Cc: a@b\r\n{signed}")]
        {
            assert_eq!(testkit::dkim::verify(altered.as_bytes(), &records), [false; 2], "{altered}");
        }
    }
}
