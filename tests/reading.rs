//! Mail as people and machines send it, and as we write it.

mod attachments;
mod in_threads;
mod limits;
mod machines;
mod meaning;
mod quotes;
pub mod samples;
mod writing;

use protege::mail::{self, Mail};

const HEAD: &str = "From: ann@example.org\nSubject: Re: Order\n";

/// Reads `raw` with both kinds of line end, which must not matter.
fn read(raw: &str) -> Mail {
    let (mail, bare) = (mail::read(raw.replace('\n', "\r\n").as_bytes()).unwrap(), mail::read(raw.as_bytes()).unwrap());
    assert_eq!((&mail.text, &mail.new_text, mail.kind), (&bare.text, &bare.new_text, bare.kind));
    mail
}

/// The Content-Type field and the body of a multipart.
fn multipart(subtype: &str, parts: &[&str]) -> String {
    let boundary = format!("b{}", parts.concat().len());
    let body: String = parts.iter().map(|part| format!("--{boundary}\n{part}\n")).collect();
    format!("Content-Type: multipart/{subtype}; boundary={boundary}\n\n{body}--{boundary}--\n")
}

fn read_parts(subtype: &str, parts: &[&str]) -> Mail {
    read(&format!("{HEAD}{}", multipart(subtype, parts)))
}

fn names(mail: &Mail) -> Vec<&str> {
    mail.attachments.iter().map(|attachment| attachment.name.as_str()).collect()
}

const PHOTO: &str = "Content-Type: image/png\nContent-Transfer-Encoding: base64\n\niVBORw0KGgo";

#[test]
fn ids_are_unfolded_and_bracketed_and_keep_their_case() {
    let mail = read(
        "Message-ID:\n <CaSe.1\n @Example.org>\nReferences: <A@x> (first),\n\t<B@x><A@x>\nIn-Reply-To: C@x D@x\n\nHi",
    );
    assert_eq!(mail.message_id.unwrap(), "<CaSe.1@Example.org>");
    assert_eq!(mail.in_reply_to.unwrap(), "<C@x>");
    assert_eq!(mail.references, ["<A@x>", "<B@x>", "<C@x>", "<D@x>"]);
}

#[test]
fn addresses_stay_structured() {
    let mail = read(
        "From: \"Doe, Jane\" <Jane@Example.org>\nTo: Team: =?koi8-r?b?6dfBzg==?= <ivan@example.org>, b@example.org;\n\
         Cc: Roe, Rick <rick@example.org>\nCc: <@hop.example:c@example.org>\nDate: 1 Mar 2025 10:00 +0100\n\nHi",
    );
    let from = mail.from.unwrap();
    assert_eq!((from.name.as_deref(), from.address.as_str()), (Some("Doe, Jane"), "Jane@example.org"));
    assert_eq!((mail.to[0].name.as_deref(), mail.to[1].address.as_str()), (Some("Иван"), "b@example.org"));
    let cc: Vec<_> = mail.cc.iter().map(|mailbox| mailbox.address.as_str()).collect();
    assert_eq!(cc, ["rick@example.org", "c@example.org"]);
    assert_eq!(mail.date.unwrap().to_rfc3339(), "2025-03-01T09:00:00+00:00");
}

#[test]
fn any_charset_is_decoded_whatever_its_label() {
    let cases: [(&str, &[u8], &str); 6] = [
        ("ks_c_5601-1987", b"\xC1\xD6\xB9\xAE", "주문"),
        ("\"ISO-8859-1\"", b"Gr\xF6\xDFe \x80", "Größe €"),
        ("iso-2022-jp", b"\x1B$BCmJ8\x1B(B", "注文"),
        ("utf-7", b"Gr+APY-sse", "Grösse"),
        ("us-ascii", "Zoë".as_bytes(), "Zoë"),
        ("x-unheard-of", b"Die Gr\xF6\xDFe f\xFCr J\xF6rg", "Die Größe für Jörg"),
    ];
    for (label, body, text) in cases {
        let head = format!("{HEAD}Content-Type: text/plain; charset={label}\n\n");
        assert_eq!(mail::read(&[head.as_bytes(), body].concat()).unwrap().text, text, "{label}");
    }
}

#[test]
fn damaged_transfer_encodings_lose_no_words() {
    let text = |encoding, body| read(&format!("{HEAD}Content-Transfer-Encoding: {encoding}\n\n{body}")).text;
    assert_eq!(text("Quoted-Printable", "2 + 2 = 4, caf=C3=a9, so= \nft, né ="), "2 + 2 = 4, café, soft, né");
    assert_eq!(text("base64", "SGVs!bG8g\n d29ybGQ"), "Hello world");
}

#[test]
fn a_damaged_header_loses_no_words() {
    let mail = read("From ann Mon Mar 3\nFrom : ann@example.org\nstray\nSubject: Lamp\nWhere is it?\n\nThanks");
    assert_eq!((&*mail.subject, &*mail.text), ("Lamp", "Where is it?\n\nThanks"));
    assert_eq!(read("Subject: Only this").subject, "Only this");
    assert_eq!(read(&format!("{HEAD}Content-Type: multipart/mixed; boundary=gone\n\nHello")).text, "Hello");
    assert_eq!(read(&format!("{HEAD}Content-Type: multipart/mixed; boundary=b\n\n--b\n\nNo end")).text, "No end");
}

