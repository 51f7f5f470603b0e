//! Builds Markdown from the paragraphs and tables of an office file.

use super::MAX_TEXT_BYTES;
use super::xml::Next;
use crate::mail::table::{self, Table};

#[derive(Default)]
pub struct Markdown {
    text: String,
    /// A stack of open paragraphs, because a text box nests its paragraphs inside another paragraph.
    paragraphs: Vec<Paragraph>,
    tables: Vec<Table>,
    bytes: usize,
    was_item: bool,
}

#[derive(Default)]
struct Paragraph {
    mark: String,
    text: String,
}

impl Markdown {
    pub fn begin_paragraph(&mut self) {
        self.paragraphs.push(Paragraph::default());
    }

    pub fn make_heading(&mut self, level: usize) {
        self.paragraphs.last_mut().into_iter().for_each(|it| it.mark = "#".repeat(level.clamp(1, 6)) + " ");
    }

    /// Makes the paragraph a list item, unless it is a heading.
    pub fn make_item(&mut self, depth: usize, bullet: &str) {
        let plain = self.paragraphs.last_mut().filter(|it| !it.mark.starts_with('#'));
        plain.into_iter().for_each(|it| it.mark = format!("{}{bullet} ", "  ".repeat(depth.min(8))));
    }

    pub fn words(&mut self, words: &str, is_struck: bool) {
        if let Some(paragraph) = self.paragraphs.last_mut() {
            self.bytes += words.len();
            table::push_words(&mut paragraph.text, "", words, is_struck);
        }
    }

    /// Appends a link's target after its text, unless the text already shows the target.
    pub fn link_target(&mut self, target: &str) {
        let is_shown = |it: &Paragraph| it.text.trim_end().ends_with(target.trim_end_matches('/'));
        if target.starts_with("http") && !self.paragraphs.last().is_some_and(is_shown) {
            self.words(&format!(" <{target}>"), false);
        }
    }

    pub fn end_paragraph(&mut self) {
        if let Some(Paragraph { mark, text }) = self.paragraphs.pop() {
            self.block(&mark, text.trim());
        }
    }

    pub fn block(&mut self, mark: &str, text: &str) {
        if text.is_empty() {
            return;
        }
        if let Some(cell) = self.table().and_then(Table::cell) {
            return cell.extend([if cell.is_empty() { "" } else { "<br>" }, text]);
        }
        let is_item = !mark.is_empty() && !mark.starts_with('#');
        let text = if mark.is_empty() { text.into() } else { text.replace('\n', " ") };
        self.text.extend([if is_item && self.was_item { "\n" } else { "\n\n" }, mark, &text]);
        self.was_item = is_item;
    }

    pub fn begin_table(&mut self) {
        self.tables.push(Table::default());
    }

    pub fn table(&mut self) -> Option<&mut Table> {
        self.tables.last_mut()
    }

    pub fn take_table(&mut self) -> Vec<Vec<String>> {
        self.tables.pop().map(Table::into_rows).unwrap_or_default()
    }

    pub fn rows(&mut self, rows: &[Vec<String>]) {
        // Markdown has no nested tables, so an inner table is flattened.
        let text = match self.tables.is_empty() {
            true => table::to_markdown(rows),
            false => rows.iter().map(|row| row.join(" / ")).collect::<Vec<_>>().join("<br>"),
        };
        self.block("", &text);
    }

    pub fn end_table(&mut self) {
        let rows = self.take_table();
        self.rows(&rows);
    }

    /// Writes a sheet. It is split at empty rows, because a sheet often holds several tables.
    pub fn sheet(&mut self, name: &str, rows: &[Vec<String>]) {
        if rows.iter().all(|row| table::filled(row) == 0) {
            return;
        }
        self.block("## ", name);
        let has_figures = |row: &Vec<String>| row.iter().any(|cell| cell.contains(|c: char| c.is_ascii_digit()));
        let mut start = 0;
        for n in 1..rows.len() {
            // A row with digits is data, not headings, so it continues the table above.
            if table::filled(&rows[n - 1]) == 0 && table::filled(&rows[n]) > 0 && !has_figures(&rows[n]) {
                self.rows(&rows[std::mem::replace(&mut start, n)..n]);
            }
        }
        self.rows(&rows[start..]);
    }

    pub fn next(&self) -> Next {
        if self.bytes > MAX_TEXT_BYTES { Next::Stop } else { Next::Go }
    }

    pub fn finish(mut self) -> String {
        while !self.paragraphs.is_empty() {
            self.end_paragraph();
        }
        while !self.tables.is_empty() {
            self.end_table();
        }
        self.text
    }
}
