//! Converts attachments and knowledge files to Markdown. This module does no I/O and does not limit its own time or
//! memory, so `attachments` runs it in a child process that has limits.

mod archive;
pub mod calendar;
mod markdown;
mod open_document;
mod pdf;
mod sheets;
mod slides;
mod word;
mod xml;

use serde::{Deserialize, Serialize};

use crate::mail::html::{self, Purpose};
use crate::mail::{self, Attachment};

/// Text beyond this size is ignored.
pub const MAX_TEXT_BYTES: usize = 4 * 1024 * 1024;
pub const MAX_PICTURES: usize = 10;
const TEXT_TYPES: &[&str] = &["json", "xml", "yaml", "x-yaml", "toml", "sql", "x-sh", "javascript"];
/// These extensions mean text whatever the media type says: Outlook labels CSV as
/// `application/vnd.ms-excel`.
const TEXT_EXTENSIONS: &[&str] =
    &["txt", "text", "log", "md", "json", "xml", "yaml", "yml", "toml", "ini", "conf", "vcf", "sql"];
const ZIP_EXTENSIONS: &[&str] = &["docx", "docm", "xlsx", "xlsm", "xlsb", "pptx", "ppsx", "odt", "ods", "odp", "zip"];
const COMPOUND_FILE: &[u8] = b"\xD0\xCF\x11\xE0";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    pub text: String,
    /// Whether a limit was reached, so that the rest was left unread.
    pub is_partial: bool,
    /// Scanned pages and the images in an archive, whose words are not in `text`.
    pub pictures: Vec<Attachment>,
}

/// Why a file cannot be read. Each message completes "It cannot be opened because …", and may be shown to the sender.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Unreadable {
    #[error("it is empty")]
    Empty,
    #[error("it is damaged")]
    Damaged,
    #[error("it is encrypted or protected by a password")]
    Encrypted,
    #[error("this type of file is not supported")]
    Unsupported,
    #[error("it is in an old Office format; save it as .docx or .pptx")]
    OldOffice,
    #[error("it is too large")]
    TooLarge,
    #[error("the image is too large")]
    ImageTooLarge,
    #[error("it takes too much time or memory to read")]
    TooCostly,
    #[error("it holds no text, as is the case with a scan")]
    NoText,
    #[error("it could not be read just now")]
    NotNow,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Pdf,
    /// A modern office file, or a plain archive.
    Zip,
    /// An office file from before 2007, or an encrypted modern one.
    Compound,
    Html,
    Csv,
    Calendar,
    Text,
}

impl Format {
    /// Detects the format from the magic bytes, or else from the file's extension and media type.
    pub fn of(file: &Attachment) -> Option<Self> {
        let (extension, (kind, subtype)) = (extension(file), file.media_type.split_once('/').unwrap_or_default());
        let is = |names: &[&str]| names.contains(&&*extension) || names.contains(&subtype);
        Some(match &*file.bytes {
            [b'%', b'P', b'D', b'F', b'-', ..] => Self::Pdf,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            bytes if bytes.starts_with(COMPOUND_FILE) => Self::Compound,
            _ if is(&["pdf"]) => Self::Pdf,
            _ if is(ZIP_EXTENSIONS) => Self::Zip,
            _ if is(&["html", "htm", "xhtml"]) => Self::Html,
            _ if is(&["csv", "tsv", "tab-separated-values"]) => Self::Csv,
            _ if is(&["calendar", "ics"]) => Self::Calendar,
            _ if kind == "text" || TEXT_TYPES.contains(&subtype) || is(TEXT_EXTENSIONS) => Self::Text,
            _ => return None,
        })
    }

    /// Returns whether the format's parser can use far more time and memory than the file's size suggests.
    pub fn is_rich(self) -> bool {
        matches!(self, Self::Pdf | Self::Zip | Self::Compound)
    }
}

fn extension(file: &Attachment) -> String {
    file.name.rsplit_once('.').map(|(_, extension)| extension.trim().to_ascii_lowercase()).unwrap_or_default()
}

pub fn read(file: &Attachment) -> Result<Reading, Unreadable> {
    read_within(file, false)
}

fn read_within(file: &Attachment, is_in_archive: bool) -> Result<Reading, Unreadable> {
    if file.bytes.is_empty() {
        return Err(Unreadable::Empty);
    }
    let format = Format::of(file).ok_or(Unreadable::Unsupported)?;
    let start = &file.bytes[..file.bytes.len().min(MAX_TEXT_BYTES)];
    let as_text = |convert: fn(&str) -> String| {
        let text = convert(&mail::decode_text(start, file.charset.as_deref()));
        Ok(Reading { text, is_partial: start.len() < file.bytes.len(), pictures: Vec::new() })
    };
    let parse = || match format {
        Format::Pdf => pdf::read(&file.bytes),
        Format::Zip => archive::read(&file.bytes, is_in_archive),
        Format::Compound => match &*extension(file) {
            "doc" | "ppt" | "pps" | "dot" => Err(Unreadable::OldOffice),
            "msg" => Err(Unreadable::Unsupported),
            name if ZIP_EXTENSIONS.contains(&name) => Err(Unreadable::Encrypted),
            _ => sheets::read_old(&file.bytes).map(Reading::from),
        },
        Format::Html => as_text(|page| html::convert(page, Purpose::Document, None).text),
        Format::Csv => as_text(sheets::read_csv),
        Format::Calendar => as_text(calendar::describe),
        Format::Text => as_text(str::to_owned),
    };
    // The PDF library panics on many inputs that it does not support.
    let mut reading = std::panic::catch_unwind(parse).unwrap_or(Err(Unreadable::Damaged))?;
    reading.is_partial |= reading.text.len() >= MAX_TEXT_BYTES;
    reading.text.truncate(reading.text.floor_char_boundary(MAX_TEXT_BYTES));
    reading.text = reading.text.trim().into();
    Ok(reading)
}

impl From<String> for Reading {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// Detects an image's media type from its bytes, because a provider refuses an image with the wrong type.
pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// Builds an attachment whose media type is guessed from its name.
pub fn named(name: &str, bytes: Vec<u8>) -> Attachment {
    let media_type = mime_guess::from_path(name).first_or_octet_stream().to_string();
    Attachment { name: name.into(), media_type, charset: None, bytes }
}
