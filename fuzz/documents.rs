//! Any bytes, taken for any format, are text or a named cause, and the text stays in proportion to them.

#![no_main]

#[expect(dead_code)]
#[path = "../src/documents/mod.rs"]
mod documents;
#[expect(dead_code, unused_imports)]
#[path = "../src/mail/mod.rs"]
mod mail;

use std::io::{Cursor, Write};

const PLAIN: [&str; 3] = ["a.html", "a.csv", "a.ics"];
/// Few random bytes would pass for a ZIP file, so the input is also tried as the main part of each office format.
const PARTS: [&str; 3] = ["word/document.xml", "content.xml", "ppt/slide.xml"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, bytes)) = input.split_first() else { return };
    let (name, file) = match usize::from(*choice) % 8 {
        n @ 0..3 => (PLAIN[n], bytes.into()),
        n @ 3..6 => ("a.zip", office_file(PARTS[n - 3], bytes)),
        6 => ("a.zip", bytes.into()),
        _ => ("a.pdf", pdf(bytes)),
    };
    if let Ok(reading) = documents::read(&documents::named(name, file)) {
        assert!(reading.text.len() <= documents::MAX_TEXT_BYTES);
        assert!(!PLAIN.contains(&name) || reading.text.len() <= 10_000 + 200 * bytes.len());
    }
});

fn office_file(part: &str, xml: &[u8]) -> Vec<u8> {
    let beside: &[(&str, &[u8])] = match part {
        "content.xml" => &[("META-INF/manifest.xml", b"")],
        "ppt/slide.xml" => &[
            ("ppt/presentation.xml", b"<sldId id='1'/>"),
            ("ppt/_rels/presentation.xml.rels", b"<Relationship Id='1' Target='slide.xml'/>"),
        ],
        _ => &[],
    };
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, bytes) in beside.iter().chain([&(part, xml)]) {
        zip.start_file(*name, stored).expect("a name");
        zip.write_all(bytes).expect("room");
    }
    zip.finish().expect("an archive").into_inner()
}

/// A sound page on which the bytes place words and strokes. The layout is ours, and the PDF library's panics are not.
fn pdf(bytes: &[u8]) -> Vec<u8> {
    use pdf_extract::{Document, Object, Stream, dictionary};

    let draw = |&[x, y, size, letter]: &[u8; 4]| match letter {
        b'a'..=b'z' | b'0'..=b'9' | b' ' | b'.' => format!("BT /F {} Tf {x} {y} Td ({}) Tj ET\n", size / 8, letter as char),
        _ => format!("{x} {y} m {size} {y} l S\n"),
    };
    let mut document = Document::with_version("1.4");
    let content: String = bytes.as_chunks().0.iter().map(draw).collect();
    let (content, pages) = (document.add_object(Stream::new(dictionary! {}, content.into())), document.new_object_id());
    let font = dictionary! {"Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Helvetica"};
    let page = document.add_object(dictionary! {
        "Type" => "Page", "Parent" => pages, "Contents" => content, "MediaBox" => [0, 0, 300, 300].map(Object::from).to_vec(),
        "Resources" => dictionary! {"Font" => dictionary! {"F" => font}},
    });
    document.set_object(pages, dictionary! {"Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1});
    let catalog = document.add_object(dictionary! {"Type" => "Catalog", "Pages" => pages});
    document.trailer.set("Root", catalog);
    let mut file = Vec::new();
    document.save_to(&mut file).expect("room");
    file
}
