//! Splits Markdown into Discord messages. A code block that spans two messages is closed and reopened.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use crate::channels::chat::split::{pieces, units};

const MESSAGE_UNITS: usize = 2000;
const FENCE: &str = "```";
const LONGEST_LANGUAGE: usize = 20;
/// The room reserved for an opening fence with its language, a closing fence, and their line ends.
const FENCES_UNITS: usize = 2 * (FENCE.len() + 1) + LONGEST_LANGUAGE;

pub fn messages(markdown: &str, footer: &str) -> Vec<String> {
    let (text, mut open, mut messages) = (fenced(markdown), None::<String>, Vec::new());
    let limit = MESSAGE_UNITS - units(footer);
    for piece in pieces(&text, if units(&text) < limit - FENCE.len() { limit } else { limit - FENCES_UNITS }) {
        let opening = open.as_ref().map(|language| format!("{FENCE}{language}\n")).unwrap_or_default();
        for after in piece.split(FENCE).skip(1) {
            let is_language = |word: &&str| {
                word.len() <= LONGEST_LANGUAGE && word.chars().all(|c| c.is_ascii_alphanumeric() || "+#-".contains(c))
            };
            let language = after.split_once('\n').map(|(word, _)| word).filter(is_language).unwrap_or_default();
            open = open.is_none().then(|| language.into());
        }
        let closing = if open.is_some() { "\n```" } else { "" };
        messages.extend((!piece.trim().is_empty()).then(|| format!("{opening}{}{closing}{footer}", piece.trim_end())));
    }
    messages
}

/// Converts indented code blocks to fenced ones, because Discord would render indented text as markup.
fn fenced(markdown: &str) -> String {
    let (mut text, mut copied, mut code) = (String::new(), 0, None);
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        match (event, &mut code) {
            (Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)), _) => code = Some(String::new()),
            (Event::Text(line), Some(code)) => code.push_str(&line.replace('`', "`\u{200b}")),
            (Event::End(TagEnd::CodeBlock), Some(lines)) => {
                let before = markdown.get(copied..range.start).unwrap_or_default().trim_end_matches([' ', '\t']);
                text += &format!("{before}{FENCE}\n{}\n{FENCE}\n", lines.trim_end());
                (copied, code) = (range.end, None);
            }
            _ => {}
        }
    }
    text + markdown.get(copied..).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quoted_text_cannot_leave_its_block() {
        assert_eq!(messages("From:\n\n    ``` **x**\n", ""), ["From:\n\n```\n`\u{200b}`\u{200b}`\u{200b} **x**\n```"]);
    }

    proptest! {
        #![proptest_config(testkit::seeded(100))]

        #[test]
        fn every_message_fits_and_closes_its_fences(parts in prop::collection::vec(("```rust\n|\n```\n|😀|word |line\n", 1..700usize), 0..16)) {
            let markdown: String = parts.iter().map(|(part, times)| part.repeat(if part.contains('`') { 1 } else { *times })).collect();
            let messages = messages(&markdown, "\n\nend");
            for message in &messages {
                prop_assert!(units(message) <= 2000 && message.matches(FENCE).count() % 2 == 0, "{message}");
            }
            prop_assert_eq!(messages.concat().matches('😀').count(), markdown.matches('😀').count());
        }
    }
}
