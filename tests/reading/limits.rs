use proptest::prelude::*;
use protege::mail::{self, Refusal};

use super::{HEAD, multipart, read, read_parts};

fn refusal(raw: &str) -> Refusal {
    mail::read(raw.as_bytes()).unwrap_err()
}

#[test]
fn a_mail_of_30_mb_is_read() {
    let file = format!("{}\r\n", "QUJD".repeat(19)).repeat(390_000);
    let part = format!("Content-Type: video/mp4\nContent-Transfer-Encoding: base64\n\n{file}QQ==");
    let mail = mail::read(multipart("mixed", &["\nHi", &part]).as_bytes()).unwrap();
    assert_eq!((&*mail.text, mail.attachments[0].bytes.len()), ("Hi", 57 * 390_000 + 1));
}

#[test]
fn parts_are_limited() {
    assert_eq!(read_parts("mixed", &["Content-Type: image/png\n\nx"; 2_000]).attachments.len(), 2_000);
    assert_eq!(refusal(&multipart("mixed", &["\nx"; 2_001])), Refusal::Parts);
}

#[test]
fn nesting_is_limited() {
    let nested = |levels| (0..levels).fold("\nDeep".to_owned(), |inner, _| multipart("mixed", &[&inner]));
    assert_eq!(read(&nested(40)).text, "Deep");
    assert_eq!(refusal(&nested(200)), Refusal::Nesting);
    assert_eq!(refusal(&"Content-Type: message/rfc822\n\n".repeat(200)), Refusal::Nesting);
    let encoded = read(&"Content-Type: message/rfc822\nContent-Transfer-Encoding: quoted-printable\n\n".repeat(200));
    assert_eq!(encoded.attachments.len(), 1, "what is too deep to read is kept as a file");
}

#[test]
fn of_5000_references_the_first_and_the_latest_are_kept() {
    let ids: String = (0..5_000).map(|n| format!(" <{n}@example.org>\n")).collect();
    let references = read(&format!("References:{ids}\nHi")).references;
    assert_eq!((references.len(), &*references[0], &*references[99]), (100, "<0@example.org>", "<4999@example.org>"));
}

#[test]
fn headers_are_limited() {
    assert_eq!(refusal(&format!("Subject: {}\n\nHi", "x".repeat(1 << 20))), Refusal::HeaderSize);
    assert_eq!(refusal(&"X: y\n".repeat(1_001)), Refusal::HeaderFields);
    let continuations: String = (0..5_000).map(|n| format!(";\n name*{n}=x")).collect();
    assert_eq!(refusal(&format!("Content-Type: text/plain{continuations}\n\nHi")), Refusal::MimeFieldSize);
}

#[test]
fn deep_html_gives_text_of_a_like_size() {
    for tag in ["<div>", "<blockquote>x", "<table><tr><td>", "<ol><li>x", "<b><a href=x>"] {
        let html = format!("{}Deep", tag.repeat(20_000));
        let text = mail::read(format!("{HEAD}Content-Type: text/html\n\n{html}").as_bytes()).unwrap().text;
        assert!(text.ends_with("Deep") && text.len() < 2 * html.len(), "{tag}");
    }
}

#[test]
fn an_attached_mail_that_is_cut_short_is_read() {
    let start = "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nHi\n--b\nContent-Type: message/rfc822\n\n";
    for end in
        ["", "--b--", "Content-Type: message/rfc822\n\n--b--", "Content-Type: message/rfc822\n\nX: y\n\nz\n--b\n"]
    {
        assert!(read(&format!("{start}{end}")).text.starts_with("Hi"), "{end}");
    }
}

/// Pieces of mail, separated by `|`, that random bytes would never hit upon.
const PIECES: &str = "\n|\n|\r\n|\n\n| |\nFrom: |\nTo: |\nSubject: |\nDate: |\nReferences: |\nContent-Type: |\
    \nContent-Disposition: |multipart/mixed; boundary=b\n|multipart/alternative; boundary=b\n|\n--b\n|\n--b--\n|\
    message/rfc822|message/delivery-status|text/html|text/plain; format=flowed|; charset=utf-7|; name*0*=|; name*1=|\
    \nContent-Transfer-Encoding: base64|\nContent-Transfer-Encoding: quoted-printable|=?utf-8?q?|=?utf-7?b?|?=|=|%|'|\
    \"|\\|(|)|<|>|,|;|:|@|a@b.c|mailer-daemon@b.c|\nAction: failed|<a href=http://x>|</a>|<blockquote>|&#x|注|İ|\
    \n> |On 3 Mar 2025 10:00|31 Feb 99999 25:61 +9999| wrote:|-----Original Message-----|\nSent: ";

proptest! {
    #![proptest_config(testkit::seeded(3_000))]

    #[test]
    fn any_bytes_are_read_without_a_panic(pieces in prop::collection::vec(
        prop_oneof![
            9 => prop::sample::select(PIECES.split('|').map(Vec::from).collect::<Vec<_>>()),
            1 => prop::collection::vec(any::<u8>(), 0..6),
        ],
        0..60,
    )) {
        let raw = [b"X: y".to_vec(), pieces.concat()].concat();
        let mail = mail::read(&raw)?;
        prop_assert_eq!(mail.new_text.trim().is_empty(), mail.text.trim().is_empty());
        prop_assert!(!mail.subject.contains(['\r', '\n']));
        prop_assert_eq!(mail::fingerprint(&raw), mail::fingerprint(&[b"Received: by x\n", &raw[..]].concat()));
    }
}
