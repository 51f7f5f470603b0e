//! The one certificate for SMTP and `wss://`.

use std::sync::Arc;

use anyhow::Result;
use postal::tls::Certificates;
use tokio_rustls::TlsAcceptor;

use crate::acme::Renewal;
use crate::shared::Relay;

/// Builds the TLS acceptor, and starts ACME renewal if enabled. The certificate files are reloaded when they change, so
/// a renewal needs no restart.
pub fn acceptor(relay: &Arc<Relay>) -> Result<TlsAcceptor> {
    let Relay { workspace, config, .. } = &**relay;
    let files = config.smtp.tls_files(workspace)?;
    let certs = workspace.join("certs");
    let certificates = Certificates::load_or_generate(&certs, config.hostname(), files)?;
    if config.acme.enabled {
        let renewal = Renewal {
            certs,
            names: [config.hostname().into()]
                .into_iter()
                .chain(config.sts_policy().map(|_| format!("mta-sts.{}", config.mail_domain)))
                .collect(),
            directory: config.acme.directory.clone(),
            listen: config.acme.listen.unwrap_or((config.http.listen.ip(), 80).into()),
            root_cert: config.acme.root_cert.as_ref().map(|path| workspace.join(path)),
            contact: config.operator.clone(),
            retry: config.retry,
        };
        relay.tasks.spawn(relay.stop.clone().run_until_cancelled_owned(renewal.run()));
    }
    Ok(certificates.acceptor())
}
