//! Converts Markdown to plain text with a list of styled ranges. Telegram parses nothing, so nothing needs escaping.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use crate::channels::chat::split::{pieces, units};

const MESSAGE_UNITS: usize = 4096;
const MAX_ENTITIES: usize = 100;

/// Offsets are in UTF-16 units.
struct Styled {
    start: usize,
    end: usize,
    entity: Value,
}

#[derive(Default)]
struct Page {
    text: String,
    length: usize,
    styles: Vec<Styled>,
}

pub fn messages(markdown: &str, footer: &str) -> Vec<Value> {
    let mut page = Page::of(markdown);
    // Some text renders as nothing, such as the link definition "[x]: y". Send the source in that case.
    if page.text.trim().is_empty() {
        page = Page { text: markdown.into(), ..Page::default() };
    }
    let (mut messages, mut position) = (Vec::new(), 0);
    for piece in pieces(&page.text, MESSAGE_UNITS - units(footer)) {
        let (start, text) = (
            position + units(piece) - units(piece.trim_start_matches('\n')),
            piece.trim_start_matches('\n').trim_end(),
        );
        position += units(piece);
        let end = start + units(text);
        let within = |style: &Styled| {
            let (from, to) = (style.start.max(start), style.end.min(end));
            let mut entity = (from < to).then(|| style.entity.clone())?;
            (entity["offset"], entity["length"]) = ((from - start).into(), (to - from).into());
            Some(entity)
        };
        let entities: Vec<_> = page.styles.iter().filter_map(within).take(MAX_ENTITIES).collect();
        messages.extend((!text.is_empty()).then(|| json!({"text": format!("{text}{footer}"), "entities": entities})));
    }
    messages
}

impl Page {
    fn of(markdown: &str) -> Self {
        let (mut page, mut open, mut lists) = (Self::default(), Vec::new(), Vec::<Option<u64>>::new());
        for event in Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH) {
            match event {
                Event::Start(tag) => {
                    match tag {
                        Tag::List(first) => {
                            page.end_with("\n");
                            lists.push(first);
                        }
                        Tag::Item => {
                            page.push(&"  ".repeat(lists.len().saturating_sub(1).min(8)));
                            let number = lists
                                .last_mut()
                                .and_then(Option::as_mut)
                                .map(|next| std::mem::replace(next, *next + 1));
                            page.push(&number.map_or("• ".into(), |number| format!("{number}. ")));
                        }
                        _ => {}
                    }
                    open.push((page.length, entity(&tag)));
                }
                Event::End(tag) => {
                    if let Some((start, Some(entity))) = open.pop() {
                        page.styles.push(Styled { start, end: page.length, entity });
                    }
                    lists.pop_if(|_| matches!(tag, TagEnd::List(_)));
                    match tag {
                        TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link | TagEnd::Image => {}
                        _ => page.end_with(if lists.is_empty() { "\n\n" } else { "\n" }),
                    }
                }
                Event::Code(code) => {
                    let start = page.length;
                    page.push(&code);
                    page.styles.push(Styled { start, end: page.length, entity: json!({"type": "code"}) });
                }
                Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => page.push(&text),
                Event::SoftBreak | Event::HardBreak => page.push("\n"),
                Event::Rule => page.push("———\n\n"),
                _ => {}
            }
        }
        page.styles.sort_by_key(|style| (style.start, std::cmp::Reverse(style.end)));
        page
    }

    fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.length += units(text);
    }

    fn end_with(&mut self, breaks: &str) {
        while !self.text.is_empty() && !self.text.ends_with(breaks) {
            self.push("\n");
        }
    }
}

fn entity(tag: &Tag) -> Option<Value> {
    let kind = match tag {
        Tag::Strong | Tag::Heading { .. } => "bold",
        Tag::Emphasis => "italic",
        Tag::Strikethrough => "strikethrough",
        Tag::CodeBlock(_) => "pre",
        Tag::BlockQuote(_) => "blockquote",
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            // Telegram refuses the whole message over a link to a host without a dot.
            let is_web = |url: &url::Url| {
                ["http", "https"].contains(&url.scheme()) && url.host_str().is_some_and(|host| host.contains('.'))
            };
            return Some(json!({"type": "text_link", "url": url::Url::parse(dest_url).ok().filter(is_web)?}));
        }
        _ => return None,
    };
    Some(json!({"type": kind}))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn styles_are_counted_in_utf16_and_markup_stays_text() {
        let [message] =
            &messages("😀 **bold** <b>x</b> https://a.example/a_b_c [go](tg://user?id=1)\n\n1. a\n2. b", "")[..]
        else {
            panic!()
        };
        assert_eq!(message["text"], "😀 bold <b>x</b> https://a.example/a_b_c go\n\n1. a\n2. b");
        assert_eq!(message["entities"], json!([{"type": "bold", "offset": 3, "length": 4}]));
    }

    proptest! {
        #![proptest_config(testkit::seeded(60))]

        #[test]
        fn every_message_fits_and_its_styles_lie_within_it(
            parts in prop::collection::vec(("\\*\\*|`|```\n|\n\n|- |> |\\[|\\]\\(https://a.b\\)|😀|a ", 1..900usize), 0..24),
        ) {
            let markdown: String = parts.iter().map(|(part, times)| part.repeat(if part.contains(['😀', 'a']) { *times } else { 1 })).collect();
            for message in messages(&markdown, "\n\nend") {
                let length = units(message["text"].as_str().unwrap()) as u64;
                prop_assert!(length <= 4096 && length > 5);
                for entity in message["entities"].as_array().unwrap() {
                    prop_assert!(entity["offset"].as_u64().unwrap() + entity["length"].as_u64().unwrap() <= length - 5);
                }
            }
        }
    }
}
