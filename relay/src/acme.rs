//! Keeps `certs/tls.crt` issued by an ACME authority (RFC 8555). The listeners notice the new file themselves.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use instant_acme::{
    Account, AccountCredentials, AuthorizationStatus, ChallengeType, Identifier, LetsEncrypt, NewAccount, NewOrder,
    Order, OrderStatus, RetryPolicy,
};
use parking_lot::Mutex;
use postal::address::Address;
use postal::files;
use postal::retry::Backoff;
use postal::tls::{CERTIFICATE_FILE, KEY_FILE};
use rcgen::{CertificateParams, DistinguishedName, KeyPair};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_util::task::AbortOnDropHandle;
use yasna::BERReader;

const STATE_FILE: &str = "acme.json";
const ORDER_WITHIN: Duration = Duration::from_secs(300);
const POLLING: RetryPolicy = RetryPolicy::new().backoff(1.5).timeout(Duration::from_secs(120));
/// Sleeps are capped, because a timer does not count the time during which the host is suspended.
const LONGEST_SLEEP: Duration = Duration::from_secs(6 * 3600);

/// The answer to each challenge, by its token.
type Proofs = Arc<Mutex<HashMap<String, String>>>;

/// The `[acme]` table.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Enabling ACME also accepts the authority's terms of service.
    pub enabled: bool,
    pub directory: String,
    /// Where to listen while answering a challenge. The default is port 80 at the IP address of `http.listen`.
    pub listen: Option<SocketAddr>,
    /// For a private authority: the PEM certificate that its own HTTPS is checked against.
    pub root_cert: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: false, directory: LetsEncrypt::Production.url().into(), listen: None, root_cert: None }
    }
}

pub struct Renewal {
    pub certs: PathBuf,
    pub names: Vec<String>,
    pub directory: String,
    pub listen: SocketAddr,
    pub root_cert: Option<PathBuf>,
    pub contact: Option<Address>,
    pub retry: Backoff,
}

#[derive(Serialize, Deserialize)]
struct State {
    directory: String,
    account: serde_json::Value,
    /// The names and the chain last issued. They let us detect a self-signed certificate, or one for an earlier name.
    issued: Option<(String, String)>,
}

impl Renewal {
    /// Renews the certificate when due, and never returns. The old certificate is used until an order succeeds.
    pub async fn run(self) {
        let mut failures = 0;
        loop {
            let mut pause = self.time_to_renewal().unwrap_or_default();
            if pause.is_zero() {
                let ordered = tokio::time::timeout(ORDER_WITHIN, self.renew()).await;
                match ordered.context("the authority does not answer").flatten() {
                    Ok(()) => {
                        tracing::info!(names = self.names.join(" "), "a TLS certificate was issued");
                        failures = 0;
                    }
                    Err(error) => {
                        tracing::error!(error = format!("{error:#}"), "cannot get a TLS certificate");
                        failures += 1;
                    }
                }
                // Let's Encrypt allows five failed validations an hour. Keep one spare for when the cause is fixed.
                let least = if failures > 1 { self.retry.first_delay.saturating_mul(40) } else { Duration::ZERO };
                pause = self.retry.delay(failures).max(least);
            }
            tokio::time::sleep(pause.min(LONGEST_SLEEP)).await;
        }
    }

    /// Returns the time until a third of the certificate's lifetime is left, or `None` if renewal is due now.
    fn time_to_renewal(&self) -> Option<Duration> {
        let (names, chain) = self.state()?.issued?;
        let serving = files::read_text(&self.certs.join(CERTIFICATE_FILE)).ok()?;
        let (from, until) = validity(&chain).filter(|_| names == self.names.join(" ") && chain == serving)?;
        let seconds = until - (until - from) / 3 - chrono::Utc::now().timestamp();
        Some(Duration::from_secs(seconds.try_into().ok()?))
    }

    /// Orders a certificate for the existing key. Only one file is replaced, so a crash cannot leave a mismatched pair.
    async fn renew(&self) -> Result<()> {
        let key = KeyPair::from_pem(&files::read_text(&self.certs.join(KEY_FILE))?).context(KEY_FILE)?;
        let mut request = CertificateParams::new(self.names.clone())?;
        request.distinguished_name = DistinguishedName::new();
        let (account, mut state) = self.account().await.with_context(|| self.directory.clone())?;
        let identifiers: Vec<_> = self.names.iter().cloned().map(Identifier::Dns).collect();
        let mut order = account.new_order(&NewOrder::new(&identifiers)).await?;
        self.prove_control(&mut order).await?;
        order.finalize_csr(request.serialize_request(&key)?.der()).await?;
        let chain = order.poll_certificate(&POLLING).await?.replace("\r\n", "\n");
        ensure!(validity(&chain).is_some(), "the authority sent no readable certificate");
        files::write_atomic(&self.certs.join(CERTIFICATE_FILE), chain.as_bytes())?;
        state.issued = Some((self.names.join(" "), chain));
        self.save(&state)
    }

