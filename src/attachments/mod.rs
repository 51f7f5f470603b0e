//! Converts files into text or images for a model. A broken or huge file does not affect the others.

mod child;
mod image;
mod ocr;

use self::child::Task;
pub use self::child::{extract_in_child, limit, own_binary};
pub(crate) use self::image::pixels;
pub(crate) use self::ocr::is_installed as reads_scans;
use crate::documents::{self, Format, Reading, Unreadable};
use crate::mail::Attachment;
use crate::model::Image;

/// Smaller images are logos and icons, whose words are not worth reading.
const SCAN_PIXELS: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Text {
        text: String,
        truncated: bool,
    },
    /// An image that every provider accepts: the attachment's bytes, or a smaller copy.
    Image {
        media_type: &'static str,
        bytes: Vec<u8>,
    },
    /// `why` completes "It cannot be opened because …", and may be shown to the sender.
    Unreadable {
        why: String,
    },
}

/// Converts an attachment into text or an image. Scans are read with `tesseract`, if that is installed.
pub async fn extract(attachment: &Attachment, max_chars: usize) -> Content {
    let content = match documents::image_type(&attachment.bytes) {
        Some(_) => fitted(&attachment.bytes).await.map(|(media_type, bytes)| Content::Image { media_type, bytes }),
        None => text_of(attachment).await.map(|reading| {
            let (text, truncated) = beginning(&reading, max_chars);
            Content::Text { text, truncated }
        }),
    };
    content.unwrap_or_else(|why| Content::Unreadable { why: why.to_string() })
}

/// Returns the first `max_chars` characters of the text, and whether there is more.
pub(crate) fn beginning(reading: &Reading, max_chars: usize) -> (String, bool) {
    let mut rest = reading.text.chars();
    (rest.by_ref().take(max_chars).collect(), reading.is_partial || rest.next().is_some())
}

pub(crate) async fn read(file: &Attachment) -> Result<Reading, Unreadable> {
    let subtype = file.media_type.split_once('/').map_or("", |(_, subtype)| subtype);
    match (subtype, Format::of(file)) {
        _ if documents::image_type(&file.bytes).is_some() => {
            Ok(Reading { pictures: vec![file.clone()], ..Reading::default() })
        }
        ("rfc822", _) => Ok(String::from("This is the attached message that is shown with the mail's text.").into()),
        (_, Some(format)) if format.is_rich() && !file.bytes.is_empty() => {
            let output =
                child::run(Task::Document, &[format!("{}\n", file.name.replace('\n', " ")).as_bytes(), &file.bytes])
                    .await?;
            serde_json::from_slice(&output).unwrap_or(Err(Unreadable::Damaged))
        }
        (_, None) if crate::mail::is_opened_wrapper(&file.bytes) => {
            Ok(String::from("This only wraps the text and the files that are shown with it.").into())
        }
        ("pkcs7-mime" | "x-pkcs7-mime", None) => Err(Unreadable::Encrypted),
        _ => {
            let file = file.clone();
            tokio::task::spawn_blocking(move || documents::read(&file)).await.unwrap_or(Err(Unreadable::NotNow))
        }
    }
}

/// Returns all the text of a file, including what OCR finds in its pictures.
pub(crate) async fn text_of(file: &Attachment) -> Result<Reading, Unreadable> {
    let mut reading = read(file).await?;
    transcribe(&mut reading).await;
    if reading.text.is_empty() { Err(Unreadable::NoText) } else { Ok(reading) }
}

/// Runs OCR on the remaining pictures, and appends the result to the text.
pub(crate) async fn transcribe(reading: &mut Reading) {
    let mut unread = Vec::new();
    for Attachment { name, bytes, .. } in std::mem::take(&mut reading.pictures) {
        let is_worth_it = ocr::is_installed() && pixels(&bytes) >= SCAN_PIXELS;
        let words = if is_worth_it { child::run(Task::Scan, &[&bytes]).await.unwrap_or_default() } else { Vec::new() };
        match String::from_utf8_lossy(&words).trim() {
            "" => unread.push(name),
            words => reading.text += &format!("\n\n[Read by machine from {name}, perhaps with mistakes:]\n{words}"),
        }
    }
    if !reading.text.is_empty() && !unread.is_empty() {
        reading.text += &format!("\n\n[No text could be read from: {}]", unread.join(", "));
    }
    reading.text = reading.text.trim_start().into();
}

pub(crate) async fn image(bytes: &[u8]) -> Result<Image, Unreadable> {
    fitted(bytes).await.map(|(media_type, bytes)| Image { media_type: media_type.into(), bytes })
}

async fn fitted(bytes: &[u8]) -> Result<(&'static str, Vec<u8>), Unreadable> {
    let media_type = documents::image_type(bytes).ok_or(Unreadable::Unsupported)?;
    let task = [("image/jpeg", Task::Jpeg), ("image/png", Task::Png)].into_iter().find(|(it, _)| *it == media_type);
    let smaller = match task.filter(|_| image::is_larger_than_useful(bytes)) {
        Some((_, task)) => child::run(task, &[bytes]).await,
        None => Err(Unreadable::ImageTooLarge),
    };
    match smaller {
        Ok(bytes) => Ok(("image/jpeg", bytes)),
        Err(_) if image::fits(bytes) => Ok((media_type, bytes.into())),
        Err(_) if media_type == "image/png" => Err(Unreadable::ImageTooLarge),
        Err(why) => Err(why),
    }
}
