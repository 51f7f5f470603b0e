//! Streams the XML parts of an office file. A tree could fill the memory, as a few bytes can unpack to a huge part.

use std::io::BufReader;

use quick_xml::escape::{resolve_predefined_entity, unescape};
use quick_xml::events::{BytesStart, Event};

use super::Unreadable;
use super::archive::Archive;

/// An XML event. Element names have no namespace prefix.
pub enum Node<'a> {
    Open(&'a str, Attributes<'a>),
    Close(&'a str),
    Text(&'a str),
}

pub enum Next {
    Go,
    /// Skips to the end of the element that has just opened.
    Skip,
    Stop,
}

pub struct Attributes<'a>(&'a BytesStart<'a>);

impl Attributes<'_> {
    /// Returns the last attribute with this local name. A slide has both `id` and `r:id`, and the second is needed.
    pub fn get(&self, name: &str) -> Option<String> {
        let found = self.0.attributes().flatten().filter(|it| it.key.local_name().into_inner() == name).last()?;
        unescape(&found.value).ok().map(String::from)
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.get(name)?.parse().ok()
    }

    pub fn is(&self, name: &str, values: &[&str]) -> bool {
        self.get(name).is_some_and(|value| values.contains(&&*value))
    }
}

/// Calls `visit` for each node of `part`. A missing part is treated as empty.
pub fn walk(archive: &mut Archive<'_>, part: &str, mut visit: impl FnMut(Node<'_>) -> Next) -> Result<(), Unreadable> {
    if archive.index_for_name(part).is_none() {
        return Ok(());
    }
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(archive.by_name(part)?));
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut skipped) = (Vec::new(), 0_usize);
    loop {
        buffer.clear();
        let event = reader.read_event_into(&mut buffer).map_err(|_| Unreadable::Damaged)?;
        let next = match &event {
            Event::Eof => Next::Stop,
            Event::Start(_) if skipped > 0 => Next::Skip,
            _ if skipped > 0 => {
                skipped -= usize::from(matches!(event, Event::End(_)));
                Next::Go
            }
            Event::Start(tag) => visit(Node::Open(tag.local_name().into_inner(), Attributes(tag))),
            Event::End(tag) => visit(Node::Close(tag.local_name().into_inner())),
            Event::Text(text) => visit(Node::Text(text)),
            Event::GeneralRef(entity) => {
                let character = entity.resolve_char_ref().ok().flatten().map(String::from);
                visit(Node::Text(character.as_deref().or(resolve_predefined_entity(entity)).unwrap_or_default()))
            }
            _ => Next::Go,
        };
        match next {
            Next::Go => {}
            Next::Skip => skipped += 1,
            Next::Stop => return Ok(()),
        }
    }
}

/// Returns the id and target of each relationship of `part` (ECMA-376, part 2).
pub fn relationships(archive: &mut Archive<'_>, part: &str) -> Result<Vec<(String, String)>, Unreadable> {
    let ((folder, name), mut found) = (part.rsplit_once('/').unwrap_or_default(), Vec::new());
    walk(archive, &format!("{folder}/_rels/{name}.rels"), |node| {
        if let Node::Open("Relationship", attributes) = node {
            found.extend(attributes.get("Id").zip(attributes.get("Target")));
        }
        Next::Go
    })?;
    Ok(found)
}
