//! The server's certificate: the operator's or a generated one, reloaded when its files change.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;

use crate::files;

/// The names in `certs/`, when the operator gives no files.
pub const CERTIFICATE_FILE: &str = "tls.crt";
pub const KEY_FILE: &str = "tls.key";

/// A file's inode, size and change time. The value changes when the file is written or replaced.
type Version = Option<(u64, u64, i64, i64)>;

#[derive(Debug)]
pub struct Certificates {
    certificate: PathBuf,
    key: PathBuf,
    loaded: Mutex<([Version; 2], Arc<CertifiedKey>)>,
}

impl Certificates {
    /// Loads the PEM certificate chain and key in `operator`, or else uses a self-signed pair kept in `certs_dir`.
    pub fn load_or_generate(
        certs_dir: &Path,
        hostname: &str,
        operator: Option<(PathBuf, PathBuf)>,
    ) -> io::Result<Arc<Self>> {
        let (certificate, key) = match operator {
            Some(pair) => pair,
            None => generate_if_missing(certs_dir, hostname)?,
        };
        let loaded = Mutex::new(([version(&certificate), version(&key)], load(&certificate, &key)?));
        Ok(Arc::new(Self { certificate, key, loaded }))
    }

    pub fn acceptor(self: &Arc<Self>) -> TlsAcceptor {
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the default provider supports the default versions")
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        Arc::new(config).into()
    }

    /// Returns the certificate and key, reloading them if the files changed. A renewal writes the two files one after
    /// the other, so the last good pair is used until they match.
    fn current(&self) -> Arc<CertifiedKey> {
        let versions = [version(&self.certificate), version(&self.key)];
        let mut loaded = self.loaded.lock();
        if loaded.0 != versions {
            loaded.0 = versions;
            match load(&self.certificate, &self.key) {
                Ok(pair) => loaded.1 = pair,
                Err(error) => tracing::warn!(%error, "keeping the previous TLS certificate"),
            }
        }
        loaded.1.clone()
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}

fn version(path: &Path) -> Version {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

fn generate_if_missing(certs_dir: &Path, hostname: &str) -> io::Result<(PathBuf, PathBuf)> {
    let (certificate, key) = (certs_dir.join(CERTIFICATE_FILE), certs_dir.join(KEY_FILE));
    if !certificate.exists() || !key.exists() {
        let pair = rcgen::generate_simple_self_signed([hostname.to_string()]).map_err(io::Error::other)?;
        files::write_secret(&key, pair.signing_key.serialize_pem().as_bytes()).map_err(in_file(&key))?;
        files::write_atomic(&certificate, pair.cert.pem().as_bytes()).map_err(in_file(&certificate))?;
    }
    Ok((certificate, key))
}

fn load(certificate: &Path, key: &Path) -> io::Result<Arc<CertifiedKey>> {
    let text = files::read_text(certificate).map_err(in_file(certificate))?;
    let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(text.as_bytes()).map(Result::ok).collect();
    let chain = chain.filter(|chain| !chain.is_empty()).ok_or("not a PEM certificate").map_err(in_file(certificate))?;
    CertifiedKey::from_der(chain, read_key(key)?, &default_provider())
        .map(Arc::new)
        .map_err(|error| format!("not usable as the key of {} ({error})", certificate.display()))
        .map_err(in_file(key))
}

pub(crate) fn read_key(path: &Path) -> io::Result<PrivateKeyDer<'static>> {
    let text = files::read_text(path).map_err(in_file(path))?;
    PrivateKeyDer::from_pem_slice(text.as_bytes()).or(Err("not an unencrypted PEM private key")).map_err(in_file(path))
}

pub(crate) fn in_file<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_renewed_pair_takes_over_once_both_files_match() {
        let (ours, renewed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let open = |folder: &Path| Certificates::load_or_generate(folder, "mail.test", None).unwrap();
        let (certificates, new) = (open(ours.path()), open(renewed.path()).current());
        let old = certificates.current();
        assert_eq!(open(ours.path()).current().cert, old.cert);
        assert_eq!(ours.path().join(KEY_FILE).metadata().unwrap().mode() & 0o777, 0o600);
        for (file, expected) in [(KEY_FILE, old), (CERTIFICATE_FILE, new)] {
            let saved_on_windows = fs::read_to_string(renewed.path().join(file)).unwrap().replace('\n', "\r\n");
            fs::write(ours.path().join(file), format!("\u{feff}{saved_on_windows}")).unwrap();
            assert_eq!(certificates.current().cert, expected.cert);
        }
    }

    #[test]
    fn the_operators_bad_file_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let (certificate, key) = generate_if_missing(folder.path(), "mail.test").unwrap();
        let error = Certificates::load_or_generate(folder.path(), "mail.test", Some((key, certificate))).unwrap_err();
        assert!(error.to_string().ends_with("tls.key: not a PEM certificate"), "{error}");
    }
}
