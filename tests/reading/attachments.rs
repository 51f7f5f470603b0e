//! Through `protege mail inspect`, since documents are read by a child of the real binary.

use std::process::Command;

use serde_json::{Value, json};

use super::HEAD;
use super::samples::{docx, paragraph, pdf, with_files};

pub fn inspect(mails: &[&str]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_protege"));
    command.current_dir(&folder).args(["mail", "inspect", "--json"]);
    for (n, mail) in mails.iter().enumerate() {
        std::fs::write(folder.path().join(n.to_string()), mail).unwrap();
        command.arg(n.to_string());
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// What is made of each file, when the mail calls them all `application/octet-stream`.
pub fn open(files: &[(&str, &[u8])]) -> Value {
    inspect(&[&format!("{HEAD}{}", with_files("", files))])[0]["attachment_contents"].take()
}

#[test]
fn a_refused_mail_does_not_lose_the_other_rows() {
    let rows = inspect(&[&"X: y\n".repeat(1_001), "\u{FEFF}From: jö@bücher.example\r\n\r\nHi"]);
    assert_eq!(rows[0]["error"], "refused: the header has more than 1000 fields");
    assert_eq!([&rows[1]["from"], &rows[1]["new_text"], &rows[1]["kind"]], ["jö@bücher.example", "Hi", "person"]);
}

#[test]
fn a_saved_mail_may_have_any_line_ends() {
    let mails = ["\n", "\r\n", "\r"].map(|end| "\nSubject: Order\n\nHi".replace('\n', end));
    for row in inspect(&mails.each_ref().map(String::as_str)).as_array().unwrap() {
        assert_eq!([&row["subject"], &row["text"]], ["Order", "Hi"]);
    }
}

#[test]
fn text_files_are_read_within_the_budget() {
    let long = "注".repeat(20_001);
    let contents = open(&[
        ("excel.CSV", b"\xFF\xFEa\0,\0\xE9\0"),
        ("page.html", b"<p>A &amp; B"),
        ("long.txt", long.as_bytes()),
        ("setup.exe", b"MZ"),
    ]);
    assert_eq!([&contents[0]["text"], &contents[1]["text"]], ["a,é", "A & B"]);
    assert_eq!(contents[2], json!({"text": "注".repeat(20_000), "truncated": true}));
    assert_eq!(contents[3]["unreadable"], "this type of file is not supported");
}

#[test]
fn an_invitation_says_what_when_where_and_who() {
    let invitation = "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nBEGIN:VTIMEZONE\r\nDTSTART:19700101T000000\r\nEND:VTIMEZONE\r\n\
        BEGIN:VEVENT\r\nSUMMARY:Tea\\, and ca\r\n ke\r\nDTSTART;TZID=Europe/Oslo:20250303T100000\r\n\
        DTEND:20250303T100000Z\r\nLOCATION:Room 2\r\nORGANIZER;CN=\"Doe; J: Jane\":mailto:jane@example.org\r\n\
        BEGIN:VALARM\r\nDESCRIPTION:Ring\r\nEND:VALARM\r\nEND:VEVENT\r\nEND:VCALENDAR";
    assert_eq!(
        open(&[("invite.ics", invitation.as_bytes())])[0]["text"],
        "Calendar invitation\nWhat: Tea, and cake\nStarts: Monday 2025-03-03 10:00 (Europe/Oslo)\n\
         Ends: Monday 2025-03-03 10:00 (UTC)\nWhere: Room 2\nOrganizer: Doe; J: Jane <jane@example.org>"
    );
}

#[test]
fn documents_are_read_and_a_bad_one_costs_only_itself() {
    let table =
        format!("<w:tbl><w:tr><w:tc>{}</w:tc><w:tc>{}</w:tc></w:tr></w:tbl>", paragraph("lamp"), paragraph("2"));
    let contents = open(&[
        ("broken.pdf", b"%PDF-1.4 and no more"),
        ("broken.docx", b"PK\x03\x04"),
        ("endless.pdf", &pdf("/Page Do")),
        ("scan.pdf", &pdf("")),
        ("swollen.docx", &docx(&paragraph(&"a".repeat(1_000)).repeat(10_000))),
        ("unnamed", &pdf("BT /F 12 Tf 72 700 Td (Invoice 7) Tj ET")),
        ("order.docx", &docx(&(paragraph("Fish &amp; caf&#233;") + &table))),
    ]);
    for (n, why) in ["damaged", "damaged", "too much time or memory", "no text"].into_iter().enumerate() {
        assert!(contents[n]["unreadable"].as_str().unwrap().contains(why), "{}", contents[n]);
    }
    assert_eq!(contents[4]["truncated"], true);
    assert_eq!([&contents[5]["text"], &contents[6]["text"]], ["Invoice 7", "Fish & café\n\n| lamp | 2 |\n|---|---|"]);
}

#[test]
fn a_large_png_is_shrunk_to_a_jpeg() {
    let pixels: Vec<u8> = (0..8_200 * 16 * 4).map(|n| (n % 251) as u8).collect();
    let mut wide = Vec::new();
    let mut encoder = png::Encoder::new(&mut wide, 8_200, 16);
    encoder.set_color(png::ColorType::Rgba);
    encoder.write_header().unwrap().write_image_data(&pixels).unwrap();
    assert_eq!(open(&[("a.png", &wide)])[0]["image"], "image/jpeg");
}

#[test]
fn an_image_is_known_by_its_bytes_and_a_large_photo_is_shrunk() {
    let pixels: Vec<u8> = (0..8_200 * 16 * 3).map(|n| (n % 251) as u8).collect();
    let mut panorama = Vec::new();
    jpeg_encoder::Encoder::new(&mut panorama, 90).encode(&pixels, 8_200, 16, jpeg_encoder::ColorType::Rgb).unwrap();
    let poster = b"\x89PNG\r\n\x1A\n\0\0\0\rIHDR\0\0\x40\0\0\0\x40\0";
    let contents = open(&[("a.png", b"GIF89a\x01\0\x01\0"), ("b.jpg", &panorama), ("c.png", poster)]);
    assert_eq!(contents[0], json!({"image": "image/gif", "bytes": 10}));
    assert_eq!(contents[1]["image"], "image/jpeg");
    assert!(contents[1]["bytes"].as_u64().unwrap() < panorama.len() as u64 / 2);
    assert_eq!(contents[2]["unreadable"], "the image is too large");
}
