//! Parses the MIME tree, with limits on its size and depth.
//!
//! `mail-parser` decodes fields for us, but its tree has no limits and matches a boundary in the middle of a line.

use std::borrow::Cow;

use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::quoted_printable::quoted_printable_decode_char;
use mail_parser::parsers::MessageStream;

use super::Refusal;
use super::head::{Head, terminated};

pub const MAX_PARTS: usize = 2_000;
pub const MAX_DEPTH: usize = 40;
/// This is limited because the parser takes quadratic time to join RFC 2231 continuations.
pub const MAX_FIELD_BYTES: usize = 8 * 1024;

pub struct Part<'a> {
    pub head: Head<'a>,
    /// The media type in lower case.
    pub media_type: String,
    pub name: Option<String>,
    pub is_attachment: bool,
    /// The parts of a multipart, or the mail in a `message/rfc822` that has no transfer encoding.
    pub children: Vec<Part<'a>>,
    content_type: Parameters,
    body: &'a [u8],
}

#[derive(Default)]
struct Parameters {
    value: String,
    named: Vec<(String, String)>,
}

impl Parameters {
    fn read(head: &Head, field: &str) -> Result<Self, Refusal> {
        let Some(raw) = head.raw(field) else { return Ok(Self::default()) };
        if raw.len() > MAX_FIELD_BYTES {
            return Err(Refusal::MimeFieldSize);
        }
        let line = terminated(raw);
        let Some(parsed) = MessageStream::new(&line).parse_content_type().into_content_type() else {
            return Ok(Self::default());
        };
        let value = parsed.subtype().map_or_else(|| parsed.ctype().into(), |sub| format!("{}/{sub}", parsed.ctype()));
        let named = parsed.attributes.into_iter().flatten().map(|pair| (pair.name.into(), pair.value.into()));
        Ok(Self { value, named: named.collect() })
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.named.iter().find(|(key, _)| key == name).map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
    }
}

pub fn parse(raw: &[u8]) -> Result<Part<'_>, Refusal> {
    Part::parse(raw, "text/plain", 0, &mut 0)
}

/// Parses a decoded attached mail. `parts` counts across all such mails, so that they share one limit.
pub fn parse_decoded<'a>(raw: &'a [u8], parts: &mut usize) -> Result<Part<'a>, Refusal> {
    Part::parse(raw, "text/plain", 0, parts)
}

impl<'a> Part<'a> {
    fn parse(raw: &'a [u8], default_type: &str, depth: usize, parts: &mut usize) -> Result<Self, Refusal> {
        if depth > MAX_DEPTH {
            return Err(Refusal::Nesting);
        }
        if *parts > MAX_PARTS {
            return Err(Refusal::Parts);
        }
        *parts += 1;
        let (head, body) = Head::split(raw)?;
        let content_type = Parameters::read(&head, "Content-Type")?;
        let disposition = Parameters::read(&head, "Content-Disposition")?;
        let mut part = Part {
            media_type: if content_type.value.contains('/') { &content_type.value } else { default_type }.to_owned(),
            name: disposition.get("filename").or(content_type.get("name")).map(str::to_owned),
            is_attachment: disposition.value == "attachment",
            children: Vec::new(),
            head,
            content_type,
            body,
        };
        if part.media_type.starts_with("multipart/") {
            let default_type = if part.media_type == "multipart/digest" { "message/rfc822" } else { "text/plain" };
            for section in part.parameter("boundary").map(|boundary| sections(body, boundary)).unwrap_or_default() {
                part.children.push(Self::parse(section, default_type, depth + 1, parts)?);
            }
            if part.children.is_empty() {
                part.media_type = "text/plain".into();
            }
        } else if part.is_mail() && !matches!(part.encoding().as_str(), "base64" | "quoted-printable") {
            part.children.push(Self::parse(body, "text/plain", depth + 1, parts)?);
        }
        Ok(part)
    }

    pub fn is_mail(&self) -> bool {
        matches!(self.media_type.as_str(), "message/rfc822" | "message/global")
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.content_type.get(name)
    }

    fn encoding(&self) -> String {
        self.head.keyword("Content-Transfer-Encoding").unwrap_or_default()
    }

    /// Returns the body with its transfer encoding decoded.
    pub fn bytes(&self) -> Cow<'a, [u8]> {
        match self.encoding().as_str() {
            "base64" => from_base64(self.body).into(),
            "quoted-printable" => from_quoted_printable(self.body).into(),
            _ => self.body.into(),
        }
    }
}

/// Splits `body` at its delimiter lines (RFC 2046 §5.1.1). Stops one section past the limit, so the caller can refuse.
fn sections<'a>(body: &'a [u8], boundary: &str) -> Vec<&'a [u8]> {
    let delimiter = format!("--{boundary}");
    let (mut sections, mut start) = (Vec::new(), None);
    for at in memchr::memmem::find_iter(body, &delimiter).filter(|&at| at == 0 || body[at - 1] == b'\n') {
        let rest = &body[at + delimiter.len()..];
        let line = &rest[..memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1)];
        let closes = line.trim_ascii() == b"--";
        if !closes && !line.trim_ascii().is_empty() {
            continue;
        }
        if let Some(section) = start.and_then(|start| body.get(start..at)) {
            let section: &[u8] = section.strip_suffix(b"\n").unwrap_or(section);
            sections.push(section.strip_suffix(b"\r").unwrap_or(section));
        }
        if closes || sections.len() > MAX_PARTS {
            return sections;
        }
        start = Some(at + delimiter.len() + line.len());
    }
    sections.extend(start.map(|start| &body[start..]));
    sections
}

/// Decodes base64. Characters outside the alphabet are ignored (RFC 2045 §6.8), and missing padding is added.
pub fn from_base64(body: &[u8]) -> Vec<u8> {
    let is_padded = body.trim_ascii_end().ends_with(b"=");
    is_padded.then(|| base64_decode(body)).flatten().unwrap_or_else(|| {
        let mut clean = Vec::with_capacity(body.len() + 1);
        clean.extend(body.iter().filter(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')));
        clean.push(b'=');
        base64_decode(&clean).unwrap_or_default()
    })
}

/// Decodes quoted-printable. A stray `=` stays as it is (RFC 2045 §6.7, note 2).
pub fn from_quoted_printable(mut body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(body.len());
    while let Some(at) = memchr::memchr(b'=', body) {
        bytes.extend(&body[..at]);
        body = &body[at + 1..];
        let padding = body.iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r')).count();
        if body.get(padding).is_none_or(|&byte| byte == b'\n') {
            body = body.get(padding + 1..).unwrap_or_default();
        } else if let [high, low, rest @ ..] = body
            && let Some(byte) = quoted_printable_decode_char(*high, *low)
        {
            bytes.push(byte);
            body = rest;
        } else {
            bytes.push(b'=');
        }
    }
    bytes.extend(body);
    bytes
}
