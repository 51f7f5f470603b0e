//! Composes a mail. Every header value is sanitised here, because the builder lets line breaks through.

use mail_builder::MessageBuilder;
use mail_builder::headers::address::Address;
use mail_builder::headers::content_type::ContentType;
use mail_builder::headers::raw::Raw;
use mail_builder::headers::text::Text;
use mail_builder::mime::MimePart;

use super::head::MAX_ID_BYTES;
use super::{Attachment, Form, Mailbox, markdown, text};

/// A mail is sent as an invitation, or an answer to one, if its only attachment has this media type plus a method.
pub(crate) const SCHEDULING_TYPE: &str = "text/calendar; method=";
const MAX_REFERENCES: usize = 20;
const MAX_SUBJECT_CHARS: usize = 900;
const MAX_NAME_CHARS: usize = 100;

/// The value of `Auto-Submitted` (RFC 3834 §5).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Automatic {
    Replied,
    Generated,
    /// A person wrote the mail, so the field is left out.
    No,
}

#[derive(Clone, Debug)]
pub struct Outgoing {
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
    pub cc: Vec<Mailbox>,
    pub subject: String,
    /// All ids in this struct may be given with or without angle brackets.
    pub message_id: String,
    pub in_reply_to: Option<String>,
    /// Oldest first. `in_reply_to` is put last.
    pub references: Vec<String>,
    pub markdown: String,
    pub automatic: Automatic,
    pub attachments: Vec<Attachment>,
}

/// Renders the mail with CRLF line ends. The result is 7-bit unless an address's local part needs SMTPUTF8.
pub fn compose(outgoing: &Outgoing) -> Vec<u8> {
    compose_in(outgoing, None)
}

/// Works like [`compose`]. With a `form`, which the caller must have checked, the text is not rendered as Markdown.
pub(crate) fn compose_in(outgoing: &Outgoing, form: Option<&Form>) -> Vec<u8> {
    let mut mail = MessageBuilder::new().from(address(&outgoing.from));
    let reply_to = form.map_or(&[][..], |form| &form.reply_to);
    for (field, mailboxes) in [("To", &outgoing.to[..]), ("Cc", &outgoing.cc), ("Reply-To", reply_to)] {
        if !mailboxes.is_empty() {
            mail = mail.header(field, Address::new_list(mailboxes.iter().map(address).collect()));
        }
    }
    let message_id = id(&outgoing.message_id).map(str::to_owned);
    mail = mail
        .subject(header_text(&outgoing.subject, MAX_SUBJECT_CHARS))
        .message_id(message_id.unwrap_or_else(|| stand_in_id(outgoing)));

    let parent = outgoing.in_reply_to.as_deref().and_then(id);
    let earlier = outgoing.references.iter().filter_map(|reference| id(reference)).filter(|id| Some(*id) != parent);
    let mut references: Vec<&str> = earlier.chain(parent).collect();
    if references.len() > MAX_REFERENCES {
        references.drain(1..=references.len() - MAX_REFERENCES);
    }
    if let Some(parent) = parent {
        mail = mail.in_reply_to(parent);
    }
    if !references.is_empty() {
        mail = mail.references(references);
    }
    if outgoing.automatic != Automatic::No {
        let value = if outgoing.automatic == Automatic::Replied { "auto-replied" } else { "auto-generated" };
        // Exchange looks only at its own field before it sends a vacation notice.
        mail = mail.header("Auto-Submitted", Raw::new(value));
        mail = mail.header("X-Auto-Response-Suppress", Raw::new("OOF, AutoReply"));
    }

    let source = body_text(&outgoing.markdown);
    let rendered = || (markdown::to_text(&source), markdown::to_html(&source));
    if let Some(form) = form {
        for (name, value) in &form.headers {
            mail = match value.is_ascii() {
                true => mail.header(name.as_str(), Raw::new(value.as_str())),
                false => mail.header(name.as_str(), Text::new(value.as_str())),
            };
        }
        mail = mail.body(body_in(form, source.clone(), &outgoing.attachments));
    } else if let [calendar] = &outgoing.attachments[..]
        && let Some(method @ ("REQUEST" | "CANCEL" | "REPLY")) = calendar.media_type.strip_prefix(SCHEDULING_TYPE)
    {
        // Outlook shows its response buttons only if the calendar is an alternative to the text, not an attachment.
        let media_type = ContentType::new("text/calendar").attribute("method", method).attribute("charset", "utf-8");
        let encoded = data_encoding::BASE64_MIME.encode(&calendar.bytes).into_bytes();
        let calendar = MimePart::new(media_type, encoded).transfer_encoding("base64");
        let (plain, html) = rendered();
        let parts = vec![MimePart::new("text/plain", plain), MimePart::new("text/html", html), calendar];
        mail = mail.body(MimePart::new("multipart/alternative", parts));
    } else {
        let (plain, html) = rendered();
        mail = mail.text_body(plain).html_body(html);
        mail.attachments = (!outgoing.attachments.is_empty()).then(|| outgoing.attachments.iter().map(part).collect());
    }
    let mut raw = Vec::new();
    mail.serialize(&mut raw);
    raw
}

