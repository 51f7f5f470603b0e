//! Splits a long text into messages. The chat services measure length in UTF-16 units.

pub fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Splits `text` losslessly into pieces of at most `limit` units, preferably at a paragraph, line or word boundary.
pub fn pieces(mut text: &str, limit: usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let mut used = 0;
        let too_far = text.char_indices().find(|(at, c)| {
            used += c.len_utf16();
            used > limit && *at > 0
        });
        let end = too_far.map_or(text.len(), |(end, _)| {
            let after =
                |mark: &str| text.split_at(end).0.rfind(mark).map(|at| at + mark.len()).filter(|at| *at > end / 2);
            ["\n\n", "\n", " "].into_iter().find_map(after).unwrap_or(end)
        });
        let (piece, rest) = text.split_at(end);
        pieces.push(piece);
        text = rest;
    }
    pieces
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_paragraph_is_a_better_end_than_a_word() {
        assert_eq!(pieces("one two three\n\nfour five", 22), ["one two three\n\n", "four five"]);
    }

    proptest! {
        #![proptest_config(testkit::seeded(200))]

        #[test]
        fn pieces_fit_and_lose_nothing(text in "[a😀é \n]{0,300}", limit in 2..60usize) {
            let pieces = pieces(&text, limit);
            prop_assert!(pieces.iter().all(|piece| (1..=limit).contains(&units(piece))));
            prop_assert_eq!(pieces.concat(), text.clone());
        }
    }
}
