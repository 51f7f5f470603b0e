//! The SMTP server (RFC 5321). What becomes of a mail is up to a [`Handler`].

mod admission;
mod command;
mod connection;
mod data;
mod server;
mod session;
mod settings;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt;
use std::net::IpAddr;

pub use server::Server;
pub use settings::Settings;

use crate::address::Address;

/// RFC 5321 §4.5.3.1.5 allows a reply line 512 bytes.
const MAX_REPLY_TEXT: usize = 480;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub code: u16,
    /// The enhanced status code (RFC 3463), such as `5.1.1`.
    pub status: &'static str,
    pub text: String,
}

impl Reply {
    pub fn new(code: u16, status: &'static str, text: impl Into<String>) -> Self {
        Self { code, status, text: text.into() }
    }

    /// Returns the generic 451 reply for a local error. The caller should log the details.
    pub fn try_later() -> Self {
        Self::new(451, "4.3.0", "Local error, try again later")
    }
}

/// Formats the reply as one line of printable ASCII, whatever the text holds.
impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let printable = |c: char| if c == ' ' || c.is_ascii_graphic() { c } else { '?' };
        let text: String = self.text.chars().take(MAX_REPLY_TEXT).map(printable).collect();
        write!(f, "{} {} {text}", self.code, self.status)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction {
    pub peer: IpAddr,
    pub helo: String,
    pub tls: bool,
    /// Absent for the null sender.
    pub mail_from: Option<Address>,
    /// The recipients accepted so far, without duplicates.
    pub recipients: Vec<Address>,
}

pub trait Handler: Send + Sync + 'static {
    fn recipient(&self, t: &Transaction, to: &Address) -> impl Future<Output = Result<(), Reply>> + Send;

    /// Stores the mail and returns its queue id. `raw` starts with our Received header. The future is never cancelled.
    fn message(&self, t: Transaction, raw: Vec<u8>) -> impl Future<Output = Result<String, Reply>> + Send;
}
