//! A file or a mail says the same to the model as to its reader.

use data_encoding::BASE64;
use proptest::prelude::*;
use serde_json::Value;

use super::attachments::{inspect, open};
use super::samples::*;
use super::{HEAD, read, read_parts};

const ORDER: &str = "| Item | Keep | Send back |\n|---|---|---|\n| Lamp |  | 2 |";

fn text_of(name: &str, bytes: &[u8]) -> String {
    let content = &open(&[(name, bytes)])[0];
    content["text"].as_str().unwrap_or_else(|| panic!("{content}")).into()
}

#[test]
fn html_with_gaps_or_struck_words_wins_over_the_plain_text_that_lacks_them() {
    let table = "<table><tr><th>Item<th>Keep<th>Send back<tr><td>Lamp<td>&nbsp;<td>2</table>";
    let cases = [
        ("Item Keep Send back\nLamp 2", table, ORDER),
        (
            "Send two three lamps",
            "Send <s>two</s> three <span style='text-decoration: line-through'>red lamps</span>",
            "Send ~~two~~ three ~~red lamps~~",
        ),
        (
            "Open https://crm.example/7 to read this.",
            "We now expect sixty guests on Friday.",
            "We now expect sixty guests on Friday.",
        ),
    ];
    for (plain, html, text) in cases {
        assert_eq!(
            read_parts("alternative", &[&format!("\n{plain}"), &format!("Content-Type: text/html\n\n{html}")]).text,
            text
        );
    }
    let merged = b"<table><tr><td>Zone<td>Size<td>Fee<tr><td rowspan=2>EU<td>S<td>4<tr><td>L<td>9</table>";
    assert!(text_of("fees.html", merged).ends_with("| EU | S | 4 |\n| EU | L | 9 |"));
}

#[test]
fn letters_survive() {
    let subject = "Повреждена упаковка".as_bytes();
    let words = [&subject[..5], &subject[5..]].map(|half| format!("=?utf-8?B?{}?=", BASE64.encode(half)));
    assert_eq!(
        read(&format!("Subject: {}\n =?UTF-8?Q?_caf=C3?= =?utf-8?q?=A9?=\n\nHi", words.join("\n "))).subject,
        "Повреждена упаковка café"
    );
    assert_eq!(text_of("a.html", b"<meta charset=\"iso-8859-15\"><p>5 \xA4"), "5 €");
    let csv = b"Name;Betrag\r\n\r\nJ\xF6rg M\xFCller ;12,50 \x80\r\n";
    assert_eq!(text_of("a.csv", csv), "| Name | Betrag |\n|---|---|\n| Jörg Müller | 12,50 € |");
}

#[test]
fn a_pdf_keeps_its_table_its_struck_price_its_form_and_its_direction() {
    let cells = [(72, 700, "Item"), (200, 700, "Keep"), (300, 700, "Send back"), (72, 684, "Lamp"), (340, 684, "2")];
    let table: String = cells.iter().map(|(x, y, text)| text_at(*x, *y, text)).collect();
    assert_eq!(
        text_of("a.pdf", &pdf(&format!("BT /F 20 Tf 72 760 Td (Order) Tj ET\n{table}"))),
        format!("# Order\n\n{ORDER}")
    );
    assert_eq!(text_of("a.pdf", &pdf(&(text_at(72, 700, "20 15 EUR") + "71 704 m 86 704 l S"))), "~~20~~ 15 EUR");
    let fields = "/Annots[<</Subtype/Widget/FT/Tx/T(order)/V(A-17)/Rect[110 695 200 715]>>\
        <</Subtype/Widget/FT/Btn/T(refund)/AS/Off/Rect[72 650 84 662]>>]";
    let form = text_of("a.pdf", &pdf_with(&text_at(72, 700, "Order:"), fields, b"null"));
    assert!(form.starts_with("Order: [order: A-17]") && form.ends_with("[refund: not ticked]"), "{form}");
    assert_eq!(text_of("a.pdf", &pdf(&text_at(72, 700, r"120 \3\2\1"))), "אבג 120");
}