#[test]
fn flowed_lines_are_joined() {
    let text = |options, body| read(&format!("{HEAD}Content-Type: text/plain; format=Flowed{options}\n\n{body}")).text;
    assert_eq!(text("", "> one \n> two \nthree \nfour\n From\n-- \nAnn"), "> one two \nthree four\nFrom\n-- \nAnn");
    assert_eq!(text("; delsp=yes", "注文は \nどこ"), "注文はどこ");
}

#[test]
fn html_is_read_as_text_with_its_links() {
    let html = "<head><title>T</title><style>p{color:red}</style></head><p>Fish &amp;\n <b>chi</b>ps,&nbsp;see \
        <a href='https://example.org/?a=1&amp;b=2'>this</a> or <a href='https://example.org/x'>example.org/x</a>\
        <script>if (a<b) c()</script><!-- note --><ol><li>one<li><p>two</ol>\
        <table><tr><td>lamp<td>2<tr><td>desk</td><td>1</td></table><pre>a\n  b</pre><img src=x alt=Logo>";
    assert_eq!(
        read(&format!("{HEAD}Content-Type: text/html\n\n{html}")).text,
        "Fish & chips, see this <https://example.org/?a=1&b=2> or example.org/x\n1. one\n\n2. two\n\
         lamp | 2\ndesk | 1\n\na\n  b\n\n[Logo]"
    );
}

#[test]
fn the_plain_alternative_is_read_unless_it_is_a_stub() {
    let html = multipart("related", &["Content-Type: text/html\n\n<p>Rich words</p>", PHOTO]);
    for (plain, text) in [("Plain words", "Plain words"), (" ", "Rich words"), ("Please enable HTML.", "Rich words")] {
        let mail = read_parts("alternative", &[&format!("\n{plain}"), &html]);
        assert_eq!((&*mail.text, names(&mail)), (text, vec!["attachment-1.png"]));
    }
}

#[test]
fn text_on_both_sides_of_an_image_is_read() {
    let mail = read_parts("mixed", &["\nBefore", PHOTO, "Content-Type: text/html\n\n<p>After</p>"]);
    assert_eq!((&*mail.text, &*mail.attachments[0].bytes), ("Before\n\nAfter", &b"\x89PNG\r\n\x1A\n"[..]));
}

#[test]
fn an_attached_mail_is_read_and_is_never_history() {
    let inner =
        format!("From: bob@example.org\nSubject: =?utf-8?q?Caf=C3=A9?=\n{}", multipart("mixed", &["\nInner", PHOTO]));
    let encoded = format!("Content-Transfer-Encoding: base64\n\n{}", data_encoding::BASE64.encode(inner.as_bytes()));
    for rest in [format!("\n{inner}"), encoded] {
        let own = "\nSee this.\n\nOn 3 Mar 2025, Bo wrote:\n> Old";
        let mail = read_parts("mixed", &[own, &format!("Content-Type: message/rfc822\n{rest}")]);
        assert_eq!(
            mail.new_text,
            "See this.\n\n---------- Attached message ----------\nFrom: bob@example.org\nSubject: Café\n\nInner"
        );
        assert_eq!(names(&mail), ["attachment-1.png"]);
    }
}

#[test]
fn every_file_is_kept_under_a_harmless_name() {
    let file = |name| format!("Content-Disposition: attachment; {name}\n\nx");
    let parts = [
        PHOTO.to_owned(),
        file("filename=a.txt"),
        file("filename=a.txt"),
        file("filename=\"../../b.txt\""),
        file("filename*0*=utf-8''%E6%B3%A8;\n filename*1*=%E6%96%87%0A.txt"),
        file("filename=\"=?iso-8859-1?q?Gr=F6=DFe.txt?=\""),
    ];
    let mail = read_parts("mixed", &parts.each_ref().map(String::as_str));
    assert_eq!(names(&mail), ["attachment-1.png", "a.txt", "a.txt", "b.txt", "注文 .txt", "Größe.txt"]);
    assert_eq!(mail.text, "");
}

#[test]
fn a_boundary_counts_only_as_a_whole_line() {
    let raw = "Content-Type: multipart/mixed; boundary=b\n\n--b \n\nrun it with --b\n--best wishes\n--b--\nepilogue";
    assert_eq!(read(raw).text, "run it with --b\n--best wishes");
}

#[test]
fn a_redelivery_has_the_same_fingerprint_and_another_mail_does_not() {
    let print = |raw: &str| mail::fingerprint(raw.as_bytes());
    let first = print("Message-ID: <1@x>\nSubject: a b\n\nOne\nTwo\n");
    assert_eq!(
        first,
        print("Received: by x\r\nX-Filter: 3\r\nSubject: a\r\n b\r\nMessage-Id: <1@x>\r\n\r\nOne\r\nTwo")
    );
    for other in ["<1@x>\nSubject: a b\n\nOne\nToo", "<2@x>\nSubject: a b\n\nOne\nTwo", "<1@x>\nSubject: c\n\nOne\nTwo"]
    {
        assert_ne!(first, print(&format!("Message-ID: {other}")));
    }
}
