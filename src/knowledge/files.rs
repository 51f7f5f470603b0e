//! Reads one file of `knowledge/`, and refuses mail.

use std::io::Read;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::attachments;
use crate::documents::{self, Format, Reading, Unreadable};
use crate::mail::html::{self, Purpose};
use crate::mail::{self, Attachment};
use crate::store::{Conversion, KnowledgeCache};

pub const MAX_FILE_BYTES: usize = 64 << 20;
const MAIL_EXTENSIONS: [&str; 7] = ["mbox", "mbx", "eml", "emlx", "msg", "pst", "ost"];
const IS_MAIL: &str = "it is mail, and what one person wrote must not be told to another; \
    `protege knowledge learn` makes general articles of it, for you to approve";
/// How much of a file is inspected to detect mail.
const START_BYTES: usize = 64 << 10;

pub enum Opened {
    Read(Reading),
    /// A file whose conversion needs a child process.
    ToConvert(Attachment),
}

/// Returns why the file cannot be used as knowledge (it is mail, or too large), or `None` if it can.
pub fn refusal_of(name: &str, bytes: &[u8]) -> Option<String> {
    let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default();
    let start = mail::decode_text(&bytes[..bytes.len().min(START_BYTES)], Some("utf-8"));
    if MAIL_EXTENSIONS.contains(&&*extension) || is_mail(&start) {
        return Some(IS_MAIL.into());
    }
    (bytes.len() > MAX_FILE_BYTES).then(|| format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20))
}

/// Detects text that starts as a mail or contains several. One mail further down may be an example in an article.
fn is_mail(text: &str) -> bool {
    let field = |line: &str, name: &str| line.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    let senders = |text: &str| text.lines().filter(|line| field(line, "from:") && line.contains('@')).count();
    let marks = |text: &str| {
        let names = ["message-id:", "received:", "return-path:", "mime-version:", "date:", "sent:"];
        text.lines().filter(|line| names.iter().any(|name| field(line, name))).count()
    };
    let head = text.trim_start().split("\n\n").next().unwrap_or_default();
    let begins_as_mail = !head.starts_with("---") && !head.starts_with('#') && senders(head) > 0 && marks(head) > 0;
    begins_as_mail || senders(text) >= 3 && marks(text) >= 3
}

pub fn open(path: &Path, name: &str) -> Result<Opened, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| error.to_string())?;
    open_bytes(name, bytes)
}

pub fn open_bytes(name: &str, bytes: Vec<u8>) -> Result<Opened, String> {
    if let Some(refusal) = refusal_of(name, &bytes) {
        return Err(refusal);
    }
    let mut file = documents::named(name, bytes);
    match Format::of(&file) {
        // An empty file is valid: it hides the blueprint's file of the same name.
        _ if file.bytes.is_empty() => return Ok(Opened::Read(Reading::default())),
        _ if documents::image_type(&file.bytes).is_some() => return Ok(Opened::ToConvert(file)),
        Some(format) if format.is_rich() => return Ok(Opened::ToConvert(file)),
        Some(Format::Html) => {
            let page = html::convert(&mail::decode_text(&file.bytes, None), Purpose::Article, None);
            return Ok(Opened::Read(page.text.into()));
        }
        // An unknown format without NUL bytes is read as text, since text files have many extensions (`.rst`, or none).
        None if !file.bytes.contains(&0) => file.media_type = "text/plain".into(),
        _ => {}
    }
    documents::read(&file).map_err(|why| why.to_string()).and_then(unless_mail).map(Opened::Read)
}

fn unless_mail(reading: Reading) -> Result<Reading, String> {
    if is_mail(&reading.text) { Err(IS_MAIL.into()) } else { Ok(reading) }
}

/// Converts the file to text, reusing a cached conversion of the same bytes.
pub async fn convert(cache: Option<&KnowledgeCache>, persona: &str, file: Attachment) -> Result<Reading, String> {
    let hashing = tokio::task::spawn_blocking(move || {
        let reader = [env!("CARGO_PKG_VERSION").as_bytes(), &[u8::from(attachments::reads_scans())]].concat();
        (Sha256::new_with_prefix(reader).chain_update(&file.bytes).finalize().to_vec(), file)
    });
    let (digest, file) = hashing.await.map_err(|error| error.to_string())?;
    let known = match cache {
        Some(cache) => cache.conversion(persona, &file.name, digest.clone()).await.ok().flatten(),
        None => None,
    };
    let conversion: Conversion = match known {
        Some(known) => known,
        None => {
            let conversion = attachments::text_of(&file).await;
            let may_pass = matches!(conversion, Err(Unreadable::NotNow | Unreadable::TooCostly));
            let conversion = conversion.map_err(explained).and_then(unless_mail).map(|it| (it.text, it.is_partial));
            if let Some(cache) = cache.filter(|_| !may_pass) {
                let _ = cache.keep_conversion(persona, &file.name, digest, conversion.clone()).await;
            }
            conversion
        }
    };
    conversion.map(|(text, is_partial)| Reading { is_partial, ..text.into() })
}

fn explained(why: Unreadable) -> String {
    match why {
        Unreadable::NoText if !attachments::reads_scans() => format!("{why}; install tesseract to have scans read"),
        _ => why.to_string(),
    }
}
