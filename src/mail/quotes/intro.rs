//! The lines with which a mail client introduces a quote.

use super::words::{self, Label};

const MAX_LINE_BYTES: usize = 400;
/// Long addresses wrap an attribution over up to this many lines.
const MAX_ATTRIBUTION_LINES: usize = 3;
const MAX_HEADER_LINES: usize = 30;

pub struct Intro {
    /// The number of lines.
    pub length: usize,
    /// Whether this is certainly an introduction, even if no `>` follows.
    pub is_certain: bool,
}

/// Returns the introduction that starts at the first of `lines`, if any. The lines must be trimmed.
pub fn at(lines: &[&str]) -> Option<Intro> {
    let first = lines.first()?;
    if words::marks_original(first) || is_groupwise(first) {
        let header = super::next_filled(lines, 1);
        let length = header_block(&lines[header..]).map_or(1, |length| header + length);
        return Some(Intro { length, is_certain: true });
    }
    if first.len() > MAX_LINE_BYTES {
        return None;
    }
    header_block(lines).map(|length| Intro { length, is_certain: true }).or_else(|| attribution(lines))
}

/// Matches GroupWise's attribution, which looks like a quote: `>>> Ann <ann@example.org> 3/3/2025 10:00 AM >>>`.
pub fn is_groupwise(line: &str) -> bool {
    let inside = line.strip_prefix(">>> ").and_then(|rest| rest.strip_suffix(" >>>"));
    inside.is_some_and(|inside| !inside.starts_with('>') && contains_date(inside) && contains_time(inside))
}

/// Returns the number of lines in an Outlook header block (`From: … Sent: … Subject: …`), if one starts here.
fn header_block(lines: &[&str]) -> Option<usize> {
    words::label(lines.first()?)?;
    let (mut seen, mut length, mut has_address, mut has_time) = (Vec::new(), 0, false, false);
    for (n, line) in lines.iter().enumerate().take(MAX_HEADER_LINES) {
        match words::label(line) {
            Some(label) if label == Label::Other || !seen.contains(&label) => {
                has_address |= line.contains('@');
                has_time |= label == Label::Sent || (label == Label::Date && contains_time(line));
                seen.push(label);
                length = n + 1;
            }
            // Allow unlabelled lines, because recipient lists wrap and HTML may put each field in its own paragraph.
            None if !super::is_quoted(line) && (n < length + 2 || line.contains(['@', ';'])) => {}
            _ => break,
        }
    }
    // Labels alone are not enough: an itinerary also has From, To and Date, and a memo also has a Subject.
    let has = |label| seen.contains(&label);
    let is_mail = if has(Label::Subject) { has_address || has_time } else { has_address && has_time };
    (has(Label::From) && seen.len() >= 3 && is_mail).then_some(length)
}

/// Matches an attribution such as `On Monday, Ann wrote:` in its many forms.
fn attribution(lines: &[&str]) -> Option<Intro> {
    let first = lines.first()?;
    if !first.contains(|c: char| c.is_ascii_digit() || matches!(c, '@' | ':' | '：')) {
        return None;
    }
    let mut text = first.to_lowercase();
    let can_wrap = (contains_date(&text) && (words::opens_attribution(&text) || contains_time(&text)))
        || (words::find_verb(&text).is_some() && (text.contains('@') || contains_date(&text)))
        || (text.starts_with(|c: char| c.is_ascii_digit()) && contains_date(&text) && text.ends_with('<'));
    let is_sentence =
        (text.ends_with('.') && !contains_time(&text)) || (words::is_narrated(&text) && !text.contains('<'));
    let can_wrap = can_wrap && !is_sentence;
    let mut found = None;
    for length in 1..=MAX_ATTRIBUTION_LINES {
        if let Some(is_certain) = judge(&text) {
            found = Some(Intro { length, is_certain });
            if text.ends_with([':', '：']) {
                break;
            }
        }
        let Some(next) = lines.get(length).filter(|next| can_wrap && (1..=MAX_LINE_BYTES).contains(&next.len())) else {
            break;
        };
        // If the next line has its own date, it is a whole attribution, and the text so far is the sender's own.
        let closes_address = text.matches('<').count() > text.matches('>').count();
        if (contains_date(next) && contains_date(&text)) || (super::is_quoted(next) && !closes_address) {
            break;
        }
        text = format!("{text} {}", next.to_lowercase());
    }
    found
}

