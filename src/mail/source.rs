//! The parts of a mail that only programs need: its HTML, its headers, and the content ids of inline files.

use std::collections::BTreeMap;

use super::mime::{self, Part};
use super::{Attachment, text};

#[derive(Default)]
pub(crate) struct Source {
    pub html: Option<String>,
    /// The first field of each name.
    pub headers: BTreeMap<String, String>,
    /// Each content id with the bytes of its part.
    named_parts: Vec<(String, Vec<u8>)>,
}

impl Source {
    pub fn of(raw: &[u8]) -> Self {
        let mut source = Self::default();
        let Ok(root) = mime::parse(raw) else { return source };
        for name in root.head.fields.iter().map(|field| String::from_utf8_lossy(field.name)) {
            source.headers.entry(name.to_string()).or_insert_with(|| root.head.text(&name).unwrap_or_default());
        }
        source.visit(&root);
        source
    }

    pub fn content_id(&self, attachment: &Attachment) -> Option<&str> {
        self.named_parts.iter().find(|(_, bytes)| *bytes == attachment.bytes).map(|(id, _)| id.as_str())
    }

    fn visit(&mut self, part: &Part) {
        if part.media_type.starts_with("multipart/") {
            part.children.iter().for_each(|child| self.visit(child));
        } else if part.media_type == "text/html" && !part.is_attachment && part.name.is_none() {
            self.html.get_or_insert_default().push_str(&text::decode(&part.bytes(), part.parameter("charset")));
        } else if let Some(id) = part.head.text("Content-ID") {
            self.named_parts.push((id.trim_matches(['<', '>']).into(), part.bytes().into_owned()));
        }
    }
}
