//! How a customer says that a reply has helped: by a link that writes a mail, or in so many words.

use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use postal::address::Address;
use regex::Regex;

use crate::envelope::ID_LENGTH;
use crate::mail::substance;

/// The words that a link's subject has before the thread's id, with what each means.
const SUBJECTS: [(&str, bool); 2] = [("This helped: rating ", true), ("This did not help: rating ", false)];
const THANKS_CHARS: usize = 160;
/// Such as "Great service", or a name.
const REMARK_WORDS: usize = 3;

/// Markdown for the end of a reply. A link scanner can follow a web link, but it sends no mail.
pub fn links(from: &Address, thread: &str) -> String {
    let local = utf8_percent_encode(from.as_str().rsplit_once('@').unwrap_or_default().0, NON_ALPHANUMERIC);
    let [yes, no] = SUBJECTS.map(|(words, _)| {
        format!("mailto:{local}@{}?subject={}{thread}", from.domain(), utf8_percent_encode(words, NON_ALPHANUMERIC))
    });
    format!("\n\nDid this help? [Yes]({yes}) · [No]({no})")
}

/// The thread that a mail with this subject rates, and whether as good.
pub fn read(subject: &str) -> Option<(&str, bool)> {
    let found = SUBJECTS.iter().find_map(|(words, is_good)| Some((subject.trim().strip_prefix(words)?, *is_good)));
    found.filter(|(thread, _)| thread.len() == ID_LENGTH)
}

/// Whether a short message thanks, and whether it has a word that takes that back or asks for more.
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

/// Whether a message is a short thank-you that asks for nothing more.
pub fn is_thanks(text: &str) -> bool {
    tone(text) == [true, false]
}

/// Whether the text of a good rating needs an answer, being more than thanks and a signature.
pub fn says_more(text: &str) -> bool {
    // A signature is known only below something that is said.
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
