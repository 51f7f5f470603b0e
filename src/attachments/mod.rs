//! Attachments as a model can take them. A broken or huge one costs only itself.

mod calendar;
mod child;
mod docx;
mod image;

use self::child::Format;
pub use self::child::{extract_in_child, limit, own_binary};
use crate::mail::{self, Attachment};

/// Of a longer text, only this much is looked at.
const MAX_TEXT_BYTES: usize = 4 * 1024 * 1024;
const TEXT_TYPES: &[&str] = &["json", "xml", "yaml", "x-yaml", "toml", "csv", "sql", "x-sh", "javascript"];
/// Clients label these at will: Outlook calls a CSV file `application/vnd.ms-excel`.
const TEXT_EXTENSIONS: &[&str] =
    &["txt", "text", "csv", "tsv", "log", "md", "json", "xml", "yaml", "yml", "toml", "ini", "conf", "vcf", "sql"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Text {
        text: String,
        truncated: bool,
    },
    /// Small enough for every provider: the attachment's bytes, or a shrunken copy.
    Image {
        media_type: &'static str,
        bytes: Vec<u8>,
    },
    /// `why` completes "It cannot be opened because …", and may be shown to the sender.
    Unreadable {
        why: String,
    },
}

pub async fn extract(attachment: &Attachment, max_chars: usize) -> Content {
    open(attachment, max_chars).await.unwrap_or_else(|why| Content::Unreadable { why: why.into() })
}

async fn open(attachment: &Attachment, max_chars: usize) -> Result<Content, &'static str> {
    let Attachment { name, media_type, bytes, .. } = attachment;
    let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).unwrap_or_default();
    let (kind, subtype) = media_type.split_once('/').unwrap_or_default();
    if bytes.is_empty() {
        return Err("it is empty");
    }
    if let Some(media_type) = image::sniff(bytes) {
        let format =
            [("image/jpeg", Format::Jpeg), ("image/png", Format::Png)].into_iter().find(|(it, _)| *it == media_type);
        let smaller = match format.filter(|_| image::is_larger_than_useful(bytes)) {
            Some((_, format)) => child::run(format, bytes).await,
            None => Err("the image is too large"),
        };
        return match smaller {
            Ok(bytes) => Ok(Content::Image { media_type: "image/jpeg", bytes }),
            Err(_) if image::fits(bytes) => Ok(Content::Image { media_type, bytes: bytes.clone() }),
            Err(_) if media_type == "image/png" => Err("the image is too large"),
            Err(why) => Err(why),
        };
    }

    let document = if bytes.starts_with(b"%PDF-") || subtype == "pdf" || extension == "pdf" {
        Some(Format::Pdf)
    } else {
        (extension == "docx" || subtype.ends_with("wordprocessingml.document")).then_some(Format::Docx)
    };
    let start = &bytes[..bytes.len().min(MAX_TEXT_BYTES)];
    let decoded = || mail::decode_text(start, attachment.charset.as_deref());
    let (text, is_partial) = if let Some(format) = document {
        let output = child::run(format, bytes).await?;
        (String::from_utf8_lossy(&output).into_owned(), output.len() >= MAX_TEXT_BYTES)
    } else if media_type == "message/rfc822" {
        ("This is the attached message that is shown with the mail's text.".into(), false)
    } else if subtype == "html" || matches!(&*extension, "html" | "htm") {
        (mail::html_to_text(&decoded()), start.len() < bytes.len())
    } else if matches!(subtype, "calendar" | "ics") || extension == "ics" {
        (calendar::describe(&decoded()), start.len() < bytes.len())
    } else if kind == "text" || TEXT_TYPES.contains(&subtype) || TEXT_EXTENSIONS.contains(&&*extension) {
        (decoded(), start.len() < bytes.len())
    } else {
        return Err("this type of file is not supported");
    };

    let mut rest = text.trim().chars();
    let text: String = rest.by_ref().take(max_chars).collect();
    match rest.next() {
        None if text.is_empty() => Err("it holds no text, as is the case with a scan"),
        next => Ok(Content::Text { text, truncated: is_partial || next.is_some() }),
    }
}
