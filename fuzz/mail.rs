//! Any bytes are a mail or a refusal, and nothing in a mail adds a header to its reply.

#![no_main]

#[expect(dead_code, unused_imports)]
#[path = "../src/mail/mod.rs"]
mod mail;

use postal::wire;

const WRITTEN: [&str; 12] = [
    "From",
    "To",
    "Cc",
    "Subject",
    "Message-ID",
    "In-Reply-To",
    "References",
    "Auto-Submitted",
    "X-Auto-Response-Suppress",
    "Date",
    "MIME-Version",
    "Content-Type",
];

libfuzzer_sys::fuzz_target!(|raw: &[u8]| {
    mail::fingerprint(raw);
    let Ok(read) = mail::read(raw) else { return };
    let Some(from) = read.from else { return };
    let reply = mail::compose(&mail::Outgoing {
        from: from.clone(),
        to: vec![from],
        cc: read.cc,
        subject: mail::reply_subject(&read.subject),
        message_id: "reply@example.test".into(),
        in_reply_to: read.message_id,
        references: read.references,
        markdown: read.text,
        automatic: mail::Automatic::Replied,
        attachments: read.attachments,
    });
    assert!(wire::with_crlf(&reply).starts_with(&reply), "a bare line end");
    assert!(reply.split(|byte| *byte == b'\n').all(|line| line.len() < 1000), "a line is too long");
    let once = |name: &&&str| wire::values(&reply, name).count() == 1;
    assert_eq!(wire::fields(&reply).count(), WRITTEN.iter().filter(once).count());
});
