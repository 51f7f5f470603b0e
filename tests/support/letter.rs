use testkit::Delivery;

use super::{SUPPORT, word};

/// A mail to send, by default a plain one to `support` from an address that SPF vouches for.
#[derive(Clone)]
pub struct Letter {
    pub mail_from: String,
    pub recipients: Vec<String>,
    pub source: &'static str,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Letter {
    /// `from` is a bare address or `Name <address>`.
    pub fn new(from: &str, body: impl AsRef<[u8]>) -> Self {
        let mail_from = from.rsplit('<').next().unwrap().trim_end_matches('>').into();
        Self {
            mail_from,
            recipients: vec![SUPPORT.into()],
            source: "127.0.0.1",
            headers: Vec::new(),
            body: body.as_ref().into(),
        }
        .header("From", from)
        .header("To", SUPPORT)
        .header("Subject", "A question")
        .header("Date", &chrono::Utc::now().to_rfc2822())
        .header("Message-ID", &format!("<{}@example.org>", word().to_lowercase()))
        .header("Content-Type", "text/plain; charset=utf-8")
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        let mut letter = self.without(name);
        letter.headers.push((name.into(), value.into()));
        letter
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(known, _)| known != name);
        self
    }

    /// Sets both To and the envelope.
    pub fn to(self, addresses: &[&str]) -> Self {
        Self { recipients: addresses.iter().map(|address| address.to_string()).collect(), ..self }
            .header("To", &addresses.join(", "))
    }

    pub fn envelope_from(self, address: &str) -> Self {
        Self { mail_from: address.into(), ..self }
    }

    pub fn answering(self, mail: &Delivery) -> Self {
        self.header("In-Reply-To", &mail.header("Message-ID").unwrap())
    }

    /// From an address that SPF does not allow.
    pub fn forged(self) -> Self {
        Self { source: testkit::FORGER, ..self }
    }

    pub fn raw(&self) -> Vec<u8> {
        let head: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        [head.as_bytes(), b"\r\n", &self.body, b"\r\n"].concat()
    }
}
