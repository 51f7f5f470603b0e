//! Recognises the most common ways of asking to speak to a person.

use std::sync::LazyLock;

use regex::RegexSet;

use crate::store::memory::fold;

const READ_CHARS: usize = 4_000;

/// The patterns are matched against single-spaced, lower-case words without accents or punctuation.
static REQUESTS: LazyLock<RegexSet> = LazyLock::new(|| {
    let human = "(human|person|human being|agent|representative|operator|manager|supervisor|employee)";
    let one = format!("((a|an|some) (real |actual |live |human )?{human}|(someone|somebody) (real|human))");
    RegexSet::new([
        format!(" (i (want|need|demand|wish)|(i d|i would|we d) (like|rather|prefer)|(can|could|may) i|let me|please) (just |please |really )?(to )?(speak|talk|chat) (to|with) {one} "),
        format!(" (connect me|put me through|transfer me|forward me|pass me on|hand me over|escalate this) (to|with) {one} "),
        " (i (want|need|demand)|get me|give me|(can|could) i (get|have|reach)) (a human|an? (real|actual|live) (human|person|agent)) ".into(),
        format!("^ (a )?(real |live )?{human}( please)? $"),
        " ich (mochte|will|wurde gerne?) (bitte |gerne? |jetzt )?mit eine[mr] (echten )?(menschen|mitarbeiter|mitarbeiterin|person) (sprechen|reden|schreiben) ".into(),
        " (je (veux|voudrais|souhaite)|j aimerais|puis je) parler (a|avec) une? (vraie? )?(humain|personne|conseiller|etre humain) ".into(),
        " (quiero|quisiera|necesito|puedo) hablar con una? (persona|humano|agente) ".into(),
        " (voglio|vorrei|posso) parlare con una? (persona|operatore|essere umano) ".into(),
        " (quero|gostaria de|posso) falar com uma? (pessoa|humano|atendente) ".into(),
        " ik wil (graag )?(met )?een (echte? )?(mens|medewerker|persoon) (spreken|praten) ".into(),
    ])
    .expect("valid patterns")
});

pub fn asks_for_person(text: &str) -> bool {
    let text = fold(&text.chars().take(READ_CHARS).collect::<String>());
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let spaced = words.fold(" ".to_owned(), |all, word| all + word + " ");
    REQUESTS.is_match(&spaced)
        && ![" no quiero ", " non voglio ", " nao quero "].iter().any(|denial| spaced.contains(denial))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_told_from_a_mention() {
        for text in [
            "Can I talk to a real person?",
            "I'd like to speak\r\nwith a human.",
            "Human, please!",
            "Ich möchte mit einem Menschen sprechen.",
        ] {
            assert!(asks_for_person(text), "{text}");
        }
        for text in [
            "Let me talk to my manager first.",
            "I don't want to talk to a person.",
            "It is a gift for a real person.",
            "No quiero hablar con un agente.",
        ] {
            assert!(!asks_for_person(text), "{text}");
        }
    }
}
