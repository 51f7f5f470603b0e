//! Sorts the parts of a mail into text, attached mails, reports and attachments.

use std::collections::HashSet;

use super::head::Head;
use super::html::{self, Purpose};
use super::mime::{self, Part};
use super::{Attachment, text, wrappers};

pub const ENCLOSED_MARK: &str = "---------- Attached message ----------";
/// Nesting is limited because each level of transfer-encoded attached mail needs a decoded copy in memory.
const MAX_ENCODED_DEPTH: usize = 2;
const MAX_NAME_CHARS: usize = 255;
/// A plain alternative below this size may be a stub that only points to the HTML version.
const STUB_BYTES: usize = 2_000;
/// The HTML alternative needs this many words that the plain one lacks before the plain one counts as a stub.
const OWN_WORDS: usize = 4;

#[derive(Default)]
pub struct Body {
    /// The text of the mail itself.
    pub own: String,
    /// The text of attached mails.
    pub enclosed: String,
    /// The Message-IDs of directly attached mails, whether they are attached whole or as headers only.
    pub enclosed_ids: Vec<String>,
    /// Machine-readable parts of the mail itself, by media type.
    pub reports: Vec<(String, String)>,
    pub attachments: Vec<Attachment>,
}

#[derive(Default)]
struct Reader {
    body: Body,
    mail_depth: usize,
    encoded_depth: usize,
    encoded_parts: usize,
    /// Files found inside wrappers. They are listed last, so that the other files are numbered as in a mail client.
    unwrapped: Vec<Attachment>,
    /// Whether the HTML of the current `multipart/alternative` has markup whose meaning plain text would lose.
    has_markup_with_meaning: bool,
}

pub fn read(root: &Part) -> Body {
    let mut reader = Reader::default();
    reader.body.own = reader.text_of(root);
    reader.body.attachments.append(&mut reader.unwrapped);
    reader.body
}

impl Reader {
    /// Returns the text that a mail client would show for `part`, and collects everything else in `self.body`.
    fn text_of(&mut self, part: &Part) -> String {
        if part.media_type == "multipart/alternative" {
            return self.best_alternative(part);
        }
        if part.media_type.starts_with("multipart/") {
            let mut all = String::new();
            part.children.iter().for_each(|child| text::append(&mut all, &self.text_of(child)));
            // Some mailers give the body a file name.
            let named_body = part.children.first().filter(|first| all.is_empty() && is_shown(first));
            return named_body.map_or(all, |part| self.render(part));
        }
        if part.is_mail() || part.name.as_ref().is_some_and(|name| name.to_ascii_lowercase().ends_with(".eml")) {
            self.enclose(part);
        } else if is_report(&part.media_type) {
            return self.report(part);
        } else if is_shown(part) && (part.name.is_none() || part.head.raw("From").is_some()) {
            return self.render(part);
        } else {
            self.attach(part, &part.media_type);
            return self.unwrap_last();
        }
        String::new()
    }

    /// Unpacks the last attachment if it is a TNEF or S/MIME wrapper, and returns the text inside.
    fn unwrap_last(&mut self) -> String {
        let Some(Attachment { name, media_type, bytes, .. }) = self.body.attachments.last() else {
            return String::new();
        };
        self.unwrapped.extend(wrappers::tnef_files(bytes).into_iter().map(|(name, bytes)| {
            let media_type = mime_guess::from_path(&name).first_or_octet_stream().to_string();
            let name = safe_name(&name).unwrap_or("attachment.bin".into());
            Attachment { name, media_type, charset: None, bytes: bytes.into() }
        }));
        let may_be_signed = media_type.ends_with("pkcs7-mime") || name.to_ascii_lowercase().ends_with(".p7m");
        let content =
            (may_be_signed && self.encoded_depth < MAX_ENCODED_DEPTH).then(|| wrappers::signed_content(bytes));
        let Some(content) = content.flatten() else { return String::new() };
        let entity = mime::parse_decoded(&content, &mut self.encoded_parts).ok();
        let Some(entity) = entity.filter(|entity| !entity.head.fields.is_empty()) else {
            // A signed file, such as `invoice.pdf.p7m`.
            let name = name.rsplit_once('.').map_or(&**name, |(stem, _)| stem).to_owned();
            let media_type = mime_guess::from_path(&name).first_or_octet_stream().to_string();
            self.unwrapped.push(Attachment { name, media_type, charset: None, bytes: content });
            return String::new();
        };
        let listed = self.body.attachments.len();
        self.encoded_depth += 1;
        let text = self.text_of(&entity);
        self.encoded_depth -= 1;
        self.unwrapped.extend(self.body.attachments.drain(listed..));
        text
    }

    fn best_alternative(&mut self, part: &Part) -> String {
        let (mut plain, mut rich) = (String::new(), Vec::new());
        for child in &part.children {
            match child.media_type.as_str() {
                "text/plain" if plain.is_empty() && !child.is_attachment => plain = self.render(child),
                "text/x-amp-html" | "text/watch-html" | "text/enriched" => {}
                _ => rich.push(child),
            }
        }
        let mut other = String::new();
        self.has_markup_with_meaning = false;
        for child in rich {
            if child.media_type == "text/html" && is_shown(child) {
                other = self.render(child);
            } else {
                text::append(&mut other, &self.text_of(child));
            }
        }
        if plain.is_empty() || self.has_markup_with_meaning || is_stub(&plain, &other) { other } else { plain }
    }

