//! Converts HTML to plain text as a mail client would: links are kept, and quotes are marked with `>`.
//!
//! The conversion is one pass over the tokens, because building a tree takes quadratic time on deep nesting.

mod tag;
mod writer;

use std::convert::Infallible;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use url::Url;

use self::tag::Tag;
use self::writer::Writer;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Purpose {
    #[default]
    Mail,
    /// A page without its `nav`.
    Page,
    /// Markdown with headings and tables.
    Document,
    /// Like `Document`, but only the page's main content, without the menus, headers and footers of its site.
    Article,
}

#[derive(Default)]
pub(crate) struct Converted {
    pub text: String,
    /// The HTML has struck words, or empty or merged cells, which a mail's plain alternative will have lost.
    pub has_markup_with_meaning: bool,
    /// The page's links, including the links in its menus.
    pub links: Vec<Url>,
    /// The page has a robots `noindex` tag.
    pub is_unlisted: bool,
}

pub fn html_to_text(html: &str) -> String {
    convert(html, Purpose::Mail, None).text
}

/// Converts a web page to text, with absolute links and without its menus.
pub fn page_to_text(html: &str, url: Url) -> String {
    convert(html, Purpose::Page, Some(url)).text
}

/// Converts HTML to text. If `base` is given, links are made absolute.
pub(crate) fn convert(html: &str, purpose: Purpose, base: Option<Url>) -> Converted {
    let (mut writer, mut tag) = (Writer::new(purpose, base), Tag::default());
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| -> Option<Infallible> {
        let string = |bytes| String::from_utf8_lossy(bytes);
        match event {
            CallbackEvent::OpenStartTag { name } => tag = Tag { name: string(name).into(), ..Tag::default() },
            CallbackEvent::AttributeName { name } => tag.attribute = string(name).into(),
            CallbackEvent::AttributeValue { value } => tag.set(&string(value)),
            CallbackEvent::CloseStartTag { .. } => writer.open(&std::mem::take(&mut tag)),
            CallbackEvent::EndTag { name } => writer.close(&string(name)),
            CallbackEvent::String { value } => writer.characters(&string(value)),
            _ => {}
        }
        None
    });
    emitter.naively_switch_states(true);
    let Ok(()) = Tokenizer::new_with_emitter(html, emitter).finish();
    writer.finish()
}
