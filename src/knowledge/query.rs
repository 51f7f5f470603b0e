//! What to look for, given a mail and the exchange before it. The weights were chosen on the desks in `docs/knowledge.md`.

use crate::mail::substance;

const MAIL: f32 = 0.75;
/// A long mail says much beside what it asks.
const ITS_QUESTIONS: f32 = 0.25;
const EXCHANGE_BEFORE: f32 = 0.6;
const SUBJECT: f32 = 0.2;
const REPLY_CHARS: usize = 600;
const MAX_CHARS: usize = 3_000;
/// A mail of fewer words leaves it to its subject to say what it is about.
const TELLING_WORDS: usize = 3;

pub struct Question {
    pub(super) parts: Vec<Part>,
}

pub(super) struct Part {
    pub text: String,
    pub weight: f32,
    /// Otherwise only its words count.
    pub is_embedded: bool,
}

impl Question {
    pub fn plain(text: &str) -> Self {
        Self { parts: vec![part(text, 1.0)] }
    }

    /// `before` is the sender's previous message and the reply to it, either of which may be empty.
    pub fn of_mail(subject: &str, text: &str, before: [&str; 2]) -> Self {
        let (mut mail, mut parts) = (substance(text), Vec::new());
        if crate::store::memory::words(&mail).len() < TELLING_WORDS {
            mail = format!("{mail}\n{subject}");
        } else {
            parts.push(Part { is_embedded: false, ..part(subject, SUBJECT) });
        }
        let sentences = mail.split_inclusive(['\n', '。']).flat_map(|line| line.split_inclusive(". "));
        let sentences = sentences.flat_map(|it| it.split_inclusive("! ")).flat_map(|it| it.split_inclusive("? "));
        let asked: Vec<_> = sentences.map(str::trim).filter(|it| it.ends_with(['?', '？', '؟'])).collect();
        match asked.join(" ") {
            asked if asked.is_empty() || asked == mail => parts.push(part(&mail, MAIL + ITS_QUESTIONS)),
            asked => parts.extend([part(&mail, MAIL), part(&asked, ITS_QUESTIONS)]),
        }
        let reply: String = substance(before[1]).chars().take(REPLY_CHARS).collect();
        parts.push(part(&format!("{}\n{reply}", substance(before[0])), EXCHANGE_BEFORE));
        parts.retain(|part| !part.text.is_empty());
        Self { parts }
    }

    pub(super) fn texts(&self) -> Vec<String> {
        self.parts.iter().filter(|part| part.is_embedded).map(|part| part.text.clone()).collect()
    }
}

fn part(text: &str, weight: f32) -> Part {
    Part { text: text.trim().chars().take(MAX_CHARS).collect(), weight, is_embedded: true }
}
