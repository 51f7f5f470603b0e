//! Builds a search query from a mail and the previous exchange.
//! The weights were tuned on the help desks in `docs/knowledge.md`.

use crate::mail::substance;

const MAIL: f32 = 0.75;
/// The mail's questions get extra weight, because a long mail says much besides what it asks.
const ITS_QUESTIONS: f32 = 0.25;
const EXCHANGE_BEFORE: f32 = 0.6;
const SUBJECT: f32 = 0.2;
const REPLY_CHARS: usize = 600;
const MAX_CHARS: usize = 3_000;
/// A mail with fewer words than this is searched for together with its subject.
const TELLING_WORDS: usize = 3;

pub struct Question {
    pub(super) parts: Vec<Part>,
}

pub(super) struct Part {
    pub text: String,
    pub weight: f32,
    /// If false, the part is used only for keyword matching.
    pub is_embedded: bool,
}

impl Question {
    pub fn plain(text: &str) -> Self {
        Self { parts: vec![part(text, 1.0)] }
    }

    /// Builds a query from a mail. `before` is the sender's previous message and the reply to it; either may be empty.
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
