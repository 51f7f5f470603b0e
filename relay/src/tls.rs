//! The one certificate for SMTP and `wss://`.

use std::sync::Arc;

use anyhow::Result;
use postal::tls::Certificates;
use tokio_rustls::TlsAcceptor;

use crate::shared::Relay;

/// The files are read again when they change, so whatever renews them needs no restart.
pub fn acceptor(relay: &Arc<Relay>) -> Result<TlsAcceptor> {
    let Relay { workspace, config, .. } = &**relay;
    let files = config.smtp.tls_files(workspace)?;
    Ok(Certificates::load_or_generate(&workspace.join("certs"), config.hostname(), files)?.acceptor())
}
