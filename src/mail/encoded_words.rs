//! Some mailers cut a header into encoded words (RFC 2047) in the middle of a character.

use std::borrow::Cow;
use std::sync::LazyLock;

use data_encoding::BASE64;
use regex::bytes::{Captures, Regex};

use super::mime::{from_base64, from_quoted_printable};

const WORD: &str = r"=\?([\w*-]+)\?([bq])\?([^?\s]*)\?=";

/// Merges adjacent encoded words that have the same charset, so that their bytes are decoded together.
pub fn joined(value: &[u8]) -> Cow<'_, [u8]> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [format!("(?i-u){WORD}"), format!(r"(?i-u){WORD}(?:\s*{WORD})+")]
            .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
    });
    if memchr::memmem::find_iter(value, b"=?").nth(1).is_none() {
        return value.into();
    }
    let [word, run] = &*PATTERNS;
    run.replace_all(value, |run: &Captures<'_>| {
        let words: Vec<_> = word.captures_iter(&run[0]).collect();
        let belong_together =
            |a: &Captures<'_>, b: &Captures<'_>| a[1].eq_ignore_ascii_case(&b[1]) && !has_state(&a[1]);
        let as_one = |words: &[Captures<'_>]| {
            let bytes: Vec<u8> = words.iter().flat_map(bytes_of).collect();
            [b"=?", &words[0][1], b"?B?", BASE64.encode(&bytes).as_bytes(), b"?="].concat()
        };
        words.chunk_by(belong_together).map(as_one).collect::<Vec<_>>().join(&b' ')
    })
}

/// Returns whether each word in this charset starts with its own escape or byte-order mark, and so cannot be merged.
fn has_state(charset: &[u8]) -> bool {
    ["iso-2022", "utf-7", "utf-16"].iter().any(|name| charset.to_ascii_lowercase().starts_with(name.as_bytes()))
}

fn bytes_of(word: &Captures<'_>) -> Vec<u8> {
    if word[2].eq_ignore_ascii_case(b"b") {
        return from_base64(&word[3]);
    }
    from_quoted_printable(&word[3].iter().map(|&byte| if byte == b'_' { b' ' } else { byte }).collect::<Vec<_>>())
}