/// Returns `None` if the lower-case `text` is not an attribution, and otherwise whether the match is certain.
fn judge(text: &str) -> Option<bool> {
    let text = text.trim_matches(|c| "-_*—= ".contains(c));
    let has_colon = text.ends_with([':', '：']);
    let text = text.trim_end_matches([':', '：', ' ', '\u{A0}']);
    let (has_date, has_time, has_address) = (contains_date(text), contains_time(text), text.contains('@'));
    let verb = words::find_verb(text);
    let lead = text.split(|c: char| c.is_ascii_digit() || c == '<' || c == '"').next().unwrap_or_default();
    if words::holds_a_sentence(lead) {
        return None;
    }
    let Some((before, after)) = verb else {
        // For some languages Gmail writes no verb, only a date, a name and an address.
        let first_word = text.split(' ').next().unwrap_or_default();
        let starts_with_date =
            contains_date(first_word) && first_word.contains(['/', '-']) && !words::is_narrated(text);
        let has_zone = has_time && (text.contains("gmt") || text.contains("utc"));
        let is_stamp = if has_address && text.ends_with('>') {
            starts_with_date || (has_date && has_time && has_colon)
        } else {
            starts_with_date && has_zone && text.split_whitespace().count() <= 6 && text.ends_with(char::is_alphabetic)
        };
        // A date, a time and an address before a colon and a `>` quote are an attribution in any language.
        let heads_quote = has_date && has_time && has_address && has_colon && !words::is_narrated(text);
        return (is_stamp || heads_quote).then_some(is_stamp && has_time && (has_colon || has_zone));
    };
    if !(has_colon || after.is_empty() || (has_date && after.ends_with('>'))) {
        return None;
    }
    let is_bare_name = after.is_empty() && before.split_whitespace().count() <= 4;
    let follows_address = has_address && before.trim_end().ends_with('>');
    if !follows_address && (words::is_narrated(before) || words::is_narrated(after)) {
        return (has_date && has_time && before.trim_end().ends_with(" you") && after.is_empty()).then_some(false);
    }
    // In "On 3 May 2025 at 10:00 the courier wrote:", the sender is telling a story.
    let is_certain = follows_address || (has_date && (has_address || (has_time && !before.contains(" the "))));
    (is_certain || has_date || has_time || has_address || is_bare_name).then_some(is_certain)
}

/// Returns whether `text` contains a year, or three numbers as in `01/03/11`.
fn contains_date(text: &str) -> bool {
    text.split_whitespace().filter(|word| !word.contains('@')).any(|word| {
        let is_year = |number: &str| number.len() == 4 && (number.starts_with("19") || number.starts_with("20"));
        let is_short = |number: &str| (1..=2).contains(&number.len()) && number.bytes().all(|b| b.is_ascii_digit());
        let numbers = word.trim_matches(|c: char| !c.is_ascii_digit()).split(['/', '.', '-']);
        word.split(|c: char| !c.is_ascii_digit()).any(is_year) || numbers.filter(|number| is_short(number)).count() == 3
    })
}

fn contains_time(text: &str) -> bool {
    let is_time = |w: &[u8]| matches!(w, [b'0'..=b'9', b':' | b'h', b'0'..=b'5', b'0'..=b'9']);
    text.as_bytes().windows(4).any(is_time) || text.contains("kl. ") || text.contains("klo ")
}
