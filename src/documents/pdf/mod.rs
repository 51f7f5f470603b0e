//! A PDF file: the text of its pages, what was filled into its forms, and the images of pages that are scans.

mod glyphs;
mod layout;
mod scans;

use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::{Dictionary, Document, Object, ObjectId};

use self::glyphs::Page;
use super::{MAX_PICTURES, MAX_TEXT_BYTES, Reading, Unreadable};

/// A scan may have this much text of its own, such as a page number or the name of the app that made it.
const STAMP_CHARS: usize = 40;
const DEEPEST_FIELD: usize = 16;

pub fn read(bytes: &[u8]) -> Result<Reading, Unreadable> {
    let mut document = Document::load_mem(bytes).map_err(|error| match error {
        pdf_extract::Error::Decryption(_) => Unreadable::Encrypted,
        _ => Unreadable::Damaged,
    })?;
    if document.is_encrypted() {
        document.decrypt("").map_err(|_| Unreadable::Encrypted)?;
    }
    let images = scans::take_images(&mut document);
    let (pages, mut reading, mut failures) = (document.get_pages(), Reading::default(), 0);
    let mut body_size = layout::BodySize::default();
    for (&number, &id) in &pages {
        let mut page = Page::default();
        let outcome = catch_unwind(AssertUnwindSafe(|| pdf_extract::output_doc_page(&document, &mut page, number)));
        add_annotations(&document, id, &mut page);
        let text = layout::markdown(page.into_lines(), &mut body_size);
        reading.text += &format!("{text}\n\n");
        if !matches!(outcome, Ok(Ok(()))) {
            failures += usize::from(text.is_empty());
            reading.text += &format!("[Page {number} could not be read whole.]\n\n");
        }
        if text.chars().count() < STAMP_CHARS
            && let Some(scan) = scans::of_page(&document, id, &images)
        {
            let picture = (reading.pictures.len() < MAX_PICTURES).then(|| scans::as_file(&document, scan)).flatten();
            reading.is_partial |= picture.is_none();
            reading.pictures.extend(picture.map(|bytes| super::named(&format!("page {number}"), bytes)));
        }
        if reading.text.len() >= MAX_TEXT_BYTES {
            break;
        }
    }
    if failures == pages.len() && reading.pictures.is_empty() { Err(Unreadable::Damaged) } else { Ok(reading) }
}

/// Adds form values, notes and strike-outs, which a PDF stores apart from the page's content.
fn add_annotations(document: &Document, id: ObjectId, page: &mut Page) {
    let listed = document.get_dictionary(id).and_then(|page| page.get_deref(b"Annots", document)?.as_array());
    for annotation in listed.into_iter().flatten().filter_map(|it| document.dereference(it).ok()?.1.as_dict().ok()) {
        let inherited = |key| inherited(document, annotation, key);
        let corners = inherited("Rect").and_then(|it| it.as_array().ok()).into_iter().flatten();
        let corners: Vec<f64> = corners.filter_map(|it| it.as_float().ok().map(f64::from)).collect();
        let Ok(rectangle) = corners.try_into() else { continue };
        let string = |key| inherited(key).map(|value| text_of(document, value)).filter(|text| !text.is_empty());
        let label = string("TU").or(string("T")).unwrap_or_default();
        match (string("Subtype").as_deref(), string("FT").as_deref()) {
            (Some("Widget"), Some("Btn")) => {
                let Some(state) = string("AS").or(string("V")) else { continue };
                page.add_note(
                    rectangle,
                    format!("[{label}: {}]", if state == "Off" { "not ticked" } else { "ticked" }),
                );
            }
            (Some("Widget"), _) => {
                string("V").into_iter().for_each(|it| page.add_note(rectangle, format!("[{label}: {it}]")))
            }
            (Some("FreeText" | "Text"), _) => {
                string("Contents").into_iter().for_each(|note| page.add_note(rectangle, format!("[Note: {note}]")))
            }
            (Some("StrikeOut"), _) => page.strike(rectangle),
            _ => {}
        }
    }
}

fn inherited<'a>(document: &'a Document, field: &'a Dictionary, key: &str) -> Option<&'a Object> {
    let parent = |field: &&'a Dictionary| field.get_deref(b"Parent", document).ok()?.as_dict().ok();
    let mut line = std::iter::successors(Some(field), parent).take(DEEPEST_FIELD);
    line.find_map(|field| field.get_deref(key.as_bytes(), document).ok())
}

fn text_of(document: &Document, value: &Object) -> String {
    let one = |value: &Object| match document.dereference(value).map_or(value, |(_, value)| value) {
        Object::Name(name) => String::from_utf8_lossy(name).into(),
        value => pdf_extract::decode_text_string(value).unwrap_or_default(),
    };
    let text = value.as_array().map_or_else(|_| one(value), |all| all.iter().map(one).collect::<Vec<_>>().join(", "));
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
