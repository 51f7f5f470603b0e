//! Measuring text and cutting it into passages.

/// Well within the 256 tokens that MiniLM reads.
const PASSAGE_TOKENS: usize = 160;
const HEADING_CHARS: usize = 200;

/// Estimates the token count: one token for four ASCII characters, two of other alphabets or one of CJK.
pub fn estimate_tokens(text: &str) -> usize {
    if text.is_ascii() {
        return text.len().div_ceil(4);
    }
    text.chars().map(|c| 1 << (c.len_utf8() - 1)).sum::<usize>().div_ceil(4)
}

/// Cuts Markdown or plain text into passages that each make sense alone. A passage never crosses a heading, and starts
/// with the heading of its section.
pub fn passages(text: &str) -> Vec<String> {
    let mut passages = Vec::new();
    for (heading, body) in sections(text) {
        let heading: String = heading.trim().chars().take(HEADING_CHARS).collect();
        let pieces = pieces(body, estimate_tokens);
        let pieces = pieces.iter().map(|piece| piece.trim()).filter(|piece| piece.contains(char::is_alphanumeric));
        passages.extend(pieces.map(|piece| format!("{heading}\n{piece}").trim_start().to_owned()));
    }
    passages
}

/// Splits `text` into pieces of at most `PASSAGE_TOKENS`, as measured by `size`.
pub(crate) fn pieces(text: &str, size: fn(&str) -> usize) -> Vec<String> {
    let mut pieces = Vec::new();
    cut(text, &["\n\n", "\n", ". ", "。", " "], size, &mut pieces);
    pieces
}

/// Returns each heading with the text up to the next one. Front matter is left out.
pub(crate) fn sections(text: &str) -> Vec<(&str, &str)> {
    use pulldown_cmark::{Event, Options, Parser, Tag};

    let (mut sections, mut heading, mut start) = (Vec::new(), "", 0);
    for (event, range) in Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter() {
        match event {
            Event::Start(Tag::MetadataBlock(_)) if range.start == 0 => start = range.end,
            Event::Start(Tag::Heading { .. }) => {
                let title = text.get(range.clone()).unwrap_or_default();
                // Markdown parses any paragraph directly above `---` as a heading. Accept only a short, single line.
                if title.starts_with('#') || (title.len() <= 80 && title.lines().count() == 2) {
                    sections.push((heading, text.get(start..range.start).unwrap_or_default()));
                    (heading, start) = (title.lines().next().unwrap_or_default(), range.end);
                }
            }
            _ => {}
        }
    }
    sections.push((heading, text.get(start..).unwrap_or_default()));
    sections
}

/// Fills pieces up to the limit. It splits at the first of `breaks`, and at later ones only if a part is too long.
fn cut(text: &str, breaks: &[&str], measure: fn(&str) -> usize, pieces: &mut Vec<String>) {
    let Some((first, finer)) = breaks.split_first() else {
        let characters: Vec<char> = text.chars().collect();
        return pieces.extend(characters.chunks(PASSAGE_TOKENS / 2).map(String::from_iter));
    };
    let mut room = 0;
    for part in text.split_inclusive(first) {
        let size = measure(part);
        match pieces.last_mut() {
            Some(last) if size <= room => last.push_str(part),
            _ if size > PASSAGE_TOKENS => cut(part, finer, measure, pieces),
            _ => {
                pieces.push(part.to_owned());
                room = PASSAGE_TOKENS;
            }
        }
        room = room.saturating_sub(size);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn other_scripts_weigh_more() {
        assert_eq!(["", "Good morning", "Доброе", "営業時間は"].map(estimate_tokens), [0, 3, 3, 5]);
    }

    #[test]
    fn passages_follow_headings() {
        let text =
            "---\ntitle: x\n---\nIntro.\n# FAQ\n\n## Hours\n\nNine.\n\nFive.\n```\n# code\n```\nCost\n----\nFree.";
        assert_eq!(passages(text), ["Intro.", "## Hours\nNine.\n\nFive.\n```\n# code\n```", "Cost\nFree."]);
    }

    #[test]
    fn a_long_section_repeats_its_heading_and_keeps_sentences_whole() {
        let found = passages(&format!("## Terms\n{}", "This is one of many sentences. ".repeat(50)));
        assert_eq!(found.len(), 3);
        assert!(found.iter().all(|passage| passage.starts_with("## Terms\nThis") && passage.ends_with("sentences.")));
    }

    proptest! {
        #![proptest_config(testkit::seeded(64))]
        #[test]
        fn passages_are_short_and_lose_no_word(text in "(x{1,900}|語{1,300}|\n|\n\n|\\. | |\n## Head\n){0,30}") {
            let found = passages(&text);
            let letters = |text: &str| text.matches(['x', '語']).count();
            prop_assert_eq!(letters(&found.concat()), letters(&text));
            prop_assert!(found.iter().all(|passage| estimate_tokens(passage) <= PASSAGE_TOKENS + 3));
        }
    }
}
