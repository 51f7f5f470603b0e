//! Comparing a mail with its thread cuts no line that has a word which the thread lacks, but for a quote's introduction.

#![no_main]

#[expect(dead_code, unused_imports)]
#[path = "../src/mail/mod.rs"]
mod mail;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (thread, text) = input.split_once('\0').unwrap_or(("", input));
    let kept = mail::strip_known_quotes(&format!("{text}\n\n\n\nZyxwvu"), [thread]);
    assert!(kept.ends_with("Zyxwvu") || thread.contains("Zyxwvu"), "{kept:?}");
    let alone = mail::strip_known_quotes(text, []);
    assert!(alone.split_whitespace().eq(text.split_whitespace()), "{alone:?}");
});
