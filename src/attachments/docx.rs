//! The text of a Word document (ECMA-376, WordprocessingML).

use std::io::{BufRead, BufReader, Cursor};

use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;
use zip::ZipArchive;

use super::MAX_TEXT_BYTES;

pub fn text(docx: &[u8]) -> anyhow::Result<String> {
    let mut archive = ZipArchive::new(Cursor::new(docx))?;
    // Word for the web calls it document2.xml.
    let main = if archive.index_for_name("word/document.xml").is_some() { "document" } else { "document2" };
    let mut text = String::new();
    append(BufReader::new(archive.by_name(&format!("word/{main}.xml"))?), &mut text)?;
    for extra in ["header1", "header2", "footer1", "footer2", "footnotes", "endnotes", "comments"] {
        if let Ok(part) = archive.by_name(&format!("word/{extra}.xml")) {
            append(BufReader::new(part), &mut text)?;
        }
    }
    Ok(text)
}

fn append(xml: impl BufRead, text: &mut String) -> anyhow::Result<()> {
    let (mut reader, mut buffer) = (Reader::from_reader(xml), Vec::new());
    let (mut in_text, mut in_run, mut cells) = (false, false, 0_usize);
    while text.len() < MAX_TEXT_BYTES {
        match reader.read_event_into(&mut buffer)? {
            Event::Start(tag) => match tag.local_name().into_inner() {
                "t" => in_text = true,
                "r" => in_run = true,
                "tc" => cells += 1,
                _ => {}
            },
            Event::End(tag) => match tag.local_name().into_inner() {
                "t" => in_text = false,
                "r" => in_run = false,
                "p" => text.push(if cells > 0 { ' ' } else { '\n' }),
                "tc" => {
                    cells = cells.saturating_sub(1);
                    text.push_str("| ");
                }
                "tr" => text.push('\n'),
                _ => {}
            },
            // Outside a run, `tab` defines a tab stop.
            Event::Empty(tag) if in_run => match tag.local_name().into_inner() {
                "tab" => text.push('\t'),
                "br" | "cr" => text.push('\n'),
                "noBreakHyphen" => text.push('-'),
                _ => {}
            },
            Event::Text(content) if in_text => text.push_str(&content),
            Event::GeneralRef(entity) if in_text => {
                text.extend(entity.resolve_char_ref()?);
                text.extend(resolve_predefined_entity(&entity));
            }
            Event::Eof => break,
            _ => {}
        }
        buffer.clear();
    }
    Ok(())
}
