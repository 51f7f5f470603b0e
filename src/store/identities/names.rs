//! Normalises names for storage and for comparison.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const NAME_CHARS: usize = 100;

/// Reduces a name to one short line, without characters that could disguise it or pass for markup.
pub fn tidy_name(name: &str) -> String {
    let is_hidden =
        |c: char| c.is_control() || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let words = name.split(|c: char| c.is_whitespace() || is_hidden(c) || matches!(c, '<' | '>'));
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    line.chars().take(NAME_CHARS).collect::<String>().trim_end().into()
}

/// Splits a name into lower-case words, without accents or punctuation.
pub fn name_words(name: &str) -> Vec<String> {
    // Strip only the accents of European scripts. In other scripts a mark can be a vowel that tells names apart.
    let plain: String = name.nfkd().filter(|c| !matches!(c, '\u{300}'..='\u{36f}' | '\'' | '’')).collect();
    let plain = plain.to_lowercase();
    let words = plain.split(|c: char| !c.is_alphanumeric() && !is_combining_mark(c) && !matches!(c, '+' | '#'));
    words.filter(|word| !word.is_empty()).map(Into::into).collect()
}

/// Returns a key that is equal for "Zoë Doe" and "DOE, Zoe". Returns `None` for an address or an empty name.
pub fn name_key(name: &str) -> Option<String> {
    let mut words = name_words(name);
    words.sort();
    (!words.is_empty() && !name.contains('@')).then(|| words.join(" "))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn spelling_habits_do_not_change_a_key() {
        assert_eq!(name_key("Zoë O'Doe"), name_key(" ODOE,  zoe"));
        assert_ne!(name_key("किरण"), name_key("करण"));
        assert_eq!((name_key("ann@example.org"), name_key("…")), (None, None));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]
        #[test]
        fn any_name_becomes_one_short_line(name in "(.|\\s){0,200}") {
            let tidy = tidy_name(&name);
            prop_assert!(tidy.chars().count() <= NAME_CHARS && !tidy.contains(['\n', '\r', '<']));
            prop_assert_eq!(tidy_name(&tidy), tidy);
        }
    }
}
