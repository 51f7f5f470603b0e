//! Detects a customer's rating of a reply, given through a `mailto:` link or as a thank-you.

use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use postal::address::Address;
use regex::Regex;

use crate::envelope::ID_LENGTH;
use crate::mail::substance;

/// The subject prefixes of the rating links, each with whether it means a good rating. The thread's id follows.
const SUBJECTS: [(&str, bool); 2] = [("This helped: rating ", true), ("This did not help: rating ", false)];
const THANKS_CHARS: usize = 160;
/// Text of up to this many words, such as "Great service" or a name, needs no answer.
const REMARK_WORDS: usize = 3;

/// Returns the rating links to append to a reply. They use `mailto:` because link scanners would follow web links.
pub fn links(from: &Address, thread: &str) -> String {
    let local = utf8_percent_encode(from.as_str().rsplit_once('@').unwrap_or_default().0, NON_ALPHANUMERIC);
    let [yes, no] = SUBJECTS.map(|(words, _)| {
        format!("mailto:{local}@{}?subject={}{thread}", from.domain(), utf8_percent_encode(words, NON_ALPHANUMERIC))
    });
    format!("\n\nDid this help? [Yes]({yes}) · [No]({no})")
}

/// Returns the thread that a mail with this subject rates, and whether the rating is good.
pub fn read(subject: &str) -> Option<(&str, bool)> {
    let found = SUBJECTS.iter().find_map(|(words, is_good)| Some((subject.trim().strip_prefix(words)?, *is_good)));
    found.filter(|(thread, _)| thread.len() == ID_LENGTH)
}

/// Returns whether a short message says thanks, and whether it has a word that takes that back or asks for more.
fn tone(text: &str) -> [bool; 2] {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let thanks = r"^[^a-z]*(?:[a-z]+[,!.]? ){0,3}?(?:thanks|thank you|that (?:worked|helped|solved)|it works now|danke|vielen dank|merci|gracias|grazie|obrigad|bedankt|takk|tack)";
        let more = r"\?|n't|n’t| (?:but|not|no|nothing|anyway|still|however|please|also|advance|aber|nichts?|trotzdem|mais|rien|pero|nada)[^a-z]";
        [thanks, more].map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    if text.trim().len() > THANKS_CHARS {
        return [false; 2];
    }
    let text = text.to_lowercase().split_whitespace().fold(" ".into(), |all: String, word| all + word + " ");
    PATTERNS.each_ref().map(|pattern| pattern.is_match(&text))
}

/// Returns whether a message is a short thank-you that asks for nothing more.
pub fn is_thanks(text: &str) -> bool {
    tone(text) == [true, false]
}

/// Returns whether the text of a good rating needs an answer, because it is more than thanks and a signature.
pub fn says_more(text: &str) -> bool {
    // A dummy first line is added, because a signature is recognised only below some text.
    let words = substance(&format!("Yes.\n{text}")).split_whitespace().skip(1).count();
    match tone(text) {
        [true, has_reservation] => has_reservation,
        [false, _] => words > REMARK_WORDS || text.contains('?'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_s_thanks_and_a_further_wish_confirm_nothing() {
        for text in ["Thanks!", "Hi,\r\nthat worked. Ann", "Great, thank you very much."] {
            assert!(is_thanks(text), "{text}");
        }
        for text in [
            "Thanks for nothing",
            "Thanks anyway.",
            "Thanks, but it is still broken.",
            "Thanks. And the bell?",
            "My order has not come at all. Thanks, Ann",
        ] {
            assert!(!is_thanks(text), "{text}");
        }
    }

    #[test]
    fn a_signature_below_a_rating_needs_no_answer() {
        for text in ["", "\r\nSent from my iPhone", "Great service", "Thanks, that was quick!\n-- \nAnn Archer"] {
            assert!(!says_more(text), "{text}");
        }
        for text in ["Thanks but it is broken", "And the bell?", "My parcel came in two halves."] {
            assert!(says_more(text), "{text}");
        }
    }
}
