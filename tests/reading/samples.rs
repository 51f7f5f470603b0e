//! The smallest files of each format that say something.

use std::io::{Cursor, Write};

pub fn text_at(x: u32, y: u32, text: &str) -> String {
    format!("BT /F 12 Tf {x} {y} Td ({text}) Tj ET\n")
}

/// One page, which is also the form `/Page` that it may draw.
pub fn pdf(content: &str) -> Vec<u8> {
    pdf_with(content, "", b"null")
}

/// With more keys for the page, and an object 6 that the page may draw as `/Image`. In the font, `1` to `3` after a
/// backslash are the Hebrew letters alef, bet and gimel.
pub fn pdf_with(content: &str, page_keys: &str, object: &[u8]) -> Vec<u8> {
    let resources = "/Resources<</Font<</F 5 0 R>>/XObject<</Page 4 0 R/Image 6 0 R>>>>";
    let hebrew = "/Encoding<</Differences[1/afii57664/afii57665/afii57666]>>";
    let objects: [Vec<u8>; 6] = [
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".into(),
        format!("<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R{resources}{page_keys}>>").into(),
        format!("<</Subtype/Form/Length {}>>\nstream\n{content}\nendstream", content.len()).into(),
        format!("<</Type/Font/Subtype/Type1/BaseFont/Helvetica{}>>", if content.contains('\\') { hebrew } else { "" })
            .into(),
        object.into(),
    ];
    let (mut file, mut index) = (b"%PDF-1.4\n".to_vec(), String::from("xref\n0 7\n0000000000 65535 f \n"));
    for (n, object) in objects.iter().enumerate() {
        index += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{} 0 obj\n", n + 1).as_bytes(), object, b"\nendobj\n"].concat());
    }
    let end = format!("{index}trailer\n<</Size 7/Root 1 0 R>>\nstartxref\n{}\n%%EOF", file.len());
    [file, end.into()].concat()
}

/// A page that is one image, of the word HELLO.
pub fn scan() -> Vec<u8> {
    let letters = [
        "#...#.#####.#.....#......###.",
        "#...#.#.....#.....#.....#...#",
        "#...#.#.....#.....#.....#...#",
        "#####.####..#.....#.....#...#",
        "#...#.#.....#.....#.....#...#",
        "#...#.#.....#.....#.....#...#",
        "#...#.#####.#####.#####..###.",
    ];
    let is_ink = |x: usize, y: usize| {
        Some(*letters.get(y.checked_sub(100)? / 5)?.as_bytes().get(x.checked_sub(100)? / 5)? == b'#')
    };
    let pixels: Vec<u8> =
        (0..600 * 600).map(|n| if is_ink(n % 600, n / 600) == Some(true) { 0 } else { 255 }).collect();
    let keys =
        "<</Subtype/Image/Width 600/Height 600/BitsPerComponent 8/ColorSpace/DeviceGray/Length 360000>>\nstream\n";
    pdf_with("595 0 0 842 0 0 cm /Image Do", "", &[keys.as_bytes(), &pixels, b"\nendstream"].concat())
}

pub fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn docx(body: &str) -> Vec<u8> {
    let styles = r#"<w:styles><w:style w:styleId="berschrift2"><w:name w:val="heading 2"/></w:style></w:styles>"#;
    let document = format!("<w:document><w:body>{body}</w:body></w:document>");
    zip(&[("word/document.xml", document.as_bytes()), ("word/styles.xml", styles.as_bytes())])
}

pub fn paragraph(text: &str) -> String {
    format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>")
}

pub fn png(side: u32) -> Vec<u8> {
    let mut file = Vec::new();
    let pixels: Vec<u8> = (0..side * side).map(|n| (n % side) as u8).collect();
    png::Encoder::new(&mut file, side, side).write_header().unwrap().write_image_data(&pixels).unwrap();
    file
}

/// The body of a mail with these files, after its Content-Type field.
pub fn with_files(text: &str, files: &[(&str, &[u8])]) -> String {
    let head = "Content-Transfer-Encoding: base64\nContent-Type: application/octet-stream";
    let part =
        |(name, bytes): &(&str, &[u8])| format!("{head}; name={name}\n\n{}", data_encoding::BASE64_MIME.encode(bytes));
    let parts: Vec<String> = [format!("\n{text}")].into_iter().chain(files.iter().map(part)).collect();
    super::multipart("mixed", &parts.iter().map(String::as_str).collect::<Vec<_>>())
}
