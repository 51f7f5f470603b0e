//! Removes quoted text that the thread already contains. Other quotes, pasted text and inline answers stay.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{MAX_BYTES, intro, is_blank, is_quoted, is_rule};

/// A run of this many words that also occurs in the thread counts as copied from the thread.
const RUN_WORDS: usize = 4;
/// How many quoted lines are kept as context above an inline answer.
const CONTEXT_LINES: usize = 3;
/// Fewer repeated lines than this, without quote marks, are kept: the sender is probably just saying it again.
const UNMARKED_LINES: usize = 8;
const GAP: &str = "[…]";

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Blank,
    /// Part of `On Monday, Ann wrote:`, or of Outlook's block of headers.
    Intro,
    Held,
    New,
}

pub(crate) fn strip_known_quotes<'a>(text: &str, thread: impl IntoIterator<Item = &'a str>) -> String {
    if text.len() > MAX_BYTES {
        return text.into();
    }
    let lines: Vec<&str> = text.lines().collect();
    let kinds = classify(&lines, thread);
    let (mut kept, mut start) = (Vec::<&str>::new(), 0);
    for run in kinds.chunk_by(|a, b| (*a == Line::New) == (*b == Line::New)) {
        let (end, held) = (start + run.len(), (start..start + run.len()).filter(|&n| kinds[n] == Line::Held));
        let held: Vec<_> = held.collect();
        let mark = (start..end).find(|&n| kinds[n] == Line::Intro || is_quoted(lines[n].trim_start()));
        let from = mark.or(held.first().copied().filter(|_| held.len() >= UNMARKED_LINES)).unwrap_or(end);
        let held = &held[held.partition_point(|&n| n < from)..];
        let is_signed_below = lines.get(end).is_some_and(|line| line.trim() == "--");
        if !held.is_empty() && (end == lines.len() || is_signed_below) && lines[..from].iter().any(has_words) {
            let own = lines[start..from].iter().rposition(has_words).map_or(0, |last| last + 1);
            kept.extend(lines[start..start + own].iter().chain([&""]));
        } else if held.len() > 2 * CONTEXT_LINES && end < lines.len() {
            kept.extend(
                lines[start..held[0]].iter().chain([&GAP]).chain(&lines[held[held.len() - CONTEXT_LINES]..end]),
            );
        } else {
            kept.extend(&lines[start..end]);
        }
        start = end;
    }
    kept.join("\n").trim_end().into()
}

fn has_words(line: &&str) -> bool {
    line.contains(char::is_alphanumeric)
}

fn classify<'a>(lines: &[&str], thread: impl IntoIterator<Item = &'a str>) -> Vec<Line> {
    let mut runs = HashSet::new();
    for message in thread {
        let message: Vec<_> = message.lines().flat_map(words).collect();
        runs.extend(message.windows(RUN_WORDS.min(message.len()).max(1)).map(hash));
    }
    let by_line: Vec<Vec<u64>> = lines.iter().map(|line| words(line).collect()).collect();
    let all = by_line.concat();
    let mut is_held = vec![false; all.len()];
    for (at, _) in all.windows(RUN_WORDS).enumerate().filter(|(_, run)| runs.contains(&hash(run))) {
        is_held[at..at + RUN_WORDS].fill(true);
    }

    let bare: Vec<_> = lines.iter().map(|line| line.trim_matches(|c| c == '>' || is_blank(c))).collect();
    let (mut at, mut intro_end) = (0, 0);
    let kind = |(n, words): (usize, &Vec<u64>)| {
        at += words.len();
        if n >= intro_end && !words.is_empty() {
            intro_end = n + intro::at(&bare[n..]).map_or(0, |intro| intro.length);
        }
        match () {
            () if bare[n] == "--" && !is_quoted(lines[n]) && n > intro_end + 1 && is_quoted_above(lines, n) => {
                Line::New
            }
            () if bare[n].is_empty() || is_rule(bare[n]) => Line::Blank,
            () if n < intro_end => Line::Intro,
            () if words.is_empty() && !is_quoted(lines[n]) && !bare[n].is_ascii() => Line::New,
            () if words.is_empty() => Line::Blank,
            () if is_held[at - words.len()..at].iter().all(|held| *held) || runs.contains(&hash(words)) => Line::Held,
            () => Line::New,
        }
    };
    let mut kinds: Vec<_> = by_line.iter().enumerate().map(kind).collect();
    // Keep an attribution if the text below it is new to the thread, because it says who wrote that text.
    let mut next = Line::New;
    for kind in kinds.iter_mut().rev().filter(|kind| **kind != Line::Blank) {
        next = if *kind == Line::Intro { next } else { *kind };
        *kind = if next == Line::New { Line::New } else { *kind };
    }
    kinds
}

fn is_quoted_above(lines: &[&str], n: usize) -> bool {
    lines[..n].iter().rev().take(3).any(|line| is_quoted(line))
}

/// Hashes each word of the line. Links are skipped, because each client formats them differently. In scripts without
/// spaces, each character is a word.
fn words(line: &str) -> impl Iterator<Item = u64> {
    let pieces = line.split([' ', '<', '(']).filter(|piece| !piece.contains("://") && !piece.starts_with("mailto:"));
    let words = pieces.flat_map(|piece| piece.split(|c: char| !c.is_alphanumeric()));
    words.flat_map(|word| word.split_inclusive(|c| c >= '\u{2E80}')).filter(|word| !word.is_empty()).map(hash)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
