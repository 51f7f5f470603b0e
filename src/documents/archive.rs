//! Reads ZIP files: both ZIP-based office formats and plain archives.

use std::io::{Cursor, Read};

use zip::result::ZipError;

use super::{MAX_PICTURES, MAX_TEXT_BYTES, Reading, Unreadable, open_document, sheets, slides, word};

const MAX_FILES: usize = 50;
const MAX_UNPACKED_BYTES: u64 = 64 * 1024 * 1024;

pub type Archive<'a> = zip::ZipArchive<Cursor<&'a [u8]>>;

impl From<ZipError> for Unreadable {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => Self::Encrypted,
            _ => Self::Damaged,
        }
    }
}

pub fn names(archive: &Archive<'_>) -> Vec<String> {
    archive.file_names().flatten().map(String::from).collect()
}

pub fn read(bytes: &[u8], is_in_archive: bool) -> Result<Reading, Unreadable> {
    let mut archive = Archive::new(Cursor::new(bytes))?;
    let has = |name| archive.index_for_name(name).is_some();
    // Word for the web names the main part document2.xml.
    let text = if let Some(main) = ["word/document.xml", "word/document2.xml"].into_iter().find(|name| has(name)) {
        word::read(&mut archive, main)
    } else if has("xl/workbook.xml") {
        sheets::read(bytes)
    } else if has("xl/workbook.bin") {
        sheets::read_binary(bytes)
    } else if has("ppt/presentation.xml") {
        slides::read(&mut archive)
    } else if has("content.xml") && has("META-INF/manifest.xml") {
        open_document::read(&mut archive)
    } else if is_in_archive {
        Err(Unreadable::Unsupported)
    } else {
        return files(&mut archive);
    };
    text.map(Reading::from)
}

/// Reads each file under a heading with its name. An unreadable file gets a note and does not affect the others.
fn files(archive: &mut Archive<'_>) -> Result<Reading, Unreadable> {
    let is_clutter = |name: &str| name.split('/').any(|part| part.starts_with('.') || part == "__MACOSX");
    let mut names = names(archive);
    names.retain(|name| !name.ends_with('/') && !is_clutter(name));
    let mut all = Reading { is_partial: names.len() > MAX_FILES, ..Reading::default() };
    let (mut room, mut refusals) = (MAX_UNPACKED_BYTES, Vec::new());
    for name in names.iter().take(MAX_FILES) {
        let reading = unpack(archive, name, &mut room).map(|bytes| super::named(name, bytes)).and_then(|file| {
            match super::image_type(&file.bytes) {
                Some(_) => Ok(Reading { text: "[An image]".into(), is_partial: false, pictures: vec![file] }),
                None => super::read_within(&file, true),
            }
        });
        let Reading { text, is_partial, pictures } = reading.unwrap_or_else(|why| {
            refusals.push(why);
            format!("[It cannot be opened because {why}.]").into()
        });
        all.text += &format!("# {}\n\n{text}\n\n", name.replace(char::is_control, " "));
        all.is_partial |= is_partial || all.pictures.len() + pictures.len() > MAX_PICTURES;
        all.pictures.extend(pictures);
        all.pictures.truncate(MAX_PICTURES);
        if all.text.len() >= MAX_TEXT_BYTES {
            break;
        }
    }
    match *refusals {
        _ if names.is_empty() => Err(Unreadable::Empty),
        [why, ..] if refusals.len() == names.len() && refusals.iter().all(|other| *other == why) => Err(why),
        _ => Ok(all),
    }
}

fn unpack(archive: &mut Archive<'_>, name: &str, room: &mut u64) -> Result<Vec<u8>, Unreadable> {
    let (entry, mut bytes) = (archive.by_name(name)?, Vec::new());
    if entry.size() > *room {
        return Err(Unreadable::TooLarge);
    }
    let size = entry.size();
    *room -= size;
    entry.take(size).read_to_end(&mut bytes).map_err(|_| Unreadable::Damaged)?;
    Ok(bytes)
}
