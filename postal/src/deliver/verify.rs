//! Checking a mail server's certificate against the domain's MTA-STS policy or DANE records.

use std::sync::OnceLock;

use mail_auth::hickory_resolver::proto::rr::rdata::tlsa::{CertUsage, Matching, Selector, TLSA};
use rustls_platform_verifier::Verifier;
use sha2::{Digest, Sha256, Sha512};
use tokio_rustls::rustls::client::danger::ServerCertVerifier;
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{Error, RootCertStore};

pub enum Requirement {
    /// Opportunistic TLS: any certificate is accepted, and so is an unencrypted connection (RFC 7435).
    None,
    /// A certificate for the server's name, from an authority that the system trusts (RFC 8461 §4.2).
    Sts,
    /// A certificate that one of these records names (RFC 7672 §3).
    Dane(Vec<TLSA>),
}

impl Requirement {
    /// Checks `chain`, which is empty without TLS. `host` is the server's name, and `domain` is the recipient's.
    pub fn check(&self, chain: Vec<Vec<u8>>, host: &str, domain: &str) -> Result<(), String> {
        let chain: Vec<_> = chain.into_iter().map(CertificateDer::from).collect();
        let (standard, checked) = match (self, chain.split_first()) {
            (Self::None, _) => return Ok(()),
            (Self::Sts, Some((own, others))) => ("MTA-STS", publicly_trusted(own, others, host)),
            (Self::Dane(records), Some((own, others))) => ("DANE", named_by(records, own, others, [host, domain])),
            (Self::Sts, None) => ("MTA-STS", Err("it offers no TLS that works".into())),
            (Self::Dane(_), None) => ("DANE", Err("it offers no TLS that works".into())),
        };
        checked.map_err(|why| format!("{domain} asks for verified TLS by {standard}, and {host} fails that: {why}"))
    }
}

fn publicly_trusted(own: &CertificateDer, others: &[CertificateDer], host: &str) -> Result<(), String> {
    // The verifier is cached, because loading the system's root certificates takes many milliseconds.
    static VERIFIER: OnceLock<Result<Verifier, Error>> = OnceLock::new();
    let verifier =
        VERIFIER.get_or_init(|| Verifier::new(default_provider().into())).as_ref().map_err(Error::to_string)?;
    let name = ServerName::try_from(host).map_err(|error| error.to_string())?;
    verifier.verify_server_cert(own, others, &name, &[], UnixTime::now()).map(drop).map_err(|error| error.to_string())
}

fn named_by(records: &[TLSA], own: &CertificateDer, others: &[CertificateDer], names: [&str; 2]) -> Result<(), String> {
    let verdicts: Vec<bool> = (records.iter())
        .filter(|record| matches!(record.selector, Selector::Full | Selector::Spki))
        .filter(|record| matches!(record.matching, Matching::Raw | Matching::Sha256 | Matching::Sha512))
        .filter_map(|record| match record.cert_usage {
            CertUsage::DaneEe => Some(is_match(record, own)),
            CertUsage::DaneTa => {
                Some(others.iter().any(|it| is_match(record, it) && is_issued_by(it, own, others, names)))
            }
            _ => None,
        })
        .collect();
    // If no record is usable, DANE requires only encryption, and this connection is encrypted.
    if verdicts.is_empty() || verdicts.contains(&true) {
        Ok(())
    } else {
        Err("no TLSA record fits its certificate".into())
    }
}

fn is_match(record: &TLSA, certificate: &CertificateDer) -> bool {
    let selected = match record.selector {
        Selector::Spki => ParsedCertificate::try_from(certificate).ok().map(|it| it.subject_public_key_info().to_vec()),
        _ => Some(certificate.to_vec()),
    };
    selected.is_some_and(|selected| match record.matching {
        Matching::Sha256 => Sha256::digest(selected)[..] == record.cert_data,
        Matching::Sha512 => Sha512::digest(selected)[..] == record.cert_data,
        _ => selected == record.cert_data,
    })
}

fn is_issued_by(authority: &CertificateDer, own: &CertificateDer, others: &[CertificateDer], names: [&str; 2]) -> bool {
    let (Ok(own), mut roots) = (ParsedCertificate::try_from(own), RootCertStore::empty()) else { return false };
    roots.add_parsable_certificates([authority.clone()]);
    let algorithms = default_provider().signature_verification_algorithms.all;
    verify_server_cert_signed_by_trust_anchor(&own, &roots, others, UnixTime::now(), algorithms).is_ok()
        && names.into_iter().flat_map(ServerName::try_from).any(|name| verify_server_name(&own, &name).is_ok())
}
