//! HTML as the plain text that a mail client would have sent with it: links kept, quotes marked with `>`.
//!
//! One pass over the tokens. Building a tree would take quadratic time on deep nesting.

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
    /// As a document, but only what sets a page apart from the others of its site.
    Article,
}

#[derive(Default)]
pub(crate) struct Converted {
    pub text: String,
    /// It has struck words or empty cells, which a mail's plain alternative will have lost.
    pub has_markup_with_meaning: bool,
    /// With those of its menus.
    pub links: Vec<Url>,
    /// It asks not to be indexed.
    pub is_unlisted: bool,
}

pub fn html_to_text(html: &str) -> String {
    convert(html, Purpose::Mail, None).text
}

/// A web page: its links are made absolute, and its menus left out.
pub fn page_to_text(html: &str, url: Url) -> String {
    convert(html, Purpose::Page, Some(url)).text
}

/// With `base`, links are made absolute.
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
