//! A logged-in IMAP session. It is encrypted unless the server is on this machine.

use std::fmt::Debug;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use async_imap::error::Error;
use async_imap::{Authenticator, Client};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use url::Url;

use super::{Credential, credential};
use crate::channels::connector::{Connector, Trouble};
use crate::config::Account;

const LOGIN_TIME: Duration = Duration::from_secs(30);
/// This is long enough to fetch the largest mail over a slow connection.
const COMMAND_TIME: Duration = Duration::from_secs(300);
/// A `NO` that contains one of these is temporary, and does not mean that the password is wrong (RFC 5530).
const PASSING_REFUSALS: [&str; 4] = ["UNAVAILABLE", "LIMIT", "INUSE", "TOO MANY"];

pub trait Stream: AsyncRead + AsyncWrite + Debug + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Debug + Send + Unpin> Stream for T {}

pub type Session = async_imap::Session<Box<dyn Stream>>;

/// Truncates the error, because the parser's errors quote its input, which may be the text of a mail.
impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::temporary(format!("IMAP: {:.120}", error.to_string()))
    }
}

/// Runs an IMAP command with a timeout.
pub async fn within<T>(command: impl Future<Output = Result<T, Error>>) -> Result<T, Trouble> {
    Ok(tokio::time::timeout(COMMAND_TIME, command).await.map_err(|_| Trouble::temporary("IMAP: no answer"))??)
}

pub async fn log_in(connector: &Connector, account: &Account) -> Result<Session, Trouble> {
    let credential = credential(connector, account).await?;
    let log_in = async {
        let client = connect(&account.imap).await?;
        let session = match credential {
            Credential::Password(password) => client.login(account.username(), password).await,
            Credential::AccessToken(token) => {
                let response = format!("user={}\x01auth=Bearer {token}\x01\x01", account.username());
                client.authenticate("XOAUTH2", Once(response)).await
            }
        };
        session.map_err(|(error, _)| match error {
            Error::No(why) if !PASSING_REFUSALS.iter().any(|code| why.to_uppercase().contains(code)) => {
                Trouble::Refused(format!("the login is refused: {why:.200}"))
            }
            error => error.into(),
        })
    };
    let session = tokio::time::timeout(LOGIN_TIME, log_in).await.map_err(|_| Trouble::temporary("IMAP: no answer"))?;
    if session.is_err() {
        connector.access_token.lock().await.take();
    }
    session
}

/// Sends its response once. A second XOAUTH2 challenge carries an error, and must get an empty response.
struct Once(String);

impl Authenticator for Once {
    type Response = String;

    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

pub fn is_loopback(url: &Url) -> bool {
    host(url) == "localhost" || host(url).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

async fn connect(url: &Url) -> Result<Client<Box<dyn Stream>>, Trouble> {
    let (implicit, upgrade) = match (url.scheme(), url.query()) {
        _ if url.password().is_some() => return Err(Trouble::Refused("the IMAP URL must not hold a password".into())),
        ("imaps", None) => (true, false),
        ("imap", Some("tls=required")) => (false, true),
        ("imap", None) if is_loopback(url) => (false, false),
        _ => return Err(Trouble::Refused("the IMAP URL must be imaps://host or imap://host?tls=required".into())),
    };
    let port = url.port().unwrap_or(if implicit { 993 } else { 143 });
    let failed = |error: std::io::Error| Trouble::temporary(format!("{} port {port}: {error}", host(url)));
    let mut stream: Box<dyn Stream> = Box::new(TcpStream::connect((host(url), port)).await.map_err(failed)?);
    if implicit {
        stream = encrypt(host(url), stream).await.map_err(failed)?;
    }
    let mut client = Client::new(stream);
    client.read_response().await.map_err(failed)?.ok_or(Error::ConnectionLost)?;
    if upgrade {
        client.run_command_and_check_ok("STARTTLS", None).await?;
        client = Client::new(encrypt(host(url), client.into_inner()).await.map_err(failed)?);
    }
    Ok(client)
}

async fn encrypt(host: &str, stream: Box<dyn Stream>) -> std::io::Result<Box<dyn Stream>> {
    let builder = ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let config = builder.and_then(BuilderVerifierExt::with_platform_verifier).map_err(std::io::Error::other)?;
    let name = host.to_owned().try_into().map_err(std::io::Error::other)?;
    Ok(Box::new(TlsConnector::from(Arc::new(config.with_no_client_auth())).connect(name, stream).await?))
}
