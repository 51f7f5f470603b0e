//! Extracts the questions from a message, without the greeting and signature, which would distort the search.

use std::sync::LazyLock;

use regex::Regex;

const MAX_CHARS: usize = 4000;
const MAX_QUESTIONS: usize = 3;
const MAX_SENTENCES: usize = 8;
const SENTENCE_CHARS: usize = 300;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static GREETING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\A\s*(hi|hello|hey|dear|greetings|good (morning|afternoon|evening|day))\b(( [^\s?,!.]+){0,3} *[,!.:\n])?",
    )
});
static SIGN_OFF: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?im)^\s*(--|sent from .*|((many |kind |best |warm |all the )?",
        r"(thanks|thank you|regards|wishes|best|cheers|sincerely|yours)\b[^\n?]{0,20}))\s*$"
    ))
});
static PLEASANTRY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^(how are you|how's it going|(i )?hope (you|this|all)|(can|could) you help( me)?\?|",
        r"((ok|great|perfect),? )?(many thanks|thanks|thank you)( a lot| so much| very much)?( for [^,?]*)?[.!]*$)"
    ))
});

#[derive(Debug, PartialEq)]
pub struct Question {
    pub text: String,
    /// Wordings to search with, any of which may find the answer.
    pub searches: Vec<String>,
}

/// Returns the sentences that end in a question mark or, if there are none, the whole message as one question.
pub fn questions(message: &str) -> Vec<Question> {
    let message: String = message.chars().take(MAX_CHARS).collect();
    let body = GREETING.replace(&message, "");
    let body = SIGN_OFF.split(&body).find(|part| !part.trim().is_empty()).unwrap_or_default();
    let said = sentences(body).into_iter().filter(|sentence| !PLEASANTRY.is_match(sentence));
    let said: Vec<String> = said.map(|sentence| sentence.chars().take(SENTENCE_CHARS).collect()).collect();

    let asked = said.iter().enumerate().filter(|(_, sentence)| sentence.ends_with(['?', '？']));
    let with_lead_in = asked.take(MAX_QUESTIONS).map(|(index, sentence)| {
        let lead_in = said[..index].last().filter(|before| !before.ends_with(['?', '？']));
        let text = lead_in.map_or_else(|| sentence.clone(), |before| format!("{before} {sentence}"));
        Question { searches: vec![sentence.clone(), text.clone()], text }
    });
    let found: Vec<Question> = with_lead_in.collect();
    if !found.is_empty() || said.is_empty() {
        return found;
    }
    let text: String = said.join(" ").chars().take(2 * SENTENCE_CHARS).collect();
    vec![Question { searches: said.into_iter().take(MAX_SENTENCES).chain([text.clone()]).collect(), text }]
}

/// Splits text at punctuation and blank lines. A line break ends no sentence, because mail is hard-wrapped.
pub fn sentences(text: &str) -> Vec<String> {
    let mut sentences = vec![String::new()];
    for line in text.lines() {
        if line.trim().is_empty() {
            sentences.push(String::new());
        }
        for word in line.split_whitespace() {
            if let Some(last) = sentences.last_mut() {
                last.extend([if last.is_empty() { "" } else { " " }, word]);
            }
            if word.ends_with(['.', '?', '!', '？', '。']) && !["a.m.", "p.m.", "e.g.", "i.e."].contains(&word) {
                sentences.push(String::new());
            }
        }
    }
    sentences.retain(|sentence| sentence.contains(char::is_alphanumeric));
    sentences
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_asked_remains() {
        let cases: [(&str, &[&str]); 7] = [
            (
                "Hi team,\r\n\r\nHow are you? When do\r\nyou open?\r\n\r\nBest,\r\nAda\r\nGot a bike?",
                &["When do you open?"],
            ),
            ("hello what are your hours?", &["what are your hours?"]),
            ("It broke. Can you fix it? And where are you?", &["It broke. Can you fix it?", "And where are you?"]),
            ("Dear Sir or Madam,\nI want a refund.\n-- \n3 Station Road", &["I want a refund."]),
            ("Thanks for that!\nDo you ship?", &["Do you ship?"]),
            ("Hello!", &[]),
            ("Great, thank you very much for the quick answer about delivery!", &[]),
        ];
        for (message, asked) in cases {
            assert_eq!(questions(message).into_iter().map(|question| question.text).collect::<Vec<_>>(), asked);
        }
    }
}
