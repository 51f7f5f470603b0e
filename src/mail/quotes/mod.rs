//! Cuts trailing quoted history. Losing a word is worse than keeping a quote, so in doubt nothing is cut.

mod held;
mod intro;
mod words;

pub(crate) use self::held::strip_known_quotes;
use self::intro::Intro;

const MAX_BYTES: usize = 1024 * 1024;
/// An unattributed quote this short is kept, because the sender is probably referring to it.
const SHORT_QUOTE_LINES: usize = 3;
const MAX_SIGNATURE_LINES: usize = 30;

/// Returns `text` without the quoted history at its end. A signature below the history stays.
pub fn cut_history(text: &str) -> String {
    if text.len() > MAX_BYTES {
        return text.to_owned();
    }
    let lines: Vec<&str> = text.lines().collect();
    let trimmed: Vec<&str> = lines.iter().map(|line| line.trim_matches(is_blank)).collect();
    let Some((start, end)) = history(&trimmed) else { return text.to_owned() };
    let Some(last_own) = trimmed[..start].iter().rposition(|line| !line.is_empty() && !is_rule(line)) else {
        return text.to_owned();
    };
    let mut kept = lines[..=last_own].join("\n");
    if end < lines.len() {
        kept = format!("{kept}\n\n{}", lines[end..].join("\n"));
    }
    kept.trim_end().to_owned()
}

/// Returns only the text that the sender certainly wrote. Unlike [`cut_history`], this drops a line when in doubt.
pub fn unquoted(subject: &str, text: &str) -> String {
    let text = text.get(..text.floor_char_boundary(MAX_BYTES)).unwrap_or_default();
    let lines: Vec<&str> = text.lines().map(|line| line.trim_matches(is_blank)).collect();
    let opens_others = |&n: &usize| {
        words::marks_forward(lines[n])
            || lines[n] == super::body::ENCLOSED_MARK
            || intro::at(&lines[n..]).is_some_and(|intro| intro.is_certain)
    };
    // In a forward without any marker, all of the text may be somebody else's.
    let unmarked = if super::subject::is_forward(subject) { 0 } else { lines.len() };
    let own = &lines[..(0..lines.len()).find(opens_others).unwrap_or(unmarked)];
    own.iter().copied().filter(|line| !is_quoted(line)).collect::<Vec<_>>().join("\n")
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{FEFF}' | '\u{200B}' | '\u{200E}' | '\u{200F}' | '\u{202A}'..='\u{202E}')
}

fn is_quoted(line: &str) -> bool {
    line.starts_with('>')
}

fn is_rule(line: &str) -> bool {
    line.len() >= 5 && line.chars().all(|c| "-_=—– ".contains(c))
}

fn next_filled(lines: &[&str], from: usize) -> usize {
    (from..lines.len()).find(|&n| !lines[n].is_empty()).unwrap_or(lines.len())
}

/// Returns the range of lines to cut.
fn history(lines: &[&str]) -> Option<(usize, usize)> {
    // The first line of the latest attribution of a `>` quote, and the first line of that quote.
    let mut introduced = None;
    let (mut n, mut in_fence, mut own) = (0, false, Vec::new());
    while let Some(&line) = lines.get(n) {
        in_fence ^= line.starts_with("```") && line.matches("```").count() == 1;
        if line.is_empty() || in_fence {
            n += 1;
            continue;
        }
        // Apple Mail puts the marker of a forward inside the quote, where it is the first line.
        let opens_quote = || !lines[..n].iter().rfind(|line| !line.is_empty()).is_some_and(|line| is_quoted(line));
        let may_be_own = !is_quoted(line) || (introduced.is_none_or(|(_, quote)| quote != n) && opens_quote());
        if may_be_own && words::marks_forward(line) {
            return None;
        }
        if is_quoted(line) && !(may_be_own && intro::is_groupwise(line)) {
            n += 1;
            continue;
        }
        let Some(Intro { length, is_certain }) = intro::at(&lines[n..]) else {
            own.push(line);
            n += 1;
            continue;
        };
        let next = next_filled(lines, n + length);
        if lines.get(next).is_some_and(|line| is_quoted(line)) {
            // Consecutive quotes with no text between them count as one history.
            let adjoins = |&(_, quote): &(usize, usize)| {
                quote <= n && lines[quote..n].iter().all(|line| line.is_empty() || is_quoted(line))
            };
            introduced = Some((introduced.filter(adjoins).map_or(n, |(start, _)| start), next));
        } else if is_certain || lines.get(next).is_some_and(|line| line.starts_with("| ") && !line.ends_with('|')) {
            // Nothing marks where this quote ends, so the sender's own words may be in it.
            let before = lines[..n].iter().rfind(|line| !line.is_empty() && !is_rule(line))?;
            // Keep a quote after a colon, which presents it, or after a bare greeting, where the answer must be below.
            let is_presented = before.ends_with([':', '：']) || (before.ends_with(',') && words::greets(before));
            let answers_below = own.into_iter().any(words::points_below);
            return (!answers_below && !is_presented).then_some((n, lines.len()));
        }
        n += length;
    }
    marked_history(lines, introduced)
}

/// Returns the range of the last run of `>` lines and its introduction, if at most a signature follows.
fn marked_history(lines: &[&str], introduced: Option<(usize, usize)>) -> Option<(usize, usize)> {
    let last = lines.iter().rposition(|line| is_quoted(line))?;
    let end = next_filled(lines, last + 1);
    if !is_signature(&lines[end..]) {
        return None;
    }
    let before = lines[..last].iter().rposition(|line| !line.is_empty() && !is_quoted(line))?;
    let first = next_filled(lines, before + 1);
    if let Some((start, _)) = introduced.filter(|&(_, quote)| (first..=last).contains(&quote)) {
        return Some((start, end));
    }
    let unquoted = lines[first..=last].iter().map(|line| line.trim_start_matches(|c| c == '>' || is_blank(c)));
    let quote: Vec<&str> = unquoted.filter(|line| !line.is_empty() && !is_rule(line)).collect();
    let is_python_session = lines[first].starts_with(">>> ");
    let is_presented = lines[before].ends_with([':', '：']) || quote.len() <= SHORT_QUOTE_LINES || is_python_session;
    (intro::at(&quote).is_some() || !is_presented).then_some((first, end))
}

fn is_signature(lines: &[&str]) -> bool {
    let Some(&first) = lines.first() else { return true };
    let filled = lines.iter().filter(|line| !line.is_empty()).count();
    ((first == "--" || is_rule(first)) && filled <= MAX_SIGNATURE_LINES) || (filled == 1 && words::names_device(first))
}
