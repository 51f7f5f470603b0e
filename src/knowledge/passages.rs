//! Splits an article into self-contained passages, each with the title, the headings above it and any table header.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::{estimate_tokens, pieces, sections};

const HEADING_CHARS: usize = 200;
const HEADER_CHARS: usize = 500;

pub fn passages(name: &str, text: &str) -> Vec<String> {
    let sections = sections(text);
    let has_title = sections.iter().filter(|(heading, _)| heading.starts_with("# ")).count() == 1;
    let mut above: Vec<(usize, String)> = Vec::from_iter(title_in(name).filter(|_| !has_title).map(|title| (0, title)));
    let mut passages = Vec::new();
    for (heading, body) in sections {
        if !heading.is_empty() {
            let level = Some(heading.bytes().take_while(|byte| *byte == b'#').count()).filter(|n| *n > 0).unwrap_or(2);
            above.retain(|(parent, _)| *parent < level);
            above.push((level, heading.trim().chars().take(HEADING_CHARS).collect()));
        }
        let headings: String = above.iter().flat_map(|(_, heading)| [heading, "\n"]).collect();
        let mut table = Header::default();
        for piece in pieces(body, |text| estimate_tokens(&without_targets(text))) {
            let header = table.above(&piece);
            if piece.contains(char::is_alphanumeric) {
                passages.push(format!("{headings}{header}{}", piece.trim()));
            }
        }
    }
    if passages.is_empty() {
        passages = pieces(text, estimate_tokens);
    }
    passages
}

/// Derives a title from a file name: `prices/price-list_2026.pdf` gives "price list".
fn title_in(name: &str) -> Option<String> {
    let stem = std::path::Path::new(name).file_stem()?.to_str()?;
    let words: Vec<_> = stem.split(['-', '_', ' ']).filter(|word| word.chars().all(char::is_alphabetic)).collect();
    Some(format!("# {}", words.join(" ").trim())).filter(|title| title.len() > 4 && name != super::FIRST_FILE)
}

/// Strips link targets, which say little about a passage's meaning.
pub fn without_targets(text: &str) -> Cow<'_, str> {
    static TARGET: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\])\([^)\s]*\)| <https?://[^>\s]*>").expect("the pattern is valid"));
    TARGET.replace_all(text, "$1")
}

/// Tracks the current table's header across a section's pieces, so that it can be repeated in the next piece.
#[derive(Default)]
struct Header {
    last_line: String,
    is_mid_line: bool,
    lines: String,
}

impl Header {
    fn above(&mut self, piece: &str) -> String {
        let goes_on = self.is_mid_line || piece.lines().next().is_some_and(|line| line.contains('|'));
        let header = if goes_on { self.lines.clone() } else { String::new() };
        for line in piece.lines().skip(usize::from(self.is_mid_line)) {
            if !line.contains('|') {
                self.lines.clear();
            } else if line.contains('-') && line.trim_matches(['|', '-', ':', ' ']).is_empty() && self.lines.is_empty()
            {
                self.lines = format!("{}\n{}\n", self.last_line, line.chars().take(HEADER_CHARS).collect::<String>());
            }
            self.last_line = line.chars().take(HEADER_CHARS).collect();
        }
        self.is_mid_line = !piece.ends_with('\n');
        header
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_passage_keeps_its_title_its_headings_and_its_tables_header() {
        let rows = "| Lamp | 20 | 30 |\n".repeat(80);
        let text =
            format!("# Prices\n## Light\n### Indoors\n| Item | Net | Gross |\n|---|---|---|\n{rows}\n## Heat\nSoon.");
        let found = passages("p.md", &text);
        let [table @ .., last] = &*found else { panic!() };
        let start = "# Prices\n## Light\n### Indoors\n| Item | Net | Gross |\n|---|---|---|\n| Lamp";
        assert!(table.len() > 2 && table.iter().all(|passage| passage.starts_with(start)), "{table:?}");
        assert_eq!(last, "# Prices\n## Heat\nSoon.");
        assert_eq!(passages("shop/return-policy_2.docx", "Thirty days."), ["# return policy\nThirty days."]);
    }

    proptest! {
        #![proptest_config(testkit::seeded(64))]
        #[test]
        fn no_word_is_lost(text in "(x{1,900}|語{1,300}|\n|\n\n|\\. | |\n## Head\n|\n\\| a \\|\n\\|---\\|\n){0,30}") {
            let letters = |text: &str| text.matches(['x', '語']).count();
            prop_assert!(letters(&passages("1.md", &text).concat()) >= letters(&text));
        }
    }
}
