//! Plain text as mail carries it.

use charset::Charset;

/// Decodes text and normalises line ends to `\n`. If `label` is missing, unknown or ASCII, the charset is detected.
pub fn decode(bytes: &[u8], label: Option<&str>) -> String {
    let label = label.filter(|label| !label.eq_ignore_ascii_case("us-ascii")).unwrap_or_default();
    let text = match Charset::for_label_no_replacement(label.as_bytes()) {
        Some(charset) => charset.decode(bytes).0,
        None => auto_encoder::auto_encode_bytes(bytes).into(),
    };
    let text = text.replace("\r\n", "\n");
    if text.contains(['\r', '\0']) { text.replace('\r', "\n").replace('\0', "") } else { text }
}

/// Turns control characters and runs of white space into single spaces.
pub fn one_line(text: &str) -> String {
    let is_break = |c: char| c == ' ' || c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    text.split(is_break).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

pub fn shortened(text: &str, max_chars: usize) -> String {
    text.chars().take(max_chars).collect()
}

/// Adds `more` as a paragraph of its own.
pub fn append(text: &mut String, more: &str) {
    let more = more.trim_end().trim_start_matches('\n');
    if !text.is_empty() && !more.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(more);
}

pub fn joined(mut text: String, more: &str) -> String {
    append(&mut text, more);
    text
}

/// Joins the soft line breaks of format=flowed (RFC 3676 §4).
pub fn unflow(text: &str, delete_space: bool) -> String {
    let mut joined = String::with_capacity(text.len());
    let mut open_depth = None;
    for line in text.lines() {
        let content = line.trim_start_matches('>');
        let depth = line.len() - content.len();
        let content = content.strip_prefix(' ').unwrap_or(content);
        let is_signature_mark = content == "-- ";
        if open_depth != Some(depth) || is_signature_mark {
            if open_depth.is_some() {
                joined.push('\n');
            }
            joined.extend(std::iter::repeat_n('>', depth).chain((depth > 0).then_some(' ')));
        }
        let flowed = content.strip_suffix(' ').filter(|_| !is_signature_mark);
        joined.push_str(flowed.filter(|_| delete_space).unwrap_or(content));
        open_depth = flowed.map(|_| depth);
        if open_depth.is_none() {
            joined.push('\n');
        }
    }
    joined
}
