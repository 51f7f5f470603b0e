//! Fingerprints a mail, so that a redelivery can be recognised.

use sha2::{Digest, Sha256};

use super::head::Head;

/// The fields that the author sets. Only these are hashed, because servers may add or change any other field.
const AUTHORED: &[&str] = &[
    "From",
    "Reply-To",
    "To",
    "Cc",
    "Subject",
    "Date",
    "Message-ID",
    "In-Reply-To",
    "References",
    "Content-Type",
    "Content-Disposition",
];

/// Hashes the author's fields and the body, ignoring folding, line ends and trailing blank lines.
pub fn fingerprint(raw: &[u8]) -> [u8; 32] {
    let (fields, body) = Head::split(raw).map_or((Vec::new(), raw), |(head, body)| (head.fields, body));
    let mut hash = Sha256::new();
    for name in AUTHORED {
        for field in fields.iter().filter(|field| field.name.eq_ignore_ascii_case(name.as_bytes())) {
            for word in field.value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
                hash.update(word);
                hash.update(b" ");
            }
        }
        hash.update(b"\n");
    }
    body.trim_ascii_end().split(|&byte| byte == b'\r').for_each(|piece| hash.update(piece));
    hash.finalize().into()
}
