//! The prefixes that mail clients put before a subject.

use super::text;

const REPLY: &[&str] = &[
    "re",
    "aw",
    "antw",
    "antwort",
    "sv",
    "svar",
    "vs",
    "odp",
    "res",
    "r",
    "rif",
    "rép",
    "ynt",
    "yan",
    "vá",
    "atb",
    "ats",
    "bls",
    "απ",
    "σχετ",
    "отв",
    "ответ",
    "на",
    "відп",
    "השב",
    "תשובה",
    "رد",
    "پاسخ",
    "回复",
    "回覆",
    "答复",
    "答覆",
    "返信",
    "회신",
    "답장",
    "ตอบกลับ",
    "trả lời",
];
/// `VS` is a reply in Finnish and a forward in Danish and Norwegian.
const FORWARD: &[&str] = &[
    "fw",
    "fwd",
    "forward",
    "wg",
    "tr",
    "rv",
    "enc",
    "i",
    "inoltro",
    "vb",
    "vs",
    "vl",
    "fs",
    "pd",
    "doorst",
    "ilt",
    "i̇lt",
    "továbbítás",
    "trs",
    "πρθ",
    "пересл",
    "переслано",
    "הועבר",
    "إعادة توجيه",
    "转发",
    "轉寄",
    "轉發",
    "転送",
    "전달",
    "ส่งต่อ",
    "chuyển tiếp",
];

/// Returns the first prefix, in lower case and without a counter (`Re[2]:`), and the rest of the subject.
fn split_prefix(subject: &str) -> Option<(String, &str)> {
    let (prefix, rest) = subject.split_once([':', '：'])?;
    let is_counter = |c: char| c.is_ascii_digit() || c.is_whitespace() || "[]()^*.".contains(c);
    Some((prefix.trim_end_matches(is_counter).trim_start_matches('[').to_lowercase(), rest.trim_start()))
}

/// Skips the leading tags that lists and filters add, such as `[EXTERNAL]`.
fn without_tags(mut subject: &str) -> &str {
    while let Some((tag, rest)) = subject.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        if tag.contains(':') {
            break;
        }
        subject = rest.trim_start();
    }
    subject
}

/// Returns the text before the first colon, in lower case and without leading tags.
pub fn prefix(subject: &str) -> Option<String> {
    split_prefix(without_tags(subject)).map(|(prefix, _)| prefix)
}

pub fn is_forward(subject: &str) -> bool {
    subject.ends_with("(fwd)") || prefix(subject).is_some_and(|prefix| FORWARD.contains(&prefix.as_str()))
}

/// Returns `subject` with exactly one `Re:` prefix.
pub fn reply_subject(subject: &str) -> String {
    let subject = text::one_line(subject);
    let mut topic = subject.as_str();
    while let Some((prefix, rest)) = split_prefix(topic) {
        if !REPLY.contains(&prefix.as_str()) || topic.starts_with('[') {
            break;
        }
        topic = rest;
    }
    format!("Re: {topic}").trim_end().to_owned()
}
