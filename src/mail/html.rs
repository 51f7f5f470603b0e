//! HTML as the plain text that a mail client would have sent with it: links kept, quotes marked with `>`.
//!
//! One pass over the tokens. Building a tree would take quadratic time on deep nesting.

use std::convert::Infallible;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use url::Url;

/// Deeper quotes get no more marks, so that the text cannot outgrow the HTML.
const MAX_QUOTE_MARKS: usize = 4;

/// Past this much text a page's relative links are dropped, since each is written out with its whole base.
const MAX_LINKED_BYTES: usize = 1 << 20;

pub fn html_to_text(html: &str) -> String {
    convert(html, Writer::default())
}

/// A web page: its links are made absolute, and its menus left out.
pub fn page_to_text(html: &str, url: Url) -> String {
    convert(html, Writer { page: Some(url), ..Writer::default() })
}

fn convert(html: &str, mut writer: Writer) -> String {
    let mut tag = Tag::default();
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| -> Option<Infallible> {
        let string = |bytes| String::from_utf8_lossy(bytes);
        match event {
            CallbackEvent::OpenStartTag { name } => tag = Tag { name: string(name).into(), ..Tag::default() },
            CallbackEvent::AttributeName { name } => tag.attribute = string(name).into(),
            CallbackEvent::AttributeValue { value } => tag.set(&string(value)),
            CallbackEvent::CloseStartTag { .. } => writer.open(std::mem::take(&mut tag)),
            CallbackEvent::EndTag { name } => writer.close(&string(name)),
            CallbackEvent::String { value } => writer.characters(&string(value)),
            _ => {}
        }
        None
    });
    emitter.naively_switch_states(true);
    let Ok(()) = Tokenizer::new_with_emitter(html, emitter).finish();
    writer.end_link();
    writer.text
}

#[derive(Default)]
struct Tag {
    name: String,
    /// The attribute whose value comes next.
    attribute: String,
    href: String,
    alt: String,
    /// In lower case and without spaces.
    style: String,
    start: Option<u32>,
}

impl Tag {
    fn set(&mut self, value: &str) {
        match self.attribute.as_str() {
            "href" => self.href = value.split_whitespace().collect(),
            "alt" => self.alt = value.trim().into(),
            "style" => self.style = value.to_ascii_lowercase().split_whitespace().collect(),
            "start" => self.start = value.parse().ok(),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Writer {
    text: String,
    /// Line ends and the gap owed before the next word.
    breaks: usize,
    gap: &'static str,
    bullet: Option<String>,
    /// For each open `blockquote`, how many of those up to it are quotes and not mere indents.
    quotes: Vec<usize>,
    /// For each open list, its next number if it has numbers.
    lists: Vec<Option<u32>>,
    /// The target of the open link, and where its text starts.
    link: Option<(String, usize)>,
    preformatted: usize,
    in_code: bool,
    page: Option<Url>,
    open_menus: usize,
}

impl Writer {
    fn open(&mut self, tag: Tag) {
        self.separate(&tag.name);
        match tag.name.as_str() {
            "script" | "style" | "title" | "noscript" | "iframe" => self.in_code = true,
            "nav" if self.page.is_some() => self.open_menus += 1,
            "main" => self.open_menus = 0,
            "br" => self.breaks += 1,
            "hr" => {
                self.word("________");
                self.breaks = 1;
            }
            "pre" => self.preformatted += 1,
            "blockquote" => {
                let is_indent = tag.style.contains("border:none") && !tag.style.contains("border-left");
                self.quotes.push(self.quote_depth() + usize::from(!is_indent));
            }
            "ul" => self.lists.push(None),
            "ol" => self.lists.push(tag.start.or(Some(1))),
            "li" => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let number = number.map(|next| std::mem::replace(next, next.saturating_add(1)));
                self.bullet = Some(number.map_or("- ".into(), |number| format!("{number}. ")));
            }
            "td" | "th" => self.gap = " | ",
            "a" => {
                self.end_link();
                let resolves = !tag.href.starts_with('#') && self.text.len() < MAX_LINKED_BYTES;
                let absolute = self.page.as_ref().filter(|_| resolves).and_then(|page| page.join(&tag.href).ok());
                self.link = Some((absolute.map_or(tag.href, String::from), self.text.len()));
            }
            "img" if !tag.alt.is_empty() => self.characters(&format!("[{}]", tag.alt)),
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        self.in_code = false;
        match name {
            "a" => self.end_link(),
            "pre" => self.preformatted = self.preformatted.saturating_sub(1),
            "blockquote" => drop(self.quotes.pop()),
            "nav" => self.open_menus = self.open_menus.saturating_sub(1),
            "ul" | "ol" => drop(self.lists.pop()),
            "li" => self.bullet = None,
            _ => {}
        }
        self.separate(name);
    }

    fn separate(&mut self, tag: &str) {
        let breaks = match tag {
            "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "blockquote" | "pre" => 2,
            "div" | "table" | "tr" | "ul" | "ol" | "li" | "dl" | "dt" | "dd" | "hr" | "center" | "section" => 1,
            "article" | "header" | "footer" | "address" | "caption" | "figure" | "form" | "nav" | "main" => 1,
            _ => 0,
        };
        self.breaks = self.breaks.max(breaks);
    }

    fn end_link(&mut self) {
        let Some((target, start)) = self.link.take() else { return };
        let Some((scheme, rest)) = target.split_once(':') else { return };
        let label = self.text.get(start..).unwrap_or_default().trim();
        let is_shown = label.contains(rest.trim_matches('/'));
        if !is_shown && ["http", "https", "mailto", "tel", "ftp"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
        {
            self.gap = " ";
            self.word(&format!("<{target}>"));
        }
    }

    fn characters(&mut self, characters: &str) {
        if self.in_code {
            return;
        }
        if self.preformatted > 0 {
            for (n, line) in characters.split('\n').enumerate() {
                self.breaks += usize::from(n > 0);
                self.word(line);
            }
            return;
        }
        for (n, word) in characters.split(char::is_whitespace).enumerate() {
            if n > 0 && self.gap.is_empty() {
                self.gap = " ";
            }
            // Newsletters pad their preview line with invisible characters.
            if !word.chars().all(|c| matches!(c, '\u{200B}' | '\u{200C}' | '\u{34F}' | '\u{AD}' | '\u{FEFF}')) {
                self.word(word);
            }
        }
    }

    fn quote_depth(&self) -> usize {
        self.quotes.last().copied().unwrap_or(0)
    }

    fn word(&mut self, word: &str) {
        if word.is_empty() || self.open_menus > 0 {
            return;
        }
        if self.breaks > 0 || self.text.is_empty() {
            let breaks = if self.text.is_empty() { 0 } else { self.breaks.min(2) };
            let marks = self.quote_depth().min(MAX_QUOTE_MARKS);
            self.text.extend(std::iter::repeat_n('\n', breaks).chain(std::iter::repeat_n('>', marks)));
            self.gap = if marks > 0 { " " } else { "" };
        }
        self.text.extend([self.gap, &self.bullet.take().unwrap_or_default(), word]);
        (self.breaks, self.gap) = (0, "");
    }
}
