//! A Word document (ECMA-376, WordprocessingML).

use std::collections::{HashMap, HashSet};

use super::Unreadable;
use super::archive::{self, Archive};
use super::markdown::Markdown;
use super::xml::{self, Next, Node};

const OFF: &[&str] = &["0", "false", "off"];

/// The paragraph styles and list formats from styles.xml and numbering.xml.
#[derive(Default)]
struct Styles {
    /// The heading level by style id. Headings are recognised by the style's name, because Word localises the ids.
    headings: HashMap<String, usize>,
    /// The list ids and depths that are numbered rather than bulleted.
    numbered: HashSet<(String, usize)>,
}

pub fn read(archive: &mut Archive<'_>, main: &str) -> Result<String, Unreadable> {
    let (styles, mut out) = (Styles::read(archive)?, Markdown::default());
    append(archive, main, &styles, &mut out)?;
    let (mut text, mut seen) = (out.finish(), HashSet::new());
    let others = [("header", "Page header"), ("footer", "Page footer"), ("footnotes", "Footnotes")];
    for (kind, title) in others.into_iter().chain([("endnotes", "Endnotes"), ("comments", "Comments")]) {
        for name in archive::names(archive).iter().filter(|name| name.starts_with(&format!("word/{kind}"))) {
            let mut out = Markdown::default();
            append(archive, name, &styles, &mut out)?;
            let part = out.finish();
            if !part.is_empty() && text.len() < super::MAX_TEXT_BYTES && seen.insert(part.clone()) {
                text += &format!("\n\n{title}: {}", part.trim());
            }
        }
    }
    Ok(text)
}

fn append(archive: &mut Archive<'_>, part: &str, styles: &Styles, out: &mut Markdown) -> Result<(), Unreadable> {
    let targets: HashMap<_, _> = xml::relationships(archive, part)?.into_iter().collect();
    let (mut in_text, mut is_struck, mut is_deleted, mut is_hidden) = (false, false, false, false);
    let (mut link, mut depth, mut counts) = (None, 0, HashMap::<String, [usize; 9]>::new());
    xml::walk(archive, part, |node| {
        match node {
            // Skip tracked old formatting, moved text, tab stops, and a text box's copy for older programs.
            Node::Open("Fallback" | "moveFrom" | "pPrChange" | "rPrChange" | "tabs", _) => return Next::Skip,
            Node::Open("p", _) => {
                depth = 0;
                out.begin_paragraph();
            }
            Node::Close("p") => {
                is_deleted = false;
                out.end_paragraph();
            }
            Node::Open("pStyle", it) => {
                it.get("val").and_then(|id| styles.headings.get(&id)).into_iter().for_each(|n| out.make_heading(*n))
            }
            Node::Open("ilvl", it) => depth = it.number("val").unwrap_or(0).min(8),
            Node::Open("numId", it) if !it.is("val", &["0"]) => {
                let list = (it.get("val").unwrap_or_default(), depth);
                let count = counts.entry(list.0.clone()).or_default();
                count[depth] += 1;
                count[depth + 1..].fill(0);
                let bullet = if styles.numbered.contains(&list) { format!("{}.", count[depth]) } else { "-".into() };
                out.make_item(depth, &bullet);
            }
            Node::Open("r", _) => (is_struck, is_hidden) = (false, false),
            Node::Open("strike" | "dstrike", it) => is_struck |= !it.is("val", OFF),
            Node::Open("vanish", it) => is_hidden = !it.is("val", OFF),
            Node::Open("del", _) => is_deleted = true,
            Node::Close("del") => is_deleted = false,
            Node::Open("t" | "delText", _) => in_text = true,
            Node::Close("t" | "delText") => in_text = false,
            Node::Text(text) if in_text && !is_hidden => out.words(text, is_struck || is_deleted),
            Node::Open("tab", _) => out.words("\t", false),
            Node::Open("br" | "cr", _) => out.words("\n", false),
            Node::Open("noBreakHyphen", _) => out.words("-", is_struck),
            Node::Open("footnoteReference" | "endnoteReference", it) => {
                out.words(&format!("[^{}]", it.get("id").unwrap_or_default()), false)
            }
            Node::Open("footnote" | "endnote", it) if it.get("type").is_some() => return Next::Skip,
            Node::Open("footnote" | "endnote", it) => {
                out.block("", &format!("[^{}]:", it.get("id").unwrap_or_default()))
            }
            Node::Open("hyperlink", it) => link = it.get("id").and_then(|id| targets.get(&id)),
            Node::Close("hyperlink") => link.take().into_iter().for_each(|target| out.link_target(target)),
            Node::Open("tbl", _) => out.begin_table(),
            Node::Close("tbl") => out.end_table(),
            Node::Open(name, it) => match (name, out.table()) {
                ("tr", Some(table)) => table.begin_row(),
                ("tc", Some(table)) => table.begin_cell(1, 1),
                ("gridBefore", Some(table)) => table.begin_cell(it.number("val").unwrap_or(1), 1),
                ("gridSpan", Some(table)) => table.widen_cell(it.number("val").unwrap_or(1)),
                ("vMerge", Some(table)) if !it.is("val", &["restart"]) => table.continue_cell_above(),
                _ => {}
            },
            _ => {}
        }
        out.next()
    })
}

impl Styles {
    fn read(archive: &mut Archive<'_>) -> Result<Self, Unreadable> {
        let (mut styles, mut id) = (Self::default(), String::new());
        xml::walk(archive, "word/styles.xml", |node| {
            let level = match node {
                Node::Open("style", it) => {
                    id = it.get("styleId").unwrap_or_default();
                    None
                }
                Node::Open("name", it) => it.get("val").and_then(|name| match &*name.to_lowercase() {
                    "title" => Some(1),
                    name => name.strip_prefix("heading ")?.parse().ok(),
                }),
                Node::Open("outlineLvl", it) => it.number("val").filter(|level| *level < 9).map(|level| level + 1),
                _ => None,
            };
            styles.headings.extend(level.map(|level| (id.clone(), level)));
            Next::Go
        })?;
        let (mut depths, mut depth) = (HashMap::<String, u16>::new(), 0);
        xml::walk(archive, "word/numbering.xml", |node| {
            match node {
                Node::Open("abstractNum", it) => id = it.get("abstractNumId").unwrap_or_default(),
                Node::Open("num", it) => id = it.get("numId").unwrap_or_default(),
                Node::Open("lvlOverride", _) => return Next::Skip,
                Node::Open("lvl", it) => depth = it.number("ilvl").unwrap_or(0).min(8),
                Node::Open("numFmt", it) if it.is("val", &["decimal"]) => {
                    *depths.entry(id.clone()).or_default() |= 1 << depth
                }
                Node::Open("abstractNumId", it) => {
                    let bits = it.get("val").and_then(|kind| depths.get(&kind).copied()).unwrap_or(0);
                    styles
                        .numbered
                        .extend((0..9).filter(|depth| bits >> depth & 1 == 1).map(|depth| (id.clone(), depth)));
                }
                _ => {}
            }
            Next::Go
        })?;
        Ok(styles)
    }
}
