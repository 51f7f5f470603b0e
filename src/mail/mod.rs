//! Reading and writing mail. Nothing here does I/O.

mod body;
mod compose;
mod composition;
mod courtesies;
mod encoded_words;
mod fingerprint;
mod form;
mod head;
pub(crate) mod html;
mod machines;
mod markdown;
mod mime;
mod quotes;
mod source;
mod subject;
pub(crate) mod table;
mod text;
mod transit;
mod wrappers;

use chrono::{DateTime, Utc};
use data_encoding::BASE64;
use postal::address::Address;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::compose::{Automatic, Outgoing, compose};
pub(crate) use self::compose::{SCHEDULING_TYPE, compose_in};
pub(crate) use self::composition::{ComposedFile, Composition};
pub(crate) use self::courtesies::substance;
pub use self::fingerprint::fingerprint;
pub(crate) use self::form::{Form, mailboxes, written};
pub use self::html::{html_to_text, page_to_text};
pub(crate) use self::machines::is_no_reply;
pub use self::machines::{Bounce, BouncedRecipient, Kind};
pub use self::markdown::to_fragment as markdown_to_html;
pub(crate) use self::markdown::{to_html as markdown_to_page, to_text as markdown_to_text};
pub(crate) use self::quotes::strip_known_quotes;
pub use self::quotes::unquoted;
pub(crate) use self::source::Source;
pub use self::subject::reply_subject;
pub use self::text::decode as decode_text;
pub(crate) use self::transit::RoutingHeaders;
pub(crate) use self::wrappers::is_opened as is_opened_wrapper;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mailbox {
    pub name: Option<String>,
    pub address: Address,
}

impl From<Address> for Mailbox {
    fn from(address: Address) -> Self {
        Self { name: None, address }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// The name that the sender gave, without folders or control characters. Display it, but never use it as a path.
    pub name: String,
    pub media_type: String,
    pub charset: Option<String>,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub bytes: Vec<u8>,
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64.decode(String::deserialize(deserializer)?.as_bytes()).map_err(serde::de::Error::custom)
}

#[derive(Clone, Debug)]
pub struct Mail {
    /// All ids in this struct are unfolded, in angle brackets, and in their original letter case.
    pub message_id: Option<String>,
    pub in_reply_to: Option<String>,
    /// The ids of References and In-Reply-To, oldest first.
    pub references: Vec<String>,
    pub subject: String,
    pub date: Option<DateTime<Utc>>,
    pub from: Option<Mailbox>,
    /// The From address for display. `from` has its domain in Punycode, and is `None` if the address is invalid.
    pub from_as_written: Option<String>,
    pub reply_to: Vec<Mailbox>,
    pub to: Vec<Mailbox>,
    pub cc: Vec<Mailbox>,
    /// The whole body, followed by any attached mails.
    pub text: String,
    /// `text` without trailing quoted history.
    pub new_text: String,
    pub attachments: Vec<Attachment>,
    pub kind: Kind,
    /// Why `kind` is not [`Kind::Person`].
    pub reason: Option<String>,
    pub bounce: Option<Bounce>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the header is larger than {} KiB", head::MAX_BYTES / 1024)]
    HeaderSize,
    #[error("the header has more than {} fields", head::MAX_FIELDS)]
    HeaderFields,
    #[error("a Content-Type or Content-Disposition field is larger than {} KiB", mime::MAX_FIELD_BYTES / 1024)]
    MimeFieldSize,
    #[error("the mail has more than {} parts", mime::MAX_PARTS)]
    Parts,
    #[error("the mail's parts are nested more than {} levels deep", mime::MAX_DEPTH)]
    Nesting,
    #[error("the mail could not be parsed")]
    Unparsable,
}

/// Parses a mail. Malformed mail is read lossily, and is refused only if it exceeds a limit or the parser panics.
pub fn read(raw: &[u8]) -> Result<Mail, Refusal> {
    std::panic::catch_unwind(|| parse(raw)).unwrap_or(Err(Refusal::Unparsable))
}

fn parse(raw: &[u8]) -> Result<Mail, Refusal> {
    let root = mime::parse(raw)?;
    let (head, body) = (&root.head, body::read(&root));
    let subject = head.text("Subject").unwrap_or_default();
    let own_words = if subject::is_forward(&subject) { body.own.clone() } else { quotes::cut_history(&body.own) };
    let machine = machines::classify(head, &subject, &body);
    let kind = machine.as_ref().map_or(Kind::Person, |(kind, _)| *kind);
    Ok(Mail {
        message_id: head.ids("Message-ID").next(),
        in_reply_to: head.ids("In-Reply-To").next(),
        references: head.references(),
        date: head.date(),
        from: head.mailboxes("From").into_iter().next(),
        from_as_written: head.addresses("From").into_iter().next().map(|(_, address)| address),
        reply_to: head.mailboxes("Reply-To"),
        to: head.mailboxes("To"),
        cc: head.mailboxes("Cc"),
        kind,
        reason: machine.map(|(_, reason)| reason),
        bounce: (kind == Kind::Bounce).then(|| Bounce::read(head, &subject, &body)),
        subject,
        new_text: text::joined(own_words, &body.enclosed),
        text: text::joined(body.own, &body.enclosed),
        attachments: body.attachments,
    })
}
