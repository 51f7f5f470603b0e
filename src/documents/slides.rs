//! A PowerPoint presentation (ECMA-376, PresentationML).

use std::collections::HashMap;

use super::Unreadable;
use super::archive::Archive;
use super::markdown::Markdown;
use super::xml::{self, Next, Node};

const PRESENTATION: &str = "ppt/presentation.xml";

pub fn read(archive: &mut Archive<'_>) -> Result<String, Unreadable> {
    let targets: HashMap<_, _> = xml::relationships(archive, PRESENTATION)?.into_iter().collect();
    let (mut slides, mut out) = (Vec::new(), Markdown::default());
    xml::walk(archive, PRESENTATION, |node| {
        if let Node::Open("sldId", it) = node {
            slides.extend(it.get("id").and_then(|id| targets.get(&id)).map(|target| part(target)));
        }
        Next::Go
    })?;
    for slide in slides {
        if !append(archive, &slide, "", &mut out)? {
            continue;
        }
        for (_, target) in xml::relationships(archive, &slide)? {
            match () {
                () if target.contains("notesSlide") => append(archive, &part(&target), "Speaker's note: ", &mut out)?,
                () if target.contains("diagrams/data") => append(archive, &part(&target), "", &mut out)?,
                () => false,
            };
        }
    }
    Ok(out.finish())
}

fn part(target: &str) -> String {
    format!("ppt/{}", target.trim_start_matches("../").trim_start_matches("/ppt/"))
}

/// Appends the text of one part to `out`. Returns false if the part is a hidden slide.
fn append(archive: &mut Archive<'_>, part: &str, label: &str, out: &mut Markdown) -> Result<bool, Unreadable> {
    let (mut in_text, mut is_struck, mut is_title, mut is_shown, mut label) = (false, false, false, true, label);
    xml::walk(archive, part, |node| {
        match node {
            Node::Open("sld", it) if it.is("show", &["0", "false"]) => {
                is_shown = false;
                return Next::Stop;
            }
            Node::Open("Fallback", _) => return Next::Skip,
            Node::Open("fld", it) if it.is("type", &["slidenum"]) => return Next::Skip,
            Node::Open("sp" | "graphicFrame", _) => is_title = false,
            Node::Open("ph", it) => is_title = it.is("type", &["title", "ctrTitle"]),
            Node::Open("p", _) => {
                out.begin_paragraph();
                if is_title {
                    out.make_heading(1);
                }
            }
            Node::Close("p") => out.end_paragraph(),
            Node::Open("buChar" | "buAutoNum", _) => out.make_item(0, "-"),
            Node::Open("r", _) => is_struck = false,
            Node::Open("rPr", it) => is_struck = it.is("strike", &["sngStrike", "dblStrike"]),
            Node::Open("t", _) => in_text = true,
            Node::Close("t") => in_text = false,
            Node::Text(text) if in_text => {
                out.words(std::mem::take(&mut label), false);
                out.words(text, is_struck);
            }
            Node::Open("br", _) => out.words("\n", false),
            Node::Open("tbl", _) => out.begin_table(),
            Node::Close("tbl") => out.end_table(),
            Node::Open("tc", it) if it.is("hMerge", &["1", "true"]) || it.is("vMerge", &["1", "true"]) => {
                return Next::Skip;
            }
            Node::Open(name, it) => match (name, out.table()) {
                ("tr", Some(table)) => table.begin_row(),
                ("tc", Some(table)) => {
                    table.begin_cell(it.number("gridSpan").unwrap_or(1), it.number("rowSpan").unwrap_or(1))
                }
                _ => {}
            },
            _ => {}
        }
        out.next()
    })?;
    Ok(is_shown)
}
