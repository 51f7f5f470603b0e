//! Where the database is, and how a connection to it is set up.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

const SESSION_SETTINGS: [&str; 7] = [
    // The guarantee behind a `250` reply depends on these two settings, so the server's defaults are overridden.
    "synchronous_commit=on",
    r"default_transaction_isolation=read\ committed",
    // A frozen node loses its locks before the nodes that wait for those locks time out.
    "idle_in_transaction_session_timeout=5s",
    "lock_timeout=8s",
    "tcp_user_timeout=10s",
    // A query plan that is cached while a queue is empty must still be fast when the queue is long.
    "enable_seqscan=off",
    "jit=off",
];

pub struct Endpoint {
    pub config: tokio_postgres::Config,
    pub tls: MakeRustlsConnect,
}

impl Endpoint {
    /// Parses the database URL. Errors never quote the URL, which may hold a password.
    pub fn new(url: &str, password: Option<String>, workspace: &Path) -> Result<Self> {
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let (scheme, place) = base.split_once("://").unwrap_or_default();
        let is_postgres = ["postgres", "postgresql"].contains(&scheme.to_lowercase().as_str());
        ensure!(is_postgres, "it should look like postgres://user@host/database");
        // Handle `sslmode` and `sslrootcert` here, as the driver lacks the verify modes and root certificates.
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for pair in query.split('&') {
            match url::form_urlencoded::parse(pair.as_bytes()).next() {
                Some((name, value)) if name == "sslmode" => mode = Some(value.to_lowercase()),
                Some((name, value)) if name == "sslrootcert" => roots = Some(value),
                Some(_) => others.push(pair),
                None => {}
            }
        }
        let encrypted = match mode.as_deref() {
            None => roots.is_some(),
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(other) => bail!("sslmode is {other:?}; choose verify-full or disable"),
        };
        let mut config: tokio_postgres::Config = format!("postgres://{place}?{}", others.join("&")).parse()?;
        if mode.is_none() && !encrypted && !config.get_hosts().iter().all(is_local) {
            tracing::warn!("mail and keys reach the database unencrypted; add sslmode=verify-full to database.url");
        }
        let settings = SESSION_SETTINGS.map(|setting| format!(" -c {setting}")).concat();
        config.options(format!("{}{settings}", config.get_options().unwrap_or_default()));
        config.ssl_mode(if encrypted { SslMode::Require } else { SslMode::Disable });
        config.application_name("protege relay").connect_timeout(Duration::from_secs(3));
        // If the URL lists several hosts, connect to the primary.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if let Some(password) = password {
            config.password(password);
        }

        let tls =
            ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
        let tls = match roots.filter(|path| path != "system") {
            _ if !encrypted => tls.with_root_certificates(RootCertStore::empty()),
            Some(path) => tls.with_root_certificates(read_roots(&workspace.join(&*path)).context(path.into_owned())?),
            None => tls.with_platform_verifier()?,
        };
        Ok(Self { config, tls: MakeRustlsConnect::new(tls.with_no_client_auth()) })
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    }
}

fn read_roots(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(postal::files::read_text(path)?.as_bytes()) {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "it holds no PEM certificate");
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str) -> Result<tokio_postgres::Config> {
        Endpoint::new(url, None, Path::new("/nowhere")).map(|endpoint| endpoint.config)
    }

    #[test]
    fn a_url_is_read_as_libpq_users_write_it() {
        let url = " PostgreSQL://relay@a.test:5433,b.test/mail?sslmode=Verify-Full&options=-c%20search_path%3Drelay ";
        let config = read(url).unwrap();
        assert_eq!((config.get_hosts().len(), config.get_dbname()), (2, Some("mail")));
        assert_eq!(config.get_ssl_mode(), SslMode::Require);
        assert!(config.get_options().unwrap().starts_with("-c search_path=relay -c synchronous_commit=on"));
        assert_eq!(read("postgres://relay@localhost/mail").unwrap().get_ssl_mode(), SslMode::Disable);
    }

    #[test]
    fn a_mistake_is_named_without_the_password() {
        let mistakes = [
            ("mysql://a:hunter2@db.test/mail", "postgres://"),
            ("postgres://a:hunter2@db.test/mail?sslmode=prefer", "verify-full"),
            ("postgres://a:hunter2@db.test/mail?sslrootcert=ca.pem", "ca.pem"),
            ("postgres://a:hunter2@db.test/mail?sslmood=require", "sslmood"),
        ];
        for (url, hint) in mistakes {
            let error = format!("{:#}", read(url).unwrap_err());
            assert!(error.contains(hint) && !error.contains("hunter2"), "{error}");
        }
    }
}
