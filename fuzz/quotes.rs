//! Cutting history takes out at most one run of lines, and never all that was written.

#![no_main]

#[expect(dead_code, unused_imports)]
#[path = "../src/mail/mod.rs"]
mod mail;

fn filled(text: &str) -> Vec<&str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect()
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let mail::Mail { text, new_text: cut, .. } = mail::read(&[b"Subject: Re: x\n\n", body].concat()).expect("a mail");
    let (all, kept) = (filled(&text), filled(&cut));
    let start = all.iter().zip(&kept).take_while(|(a, b)| a == b).count();
    assert!(kept.len() <= all.len() && all.ends_with(&kept[start..]), "{cut:?}");
    assert!(start > 0 || all.is_empty(), "{cut:?}");
});