    fn render(&mut self, part: &Part) -> String {
        let is = |name, value: &str| part.parameter(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
        let mut content = text::decode(&part.bytes(), part.parameter("charset"));
        if part.media_type == "text/html" {
            let html = html::convert(&content, Purpose::Mail, None);
            self.has_markup_with_meaning |= html.has_markup_with_meaning;
            content = html.text;
        } else if is("format", "flowed") {
            content = text::unflow(&content, is("delsp", "yes"));
        }
        content.truncate(content.trim_end().len());
        content.drain(..content.len() - content.trim_start_matches('\n').len());
        content
    }

    fn report(&mut self, part: &Part) -> String {
        let content = text::decode(&part.bytes(), part.parameter("charset")).trim().to_owned();
        if self.mail_depth == 0 {
            if let Ok((head, _)) = Head::split(content.as_bytes()) {
                self.body.enclosed_ids.extend(head.ids("Message-ID").next());
            }
            self.body.reports.push((part.media_type.clone(), content.clone()));
        }
        if part.name.is_some() {
            self.attach(part, "text/plain");
            return String::new();
        }
        content
    }

    fn enclose(&mut self, part: &Part) {
        if let Some(mail) = part.children.first() {
            self.read_enclosed(mail);
        } else {
            let raw = part.bytes();
            match mime::parse_decoded(&raw, &mut self.encoded_parts) {
                Ok(mail) if self.encoded_depth < MAX_ENCODED_DEPTH => {
                    self.encoded_depth += 1;
                    self.read_enclosed(&mail);
                    self.encoded_depth -= 1;
                }
                _ => return self.attach(part, "application/octet-stream"),
            }
        }
        if self.mail_depth == 0 && part.name.is_some() {
            self.attach(part, "message/rfc822");
        }
    }

    fn read_enclosed(&mut self, mail: &Part) {
        if self.mail_depth == 0 {
            self.body.enclosed_ids.extend(mail.head.ids("Message-ID").next());
        }
        let mut heading = String::from(ENCLOSED_MARK);
        for name in ["From", "Date", "Subject", "To", "Cc"] {
            heading.extend(mail.head.text(name).map(|value| format!("\n{name}: {value}")));
        }
        let before = std::mem::take(&mut self.body.enclosed);
        self.mail_depth += 1;
        let content = self.text_of(mail);
        self.mail_depth -= 1;
        let inner = std::mem::replace(&mut self.body.enclosed, before);
        for paragraph in [heading, content, inner] {
            text::append(&mut self.body.enclosed, &paragraph);
        }
    }

    fn attach(&mut self, part: &Part, media_type: &str) {
        let name = part.name.as_deref().and_then(safe_name);
        let numbered = || format!("attachment-{}.{}", self.body.attachments.len() + 1, extension(media_type));
        let name = name.unwrap_or_else(numbered);
        self.body.attachments.push(Attachment {
            name,
            media_type: text::shortened(&text::one_line(media_type), MAX_NAME_CHARS),
            charset: part.parameter("charset").map(str::to_owned),
            bytes: part.bytes().into_owned(),
        });
    }
}

fn safe_name(given: &str) -> Option<String> {
    let name = text::one_line(given.rsplit(['/', '\\']).next()?);
    (!name.trim_matches('.').is_empty()).then(|| text::shortened(&name, MAX_NAME_CHARS))
}

/// Returns whether `plain` is only a placeholder: it mentions HTML, or lacks most of the words in `rich`.
fn is_stub(plain: &str, rich: &str) -> bool {
    fn words(text: &str) -> HashSet<&str> {
        let pieces = text.split_whitespace().filter(|piece| !piece.contains("://"));
        let words = pieces.flat_map(|piece| piece.split(|c: char| !c.is_alphanumeric()));
        words.flat_map(|word| word.split_inclusive(|c| c >= '\u{2E80}')).collect()
    }
    if plain.len() >= STUB_BYTES || rich.is_empty() {
        return false;
    }
    let (plain, rich) = (words(plain), words(rich));
    let names_html = |words: &HashSet<&str>| words.iter().any(|word| word.eq_ignore_ascii_case("html"));
    let own = rich.difference(&plain).count();
    names_html(&plain) && !names_html(&rich) || own >= OWN_WORDS && 2 * own > rich.len()
}

fn is_shown(part: &Part) -> bool {
    !part.is_attachment && matches!(part.media_type.as_str(), "text/plain" | "text/html")
}

fn is_report(media_type: &str) -> bool {
    let endings = ["delivery-status", "disposition-notification", "feedback-report", "-headers"];
    (media_type.starts_with("message/") || media_type.starts_with("text/"))
        && endings.iter().any(|ending| media_type.ends_with(ending))
}

fn extension(media_type: &str) -> &str {
    match media_type.split_once('/').map_or("", |(_, subtype)| subtype) {
        "plain" => "txt",
        "calendar" => "ics",
        "jpeg" => "jpg",
        subtype if (1..=4).contains(&subtype.len()) && subtype.bytes().all(|b| b.is_ascii_alphanumeric()) => subtype,
        _ => "bin",
    }
}
