//! Cutting text down to a number of tokens.

use crate::model::estimate_tokens;

const CUT_MARK: &str = "\n[… the rest is left out]";

/// Truncates `text` to `tokens` at a paragraph, line, sentence or word boundary, and marks the cut.
pub fn fit(text: &str, tokens: usize) -> String {
    let text = text.trim();
    if estimate_tokens(text) <= tokens {
        return text.into();
    }
    let Some(room) = tokens.checked_sub(estimate_tokens(CUT_MARK) + 1) else { return String::new() };
    let prefix = |length: usize| text.get(..text.floor_char_boundary(length)).unwrap_or_default();
    let (mut fits, mut too_long) = (0, text.len());
    while too_long - fits > 1 {
        let middle = fits.midpoint(too_long);
        *(if estimate_tokens(prefix(middle)) <= room { &mut fits } else { &mut too_long }) = middle;
    }
    let kept = prefix(fits);
    let boundary = ["\n\n", "\n", ". ", "。", " "]
        .into_iter()
        .find_map(|mark| kept.rfind(mark).map(|at| at + mark.len()).filter(|at| *at >= kept.len() * 3 / 4));
    format!("{}{CUT_MARK}", prefix(boundary.unwrap_or(kept.len())).trim_end())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_cut_falls_between_paragraphs() {
        let cut = fit(&"One sentence. Another one.\n\n".repeat(100), 100);
        assert!(cut.ends_with(&format!("Another one.{CUT_MARK}")), "{cut}");
    }

    proptest! {
        #![proptest_config(testkit::seeded(256))]

        #[test]
        fn any_text_fits_its_budget(text in "[a-c注文。é😀 .\n]{0,400}", tokens in 0..200usize) {
            let cut = fit(&text, tokens);
            prop_assert!(estimate_tokens(&cut) <= tokens);
            prop_assert!(text.trim().starts_with(cut.trim_end_matches(CUT_MARK)));
        }
    }
}
