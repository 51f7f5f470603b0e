//! The telling words of a statement, by which it is recognised in the texts that were made from it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use super::terms::{Term, is_stop_word, is_unspaced, words};

/// It holds hashes, so storing it keeps no readable copy of what was forgotten.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Wording(HashSet<Term>);

impl Wording {
    pub fn of(text: &str) -> Self {
        Self(terms(text).collect())
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    /// As [`Self::without`], unless that leaves nothing to recognise it by.
    pub fn apart_from(&self, other: &Self) -> Self {
        Some(self.without(other)).filter(|rest| !rest.is_empty()).unwrap_or_else(|| self.clone())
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

    /// `text` without the sentences that have one of its words.
    pub fn strip(&self, text: &str) -> String {
        without_sentences(text, |sentence| self.is_in(sentence))
    }

    pub(in crate::store) fn retain<E>(&mut self, mut keeps: impl FnMut(Term) -> Result<bool, E>) -> Result<(), E> {
        for term in std::mem::take(&mut self.0) {
            self.0.extend(keeps(term)?.then_some(term));
        }
        Ok(())
    }
}

pub(super) fn without_sentences(text: &str, goes: impl Fn(&str) -> bool) -> String {
    text.split_sentence_bounds().filter(|sentence| !goes(sentence)).collect::<String>().trim().into()
}

/// In a script without spaces one character is seldom a word, so only pairs count.
fn terms(text: &str) -> impl Iterator<Item = Term> {
    let is_lone_character = |word: &str| word.chars().count() == 1 && word.chars().all(is_unspaced);
    words(text)
        .into_iter()
        .filter(move |word| !is_stop_word(word) && !is_lone_character(word))
        .map(|word| Term::word(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sentences_that_tell_it_go() {
        let changed = Wording::of("Lives in Oslo").apart_from(&Wording::of("Lives in Bergen"));
        assert_eq!(
            changed.strip("I live here. It is OSLO, you know!\nMy order is 12."),
            "I live here. My order is 12."
        );
        assert_eq!(Wording::of("東京に住む").strip("東京です。注文は京都から。"), "注文は京都から。");
    }

    #[test]
    fn a_denial_withdraws_all_of_it_and_a_question_repeats_nothing() {
        assert!(
            Wording::of("Allergic to nuts").apart_from(&Wording::of("Not allergic to nuts")).is_in("No nut, please")
        );
        let code = Wording::of("The locker code is 4711");
        assert!(code.is_repeated_by("my locker code: 4711") && !code.is_repeated_by("What is my locker code?"));
    }
}
