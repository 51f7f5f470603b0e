use proptest::prelude::*;
use protege::mail::{self, Attachment, Automatic, Mailbox, Outgoing};

fn mailbox(name: &str, address: &str) -> Mailbox {
    Mailbox { name: Some(name.into()), address: address.parse().unwrap() }
}

fn reply(markdown: &str) -> Outgoing {
    Outgoing {
        from: mailbox("Поддержка", "support@example.com"),
        to: vec![mailbox("Doe, \"J\" Jane", "jane@example.org")],
        cc: Vec::new(),
        subject: "Re: 注文 7".into(),
        message_id: "<Ours@example.com>".into(),
        in_reply_to: Some("<CaSe@example.org>".into()),
        references: (0..50).map(|n| format!("<{n}@example.org>")).collect(),
        markdown: markdown.into(),
        automatic: Automatic::Replied,
        attachments: Vec::new(),
    }
}

fn bodies(markdown: &str) -> (String, String) {
    let raw = mail::compose(&reply(markdown));
    let parsed = mail_parser::MessageParser::new().parse(&raw).unwrap();
    (parsed.body_text(0).unwrap().replace("\r\n", "\n"), parsed.body_html(0).unwrap().into_owned())
}

#[test]
fn a_reply_reads_back_as_it_was_meant() {
    let mut outgoing = reply("Größe 7");
    let (name, bytes) = ("Größe \"7\".csv".into(), b"a\nb\r\xFF".to_vec());
    outgoing.attachments.push(Attachment { name, media_type: "text/csv".into(), charset: None, bytes });
    let mail = mail::read(&mail::compose(&outgoing)).unwrap();
    assert_eq!((mail.from.unwrap(), mail.to, mail.subject), (outgoing.from, outgoing.to, outgoing.subject));
    assert_eq!((mail.message_id.unwrap(), mail.in_reply_to), (outgoing.message_id, outgoing.in_reply_to));
    let ids = mail.references;
    assert_eq!((ids.len(), &*ids[0], &*ids[19]), (20, "<0@example.org>", "<CaSe@example.org>"));
    assert_eq!((&*mail.text, mail.attachments, mail.kind), ("Größe 7", outgoing.attachments, mail::Kind::AutoReply));
}

#[test]
fn the_text_body_reads_without_markdown() {
    let (text, _) = bodies(
        "## Hours\n\n**Open** 2*3*4, see [our **map**](https://example.org/m), [a@example.org](mailto:a@example.org) \
         or <https://example.org>.\n\n- snake\\_case and __init__\n\n```\n**code**\n```",
    );
    assert_eq!(
        text,
        "Hours\n\nOpen 2*3*4, see our map (https://example.org/m), a@example.org or <https://example.org>.\n\n\
         - snake_case and __init__\n\n```\n**code**\n```"
    );
}

#[test]
fn the_html_body_runs_and_fetches_nothing() {
    let (_, html) = bodies(
        "**Hi**\nAnn <img src=x> [a](JavaScript:x) [b](//example.org) ![c](https://example.org/c.png)\n\n<script>x</script>",
    );
    assert!(html.contains("<strong>Hi</strong><br />"), "{html}");
    assert!(html.contains("Ann &lt;img src=x&gt; a b <a href=\"https://example.org/c.png\">c</a>"), "{html}");
    assert!(html.contains("&lt;script&gt;") && !html.contains("<script") && !html.contains("<img"), "{html}");
}

#[test]
fn a_reply_subject_has_one_re() {
    for subject in ["Order: 7", "Re: Order: 7", "RE : AW: re[2]:Order: 7", "回复：SV: Order:\r\n 7"] {
        assert_eq!(mail::reply_subject(subject), "Re: Order: 7");
    }
    assert_eq!(mail::reply_subject("Fwd: Re: Order"), "Re: Fwd: Re: Order");
    assert_eq!(mail::reply_subject(""), "Re:");
}

fn awkward() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        4 => r#"\r|\n|\r\n|\r\nBcc: e@x|=\?utf-8\?q\?=0A\?=|[ \t"\\<>,;:()\x00\x7F\u{85}\u{2028}a注]|\*\*|\[|\]\(|/"#,
        1 => r#"x{1200}|注{400}|"{600}|(y ){600}| {1200}"#,
    ];
    prop::collection::vec(piece, 0..6).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(testkit::seeded(400))]

    #[test]
    fn no_header_can_be_broken_out_of([subject, name, id, markdown, file] in [(); 5].map(|()| awkward())) {
        let raw = mail::compose(&Outgoing {
            from: mailbox(&name, "support@example.com"),
            to: vec![mailbox(&name, "jane@example.org"); 2],
            subject,
            message_id: id.clone(),
            in_reply_to: Some(id.clone()),
            references: vec![id; 3],
            attachments: vec![Attachment {
                name: file.clone(),
                media_type: format!("text/{file}"),
                charset: Some(file.clone()),
                bytes: file.into(),
            }],
            ..reply(&markdown)
        });
        let text = String::from_utf8(raw)?;
        for line in text.split("\r\n") {
            prop_assert!(line.len() <= 998 && line.bytes().all(|b| matches!(b, b'\t' | b' '..=b'~')), "{line:?}");
        }
        let ours = "From To Subject Message-ID In-Reply-To References Auto-Submitted X-Auto-Response-Suppress Date \
            MIME-Version Content-Type";
        let head = text.split_once("\r\n\r\n").unwrap().0;
        for field in head.split("\r\n").filter(|line| !line.starts_with([' ', '\t'])) {
            prop_assert!(ours.split(' ').any(|name| field.starts_with(&format!("{name}:"))), "{field:?}");
        }
        let mail = mail::read(text.as_bytes())?;
        let to: Vec<_> = mail.to.iter().map(|mailbox| mailbox.address.as_str()).collect();
        prop_assert_eq!((to, mail.attachments.len()), (vec!["jane@example.org"; 2], 1));
    }
}
