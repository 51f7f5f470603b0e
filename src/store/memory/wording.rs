//! The significant words of a statement, used to recognise and redact it in the texts derived from it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use super::terms::{Term, is_stop_word, is_unspaced, words};

const GAP: &str = "[…]";

/// A set of words. It holds only hashes, so storing it keeps no readable copy of what was forgotten.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Wording(HashSet<Term>);

impl Wording {
    pub fn of(text: &str) -> Self {
        Self(terms(text).collect())
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    /// As [`Self::without`], but returns all of its words if none would be left.
    pub fn apart_from(&self, other: &Self) -> Self {
        Some(self.without(other)).filter(|rest| !rest.is_empty()).unwrap_or_else(|| self.clone())
    }

    pub fn with(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    pub fn add(&mut self, text: &str) {
        self.0.extend(terms(text));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `text` has any of its words.
    pub fn is_in(&self, text: &str) -> bool {
        !self.is_empty() && terms(text).any(|term| self.0.contains(&term))
    }

    /// Whether `text` has more than two thirds of its words. A question about it usually has fewer.
    pub fn is_repeated_by(&self, text: &str) -> bool {
        3 * Self::of(text).0.intersection(&self.0).count() > 2 * self.0.len()
    }

    pub(in crate::store) fn retain<E>(&mut self, mut keeps: impl FnMut(Term) -> Result<bool, E>) -> Result<(), E> {
        for term in std::mem::take(&mut self.0) {
            self.0.extend(keeps(term)?.then_some(term));
        }
        Ok(())
    }
}

/// The words to remove from other texts when the operator withdraws a statement.
#[derive(Serialize, Deserialize)]
pub(crate) struct Redaction {
    pub words: Wording,
    /// All words of the statement, and its owner's name.
    pub context: Wording,
}

/// A text before and after redaction.
#[derive(Serialize)]
pub(crate) struct Change {
    pub before: String,
    pub after: String,
}

impl Redaction {
    /// Replaces each withdrawn word in `text` with `[…]`. A sentence with almost nothing else in it is removed.
    pub fn apply(&self, text: &str) -> String {
        self.apply_where(text, |_| true)
    }

    pub fn apply_where(&self, text: &str, is_concerned: impl Fn(&str) -> bool) -> String {
        let redact = |sentence: &str| match self.words.is_in(sentence) && is_concerned(sentence) {
            true => self.rest_of(sentence).unwrap_or_default(),
            false => sentence.to_owned(),
        };
        text.split_sentence_bounds().map(redact).collect::<String>().trim().into()
    }

    fn rest_of(&self, sentence: &str) -> Option<String> {
        // A small number alone is no match: "7" can be an age in one sentence and an hour in the next.
        let is_small_number = |word: &str| word.len() <= 2 && word.bytes().all(|byte| byte.is_ascii_digit());
        let own = sentence.split_word_bounds().filter(|word| self.context.is_in(word));
        if matches!(own.collect::<Vec<_>>()[..], [only] if is_small_number(only)) {
            return Some(sentence.into());
        }
        let rest: String =
            sentence.split_word_bounds().map(|word| if self.words.is_in(word) { GAP } else { word }).collect();
        (!self.words.is_in(&rest) && Wording::of(&rest).without(&self.context).0.len() > 1).then_some(rest)
    }
}

/// Returns the terms of `text` without stop words. In a script without spaces one character is seldom a word, so only
/// pairs count. A number written in groups, such as `555 0142`, also yields a term for the whole.
fn terms(text: &str) -> impl Iterator<Item = Term> {
    let (mut words, is_number) = (words(text), |word: &String| word.bytes().all(|byte| byte.is_ascii_digit()));
    let groups = words.chunk_by(|a, b| is_number(a) && is_number(b)).filter(|groups| groups.len() > 1);
    words.extend(groups.map(<[String]>::concat).collect::<Vec<_>>());
    let is_lone_character = |word: &str| word.chars().count() == 1 && word.chars().all(is_unspaced);
    words.into_iter().filter(move |word| !is_stop_word(word) && !is_lone_character(word)).map(|word| Term::word(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn corrected(old: &str, new: &str, text: &str) -> String {
        Redaction { words: Wording::of(old).apart_from(&Wording::of(new)), context: Wording::of(old) }.apply(text)
    }

    #[test]
    fn a_sentence_goes_or_keeps_what_else_it_says() {
        let text = "I live in OSLO now.\nSend the cake to the Oslo office. Thanks!";
        assert_eq!(corrected("Lives in Oslo", "Lives in Bergen", text), "Send the cake to the […] office. Thanks!");
        assert_eq!(corrected("Leo is 7", "Leo is 8", "Leo is 7. Pickup is at 7 am."), "Pickup is at 7 am.");
        assert_eq!(corrected("東京に住む", "", "東京です。注文は京都から。"), "注文は京都から。");
        assert_eq!(corrected("Allergic to nuts", "Not allergic to nuts", "No nut, please."), "");
    }

    #[test]
    fn a_number_is_known_however_it_is_grouped() {
        for (fact, text) in
            [("555 0142", "Call 5550142."), ("5550142", "Call 555-0142."), ("06 12 34", "Call 06 12 34.")]
        {
            assert_eq!(corrected(&format!("Phone {fact}"), "", text), "", "{text}");
        }
    }

    #[test]
    fn a_question_repeats_nothing() {
        let code = Wording::of("The locker code is 4711");
        assert!(code.is_repeated_by("my locker code: 4711") && !code.is_repeated_by("What is my locker code?"));
    }
}
