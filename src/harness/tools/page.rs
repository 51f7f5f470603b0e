//! Splits a long text into pages that each fit in a tool result.

use super::Invocation;
use crate::model::estimate_tokens;

/// Tokens reserved for a heading and for the note at the end.
const MARGIN_TOKENS: usize = 150;

/// Returns as much of `text`, from byte `offset` on, as fits in a tool result.
pub fn page(call: &Invocation<'_>, text: &str, offset: usize) -> String {
    let tokens = call.run.config.tools.result_tokens;
    cut(text, offset, tokens.saturating_sub(MARGIN_TOKENS).max(tokens / 2))
}

fn cut(text: &str, offset: usize, tokens: usize) -> String {
    let start = text.floor_char_boundary(offset);
    let up_to = |end: usize| text.get(start..end).unwrap_or_default();
    let mut end = text.ceil_char_boundary(start.saturating_add(tokens.saturating_mul(4).max(1)));
    while estimate_tokens(up_to(end)) > tokens && end - start > 16 {
        end = text.floor_char_boundary(end - (end - start) / 8);
    }
    if end == text.len() {
        return up_to(end).into();
    }
    // The page ends between words, so that no URL is cut in two.
    let space = up_to(end).rfind([' ', '\n']).filter(|space| *space > (end - start) / 2);
    end = space.map_or(end, |space| start + space + 1);
    format!("{}\n[{} more bytes follow; go on with offset {end}]", up_to(end), text.len() - end)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(testkit::seeded(128))]

        #[test]
        fn the_pages_add_up_to_the_text(text in "[a-c注é😀 \n]{0,600}", tokens in 0..60usize) {
            let (mut read, mut offset) = (String::new(), 0);
            loop {
                let page = cut(&text, offset, tokens);
                let Some((content, note)) = page.rsplit_once("\n[") else {
                    prop_assert_eq!(read + &page, text);
                    break;
                };
                prop_assert!(!content.is_empty() && estimate_tokens(content) <= tokens.max(8));
                read += content;
                offset = note.trim_end_matches(']').rsplit(' ').next().unwrap().parse().unwrap();
            }
        }
    }
}