#[test]
fn word_keeps_headings_gaps_and_deletions() {
    let row = |cells: [&str; 3]| {
        format!("<w:tr>{}</w:tr>", cells.map(|it| format!("<w:tc>{}</w:tc>", paragraph(it))).concat())
    };
    let body = [
        r#"<w:p><w:pPr><w:pStyle w:val="berschrift2"/></w:pPr><w:r><w:t>Returns</w:t></w:r></w:p>"#,
        r#"<w:p><w:r><w:rPr><w:strike/></w:rPr><w:t>14 </w:t></w:r><w:del><w:r><w:delText>or 21 </w:delText></w:r></w:del>"#,
        r#"<w:r><w:rPr><w:strike w:val="0"/></w:rPr><w:t>30 days</w:t></w:r></w:p>"#,
        &format!("<w:tbl>{}{}</w:tbl>", row(["Item", "Keep", "Send back"]), row(["Lamp", "", "2"])),
    ];
    assert_eq!(text_of("a.docx", &docx(&body.concat())), format!("## Returns\n\n~~14 or 21~~ 30 days\n\n{ORDER}"));
}

fn relationships(targets: &[&str]) -> Vec<u8> {
    let kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let one = |(n, target): (usize, &&str)| {
        let role = if target.contains("workbook") { "officeDocument" } else { "worksheet" };
        format!(r#"<Relationship Id="r{n}" Type="{kind}/{role}" Target="{target}"/>"#)
    };
    format!("<Relationships>{}</Relationships>", targets.iter().enumerate().map(one).collect::<String>()).into()
}

#[test]
fn sheets_and_slides_keep_their_tables_and_hide_what_is_hidden() {
    let text = |at: &str, text: &str| format!(r#"<c r="{at}" t="inlineStr"><is><t>{text}</t></is></c>"#);
    let sheet =
        [text("A1", "Item"), text("B1", "Keep"), text("C1", "Send back"), "</row><row>".into(), text("A2", "Lamp")]
            .concat();
    let sheet = format!(r#"<worksheet><sheetData><row>{sheet}<c r="C2"><v>2</v></c></row></sheetData></worksheet>"#);
    let sheets = br#"<workbook><sheets><sheet name="Order" r:id="r0"/><sheet name="Margins" state="hidden" r:id="r0"/></sheets></workbook>"#;
    let workbook = zip(&[
        ("_rels/.rels", &relationships(&["xl/workbook.xml"])),
        ("xl/workbook.xml", sheets),
        ("xl/_rels/workbook.xml.rels", &relationships(&["worksheets/a.xml"])),
        ("xl/worksheets/a.xml", sheet.as_bytes()),
    ]);
    assert_eq!(text_of("a.xlsx", &workbook), format!("## Order\n\n{ORDER}"));

    let cell = |text: &str| format!("<table:table-cell><text:p>{text}</text:p></table:table-cell>");
    let rest = r#"<table:table-cell table:number-columns-repeated="16000"/></table:table-row>"#;
    let row = |cells: [&str; 3]| format!("<table:table-row>{}{rest}", cells.map(cell).concat());
    let rows = row(["Item", "Keep", "Send back"]) + &row(["Lamp", "", "2"]);
    let content =
        format!(r#"<office:spreadsheet><table:table table:name="Order">{rows}</table:table></office:spreadsheet>"#);
    let ods = zip(&[("content.xml", content.as_bytes()), ("META-INF/manifest.xml", b"<manifest/>")]);
    assert_eq!(text_of("a.ods", &ods), format!("## Order\n\n{ORDER}"));

    let slide = |keys: &str, title: &str| {
        format!(r#"<p:sld {keys}><p:sp><p:ph type="title"/><a:p><a:r><a:t>{title}</a:t></a:r></a:p></p:sp></p:sld>"#)
    };
    let slides = zip(&[
        (
            "ppt/presentation.xml",
            br#"<p><p:sldId id="9" r:id="r1"/><p:sldId id="8" r:id="r2"/><p:sldId id="7" r:id="r0"/></p>"#,
        ),
        ("ppt/_rels/presentation.xml.rels", &relationships(&["slides/a.xml", "slides/b.xml", "slides/c.xml"])),
        ("ppt/slides/a.xml", slide("", "Last").as_bytes()),
        ("ppt/slides/b.xml", slide("", "First").as_bytes()),
        ("ppt/slides/c.xml", slide("show=\"0\"", "Hidden").as_bytes()),
    ]);
    assert_eq!(text_of("a.pptx", &slides), "# First\n\n# Last");
}

#[test]
fn an_archive_names_each_file_that_it_cannot_give() {
    let files: [(&str, &[u8]); 5] = [
        ("bad.docx", b"PK\x03\x04"),
        ("huge.txt", &vec![b'a'; 65 << 20]),
        ("inner.zip", &zip(&[("a.txt", b"deep")])),
        ("locked.xlsx", b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"),
        ("docs/invoice.pdf", &pdf(&text_at(72, 700, "Invoice 7"))),
    ];
    let text = text_of("all.zip", &zip(&files));
    for (file, outcome) in files.iter().zip(["damaged", "too large", "not supported", "password", "Invoice 7"]) {
        assert!(text.split("# ").any(|part| part.starts_with(file.0) && part.contains(outcome)), "{text}");
    }
}

#[test]
fn winmail_dat_and_signed_mail_are_unwrapped() {
    let attribute = |level: u8, id: u32, data: &[u8]| {
        let sum = data.iter().fold(0_u16, |sum, byte| sum.wrapping_add((*byte).into()));
        [&[level][..], &id.to_le_bytes(), &(data.len() as u32).to_le_bytes(), data, &sum.to_le_bytes()].concat()
    };
    let tnef = [
        b"\x78\x9F\x3E\x22\x01\0".to_vec(),
        attribute(1, 0x0008_9006, &[0, 0, 1, 0]),
        attribute(1, 0x0006_9007, &1252_u64.to_le_bytes()),
        attribute(2, 0x0006_9002, &[0; 14]),
        attribute(2, 0x0001_8010, b"Gr\xF6\xDFe.txt\0"),
        attribute(2, 0x0006_800F, b"Inside"),
    ];
    let row = &inspect(&[&format!("{HEAD}{}", with_files("", &[("winmail.dat", &tnef.concat())]))])[0];
    assert_eq!([&row["attachments"][1], &row["attachment_contents"][1]["text"]], ["Größe.txt", "Inside"]);

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("inner"), with_files("Signed words", &[("a.txt", b"Inside")])).unwrap();
    let openssl = |arguments: &str| {
        let output =
            std::process::Command::new("openssl").args(arguments.split(' ')).current_dir(&folder).output().unwrap();
        format!("{HEAD}{}", String::from_utf8(output.stdout).unwrap())
    };
    openssl("req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=ann");
    let sign = "smime -sign -nodetach -in inner -signer cert -inkey key";
    let rows = inspect(&[
        &openssl(sign),
        &openssl(&format!("{sign} -stream")),
        &openssl("smime -encrypt -aes128 -in inner cert"),
    ]);
    for row in [&rows[0], &rows[1]] {
        assert_eq!([&row["text"], &row["attachment_contents"][1]["text"]], ["Signed words", "Inside"]);
    }
    assert!(rows[2]["attachment_contents"][0]["unreadable"].as_str().unwrap().contains("encrypted"));
}

#[test]
fn a_scan_is_read_by_tesseract() {
    if testkit::installed("tesseract", &["--version"]) {
        assert!(text_of("scan.pdf", &scan()).ends_with("perhaps with mistakes:]\nHELLO"));
    }
}

proptest! {
    #![proptest_config(testkit::seeded(6))]

    #[test]
    fn a_file_with_changed_bytes_is_read_or_named_with_its_cause(changes in prop::collection::vec(any::<(usize, u8)>(), 1..6)) {
        let mut files = [pdf(&text_at(72, 700, "Invoice")), docx(&paragraph("Terms")), zip(&[("a.csv", b"a,b\n1,2")])];
        for file in &mut files {
            let length = file.len();
            changes.iter().for_each(|(at, byte)| file[at % length] = *byte);
        }
        let contents = open(&[("a.pdf", &files[0]), ("b.docx", &files[1]), ("c.zip", &files[2]), ("d.txt", b"Sound")]);
        let is_explained = |content: &Value| content["text"].is_string() || content["unreadable"].is_string();
        prop_assert!(contents.as_array().unwrap().iter().all(is_explained));
        prop_assert_eq!(&contents[3]["text"], "Sound");
    }
}
