//! Reads an OpenDocument text, spreadsheet or presentation (OASIS ODF 1.3). All three mark up text and tables alike.

use std::collections::HashSet;

use super::Unreadable;
use super::archive::Archive;
use super::markdown::Markdown;
use super::xml::{self, Attributes, Next, Node};

/// Repeats are limited, because a row ends with an empty cell that repeats across thousands of columns.
const MAX_REPEATS: usize = 64;

#[derive(Default)]
struct Reader {
    out: Markdown,
    /// The style being defined.
    style: String,
    struck_styles: HashSet<String>,
    hidden_styles: HashSet<String>,
    /// For each open element that has a style, whether its text is struck through.
    struck: Vec<bool>,
    lists: usize,
    is_spreadsheet: bool,
    is_title: bool,
    sheet: String,
    repeats: Vec<usize>,
    link: Option<String>,
}

pub fn read(archive: &mut Archive<'_>) -> Result<String, Unreadable> {
    let mut is_encrypted = false;
    xml::walk(archive, "META-INF/manifest.xml", |node| {
        is_encrypted |= matches!(node, Node::Open("encryption-data", _));
        Next::Go
    })?;
    if is_encrypted {
        return Err(Unreadable::Encrypted);
    }
    let mut reader = Reader::default();
    xml::walk(archive, "content.xml", |node| reader.visit(node))?;
    // A text document keeps its page headers and footers in styles.xml.
    if !reader.is_spreadsheet {
        xml::walk(archive, "styles.xml", |node| match node {
            Node::Open("styles" | "frame" | "custom-shape", _) => Next::Skip,
            node => reader.visit(node),
        })?;
    }
    Ok(reader.out.finish())
}

impl Reader {
    fn visit(&mut self, node: Node<'_>) -> Next {
        match node {
            Node::Open("tracked-changes" | "covered-table-cell" | "creator" | "date" | "desc", _) => return Next::Skip,
            Node::Open("table", it) if it.get("style-name").is_some_and(|it| self.hidden_styles.contains(&it)) => {
                return Next::Skip;
            }
            Node::Open(name, it) => self.open(name, &it),
            Node::Close(name) => self.close(name),
            Node::Text(text) => self.out.words(&text.replace('\n', " "), self.struck.last() == Some(&true)),
        }
        self.out.next()
    }

    fn open(&mut self, name: &str, it: &Attributes<'_>) {
        if matches!(name, "p" | "h" | "span" | "table-cell") {
            let is_struck = it.get("style-name").is_some_and(|style| self.struck_styles.contains(&style));
            self.struck.push(is_struck || self.struck.last() == Some(&true));
        }
        match name {
            "style" => self.style = it.get("name").unwrap_or_default(),
            "text-properties" if it.get("text-line-through-style").is_some_and(|line| line != "none") => {
                self.struck_styles.insert(self.style.clone());
            }
            "table-properties" if it.is("display", &["false"]) => drop(self.hidden_styles.insert(self.style.clone())),
            "spreadsheet" => self.is_spreadsheet = true,
            "frame" => self.is_title = it.is("class", &["title"]),
            "p" | "h" => {
                self.out.begin_paragraph();
                if name == "h" || self.is_title || it.is("style-name", &["Title"]) {
                    self.out.make_heading(it.number("outline-level").unwrap_or(1));
                } else if self.lists > 0 {
                    self.out.make_item(self.lists - 1, "-");
                }
            }
            "list" => self.lists += 1,
            "s" | "tab" => self.out.words(" ", false),
            "line-break" => self.out.words("\n", false),
            "a" => self.link = it.get("href"),
            "table" => {
                self.sheet = it.get("name").unwrap_or_default();
                self.out.begin_table();
            }
            _ => {}
        }
        match (name, self.out.table()) {
            ("table-row", Some(table)) => table.begin_row(),
            ("table-cell", Some(table)) => {
                let span = |name| it.number(name).unwrap_or(1);
                table.begin_cell(span("number-columns-spanned"), span("number-rows-spanned"));
                self.repeats.push(span("number-columns-repeated").min(MAX_REPEATS));
            }
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        if matches!(name, "p" | "h" | "span" | "table-cell") {
            self.struck.pop();
        }
        match name {
            "p" | "h" => self.out.end_paragraph(),
            "frame" => self.is_title = false,
            "list" => self.lists = self.lists.saturating_sub(1),
            "a" => self.link.take().into_iter().for_each(|target| self.out.link_target(&target)),
            "table-cell" => {
                let (Some(repeats), Some(table)) = (self.repeats.pop(), self.out.table()) else { return };
                let text = table.cell().cloned().unwrap_or_default();
                for _ in 1..repeats {
                    table.begin_cell(1, 1);
                    table.cell().into_iter().for_each(|cell| cell.clone_from(&text));
                }
            }
            "table" if self.is_spreadsheet => {
                let rows = self.out.take_table();
                self.out.sheet(&self.sheet, &rows);
            }
            "table" => self.out.end_table(),
            _ => {}
        }
    }
}