    async fn account(&self) -> Result<(Account, State)> {
        let client = self.root_cert.as_ref().map_or_else(Account::builder, Account::builder_with_root)?;
        if let Some(state) = self.state() {
            let credentials = AccountCredentials::deserialize(&state.account)?;
            return Ok((client.from_credentials(credentials).await?, state));
        }
        let contact = self.contact.as_ref().map(|address| format!("mailto:{address}"));
        let contact = contact.as_deref();
        let new =
            NewAccount { contact: contact.as_slice(), terms_of_service_agreed: true, only_return_existing: false };
        let (account, credentials) = client.create(&new, self.directory.clone(), None).await?;
        let state =
            State { directory: self.directory.clone(), account: serde_json::to_value(credentials)?, issued: None };
        self.save(&state)?;
        Ok((account, state))
    }

    /// Answers the HTTP challenge (RFC 8555 §8.3) for each name that the authority has not already authorised.
    async fn prove_control(&self, order: &mut Order) -> Result<()> {
        let (mut authorizations, mut answering, proofs) = (order.authorizations(), None, Proofs::default());
        while let Some(mut authorization) = authorizations.next().await.transpose()? {
            if authorization.status == AuthorizationStatus::Pending {
                let mut challenge =
                    authorization.challenge(ChallengeType::Http01).context("no HTTP challenge is offered")?;
                proofs.lock().insert(challenge.token.clone(), challenge.key_authorization().as_str().into());
                if answering.is_none() {
                    answering = Some(self.answer(proofs.clone()).await?);
                }
                challenge.set_ready().await?;
            }
        }
        if order.poll_ready(&POLLING).await.is_ok_and(|status| status == OrderStatus::Ready) {
            return Ok(());
        }
        let (mut authorizations, mut detail) = (order.authorizations(), "no reason was given".to_owned());
        while let Some(mut authorization) = authorizations.next().await.transpose()? {
            let problem =
                authorization.refresh().await?.challenges.iter().find_map(|challenge| challenge.error.as_ref());
            detail = problem.map_or(detail, ToString::to_string);
        }
        bail!(
            "the authority cannot confirm http://{}/, which must reach {}: {detail}",
            self.names.join("/ and http://"),
            self.listen
        )
    }

    async fn answer(&self, proofs: Proofs) -> Result<AbortOnDropHandle<std::io::Result<()>>> {
        let listener = TcpListener::bind(self.listen).await;
        let listener = listener.with_context(|| format!("cannot listen on {}; set `acme.listen`", self.listen))?;
        // Close each connection, or a kept-alive one would answer the next order's challenge from these old proofs.
        let prove = async move |Path(token): Path<String>| {
            ([("connection", "close")], proofs.lock().get(&token).cloned().ok_or(StatusCode::NOT_FOUND))
        };
        let routes = Router::new().route("/.well-known/acme-challenge/{token}", get(prove));
        Ok(AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())))
    }

    fn state(&self) -> Option<State> {
        let state: State = serde_json::from_str(&files::read_text(&self.certs.join(STATE_FILE)).ok()?).ok()?;
        (state.directory == self.directory).then_some(state)
    }

    fn save(&self, state: &State) -> Result<()> {
        Ok(files::write_secret(&self.certs.join(STATE_FILE), &serde_json::to_vec(state)?)?)
    }
}

/// Returns the start and end of the first certificate's validity, in seconds since 1970 (RFC 5280 §4.1).
pub fn validity(chain: &str) -> Option<(i64, i64)> {
    let fields = |der: &[u8]| yasna::parse_der(der, |it| it.collect_sequence_of(|field| field.read_der())).ok();
    let time = |reader: BERReader| match reader.lookahead_tag()? {
        yasna::tags::TAG_UTCTIME => Ok(reader.read_utctime()?.datetime().unix_timestamp()),
        _ => Ok(reader.read_generalized_time()?.datetime().unix_timestamp()),
    };
    let signed = fields(fields(&CertificateDer::from_pem_slice(chain.as_bytes()).ok()?)?.first()?)?;
    let times = yasna::parse_der(signed.get(4)?, |it| it.collect_sequence_of(time)).ok()?;
    Some((*times.first()?, *times.last()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_time_are_read() {
        let mut certificate = CertificateParams::new(["relay.test".into()]).unwrap();
        (certificate.not_before, certificate.not_after) =
            (rcgen::date_time_ymd(2000, 1, 1), rcgen::date_time_ymd(2050, 1, 1));
        let pem = certificate.self_signed(&KeyPair::generate().unwrap()).unwrap().pem();
        assert_eq!(validity(&pem), Some((946_684_800, 2_524_608_000)));
        assert_eq!(validity(&pem.replacen("\nM", "\nA", 1)), None);
    }
}
