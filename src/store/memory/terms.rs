//! Turns text into index terms. FTS5 sees only hashes, so no query can be a syntax error and the index keeps no words.

use std::collections::HashSet;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

const LONGEST_VOICE: usize = 40;

const STOP_WORDS: &str = "a about after all also am an and any are as at be because been before being both but by can \
    could d did do does doing for from had has have having he her here hers him his how i if in into is it its just ll \
    m me more most my no not of on or our re s she should so some such t than that the their them then there these they \
    this those to too us ve very was we were what when where which while who whom whose why will with would you your";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Term(u64);

impl Term {
    /// Returns the term for one of [`words`]. It is stemmed, so inflected forms give the same term.
    pub fn word(word: &str) -> Self {
        Self::of(&Stemmer::create(Algorithm::English).stem(word))
    }

    /// Returns the term for a word of a speaker's name, as in the transcript line `Ann: Hello`.
    pub fn voice(word: &str) -> Self {
        Self::of(&format!("@{word}"))
    }

    pub(crate) fn short(self) -> u32 {
        self.0 as u32
    }

    fn of(text: &str) -> Self {
        Self(digest(text) as u64 >> 16)
    }

    pub(in crate::store) fn on(self, shelf: impl std::fmt::Display) -> String {
        format!("{:012x}_{shelf}", self.0)
    }
}

pub(super) fn digest(text: &str) -> i64 {
    i64::from_be_bytes(Sha256::digest(text).first_chunk().copied().unwrap_or_default())
}

/// Returns `text` in lower case and without accents.
pub(crate) fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let is_accent = |c: &char| matches!(c, '\u{300}'..='\u{36f}');
    text.nfkd().filter(|c| !is_accent(c)).nfc().flat_map(char::to_lowercase).collect::<String>().replace('ß', "ss")
}

/// Whether one of [`words`] is too common in English to say what a text is about.
pub(crate) fn is_stop_word(word: &str) -> bool {
    static SET: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
    SET.contains(word)
}

/// Splits text into lower-case words without accents. Scripts without spaces yield each character and each bigram.
pub fn words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut previous) = (Vec::new(), String::new(), None);
    for c in fold(text).chars().chain([' ']) {
        let unspaced = c.is_alphanumeric() && is_unspaced(c);
        if c.is_alphanumeric() && !unspaced {
            word.push(c);
        } else if !word.is_empty() {
            words.push(std::mem::take(&mut word));
        }
        if unspaced {
            words.extend(previous.map(|previous| String::from_iter([previous, c])));
            words.push(c.into());
        }
        previous = unspaced.then_some(c);
    }
    words
}

/// Whether `c` is Thai, Lao, Burmese, Khmer, Japanese or Chinese, or Korean, which attaches particles to its words.
pub(super) fn is_unspaced(c: char) -> bool {
    matches!(c as u32, 0xe00..=0xeff | 0x1000..=0x109f | 0x1780..=0x17ff | 0x3040..=0x9fff | 0xac00..=0xd7af | 0x20000..)
}

/// Splits a transcript's line, `Ann: Hello`, into who speaks and what they say.
pub fn split_voice(text: &str) -> (&str, &str) {
    let is_name = |name: &str| {
        name.len() <= LONGEST_VOICE
            && name.split(' ').count() <= 3
            && name.split(' ').all(|word| word.starts_with(|c: char| c.is_alphabetic() && !c.is_lowercase()))
    };
    text.split_once(": ").filter(|(name, _)| is_name(name)).unwrap_or(("", text))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn case_accents_and_inflection_make_no_difference() {
        let terms = |text| words(text).iter().map(|word| Term::word(word)).collect::<Vec<_>>();
        assert_eq!(terms("MÜLLER's Straße, painted"), terms("mu\u{308}ller’s strasse paintings"));
        assert_eq!(words("ＡＢ東京都 2026-05-01"), ["ab", "東", "東京", "京", "京都", "都", "2026", "05", "01"]);
    }

    #[test]
    fn only_a_name_is_a_voice() {
        assert_eq!(split_voice("Ann Archer: Hello: there"), ("Ann Archer", "Hello: there"));
        assert_eq!(split_voice("One more thing: no").0, "");
    }

    proptest! {
        #![proptest_config(testkit::seeded(256))]

        #[test]
        fn a_text_gives_the_same_words_wherever_it_stands(text in "\\PC{0,40}") {
            let (alone, among) = (words(&text), words(&format!("a {text} \"b")));
            prop_assert_eq!(&among[1..among.len() - 1], alone);
        }
    }
}
