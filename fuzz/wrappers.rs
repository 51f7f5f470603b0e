//! Any bytes in `winmail.dat`, in signed data or in encoded words leave the mail readable.

#![no_main]

#[expect(dead_code, unused_imports)]
#[path = "../src/mail/mod.rs"]
mod mail;

const TNEF: &[u8] = b"\x78\x9F\x3E\x22\0\0\x01\x06\x90\x08\0\x04\0\0\0\0\0\x01\0\x01\0\x01\x07\x90\x06\0\x08\0\0\0\xE4\x04\0\0\0\0\0\0\xE8\0";
const SIGNED: &[u8] = b"\x30\x80\x06\x09\x2A\x86\x48\x86\xF7\x0D\x01\x07\x02\xA0\x80\x30\x80\x02\x01\x01\x31\x00\x30\x80\x06\x01\x01";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let words: Vec<u8> = bytes.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect();
    for start in [TNEF, SIGNED] {
        let raw = [b"Subject: =?utf-8?q?a?= =?utf-8?", &*words, b"?=\nContent-Type: application/pkcs7-mime\n\n", start, bytes];
        assert!(!mail::read(&raw.concat()).expect("a mail").attachments.is_empty());
    }
});