fn body_text(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
}

fn body_in<'a>(form: &'a Form, plain: String, attachments: &'a [Attachment]) -> MimePart<'a> {
    let together = |kind: &'static str, first: MimePart<'a>, others: Vec<MimePart<'a>>| match others.is_empty() {
        true => first,
        false => MimePart::new(kind, [first].into_iter().chain(others).collect::<Vec<_>>()),
    };
    let (shown, attached) = attachments.split_at(form.content_ids.len().min(attachments.len()));
    let in_place = |(file, id): (&'a Attachment, &'a String)| {
        let name = header_text(&file.name, MAX_NAME_CHARS);
        encoded(file)
            .header("Content-Disposition", ContentType::new("inline").attribute("filename", name))
            .cid(id.as_str())
    };
    let html = form.html.iter().map(|html| MimePart::new("text/html", body_text(html))).collect();
    let text = together("multipart/alternative", MimePart::new("text/plain", plain), html);
    let with_images = together("multipart/related", text, shown.iter().zip(&form.content_ids).map(in_place).collect());
    together("multipart/mixed", with_images, attached.iter().map(part).collect())
}

fn header_text(value: &str, max_chars: usize) -> String {
    // Break up anything that looks like an encoded word, because a reader could decode it into line breaks.
    text::shortened(&text::one_line(value).replace("=?", "= ?"), max_chars)
}

fn address(mailbox: &Mailbox) -> Address<'_> {
    let name = mailbox.name.as_deref().map(|name| header_text(name, MAX_NAME_CHARS));
    Address::new_address(name.filter(|name| !name.is_empty()), mailbox.address.as_str())
}

/// Returns the id without angle brackets, or `None` if it is not safe to put in a header.
fn id(id: &str) -> Option<&str> {
    let id = id.trim().trim_start_matches('<').trim_end_matches('>');
    let is_safe = id.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte));
    (is_safe && (1..=MAX_ID_BYTES).contains(&id.len())).then_some(id)
}

/// Derives a stable replacement for an unusable Message-ID. The builder's default id would reveal the host name.
fn stand_in_id(outgoing: &Outgoing) -> String {
    let hash = super::fingerprint(outgoing.message_id.as_bytes());
    format!("{}@{}", data_encoding::HEXLOWER.encode(&hash[..16]), outgoing.from.address.domain())
}

fn part(attachment: &Attachment) -> MimePart<'_> {
    encoded(attachment).attachment(header_text(&attachment.name, MAX_NAME_CHARS))
}

fn encoded(attachment: &Attachment) -> MimePart<'_> {
    let is_token = |token: &str| {
        (1..=127).contains(&token.len()) && token.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-._".contains(&b))
    };
    // Composite types may not be sent in base64 (RFC 2045 §6.4).
    let is_leaf = |kind: &str| !["multipart", "message"].iter().any(|composite| kind.eq_ignore_ascii_case(composite));
    let mut content_type = match attachment.media_type.split_once('/') {
        Some((kind, subtype)) if is_token(kind) && is_token(subtype) && is_leaf(kind) => {
            ContentType::new(attachment.media_type.as_str())
        }
        _ => ContentType::new("application/octet-stream"),
    };
    if let Some(charset) = attachment.charset.as_deref().filter(|charset| is_token(charset)) {
        content_type = content_type.attribute("charset", charset);
    }
    // Force base64, because the builder might otherwise send text unencoded, with bare line feeds.
    let encoded = data_encoding::BASE64_MIME.encode(&attachment.bytes).into_bytes();
    MimePart::new(content_type, encoded).transfer_encoding("base64")
}
