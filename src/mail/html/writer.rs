//! Writes the text of a stream of HTML tokens.

use url::Url;

use super::tag::{Open, Tag};
use super::{Converted, Purpose};
use crate::mail::table::{self, Table};

/// Deeper quotes get no more marks, so that the text cannot outgrow the HTML.
const MAX_QUOTE_MARKS: usize = 4;

/// Past this much text, relative links are dropped, because repeating the base URL could inflate the text.
const MAX_LINKED_BYTES: usize = 1 << 20;
const MAX_LINKS: usize = 5_000;
/// A table with a larger cell is taken to be page layout rather than data.
const MAX_CELL_BYTES: usize = 1_500;

#[derive(Default)]
pub struct Writer {
    purpose: Purpose,
    text: String,
    found: Converted,
    /// The line breaks and the separator to write before the next word.
    breaks: usize,
    gap: &'static str,
    bullet: Option<String>,
    /// The quote depth at each open `blockquote`. One that is only an indent does not add to the depth.
    quotes: Vec<usize>,
    /// For each open list, its next number if it has numbers.
    lists: Vec<Option<u32>>,
    /// The target of the open link, and where its text starts.
    link: Option<(String, usize)>,
    preformatted: usize,
    in_code: bool,
    base: Option<Url>,
    title: String,
    in_title: bool,
    has_top_heading: bool,
    struck: Open,
    furniture: Open,
    main: Open,
    article: Open,
    /// Where the page's `main` element begins and ends in the text.
    main_text: Option<(usize, usize)>,
    /// The innermost table and where its text starts. A table that contains another is not tracked.
    table: Option<(Table, usize)>,
}

impl Writer {
    pub fn new(purpose: Purpose, base: Option<Url>) -> Self {
        Self { purpose, base, ..Self::default() }
    }

    pub fn finish(mut self) -> Converted {
        self.end_link();
        if self.purpose == Purpose::Article {
            let main = self.main_text.and_then(|(start, end)| self.text.get(start..end.min(self.text.len())));
            let text = main.filter(|main| !main.trim().is_empty()).unwrap_or(&self.text).trim();
            let title = self.title.split_whitespace().collect::<Vec<_>>().join(" ");
            let lacks_title = !self.has_top_heading && !title.is_empty() && !text.is_empty();
            self.text = if lacks_title { format!("# {title}\n\n{text}") } else { text.into() };
        }
        Converted { text: self.text, ..self.found }
    }

    fn is_markdown(&self) -> bool {
        matches!(self.purpose, Purpose::Document | Purpose::Article)
    }

    pub fn open(&mut self, tag: &Tag) {
        self.separate(&tag.name);
        self.struck.open(tag, tag.strikes());
        self.follow_layout(tag);
        match tag.name.as_str() {
            "script" | "style" | "noscript" | "iframe" => self.in_code = true,
            "title" => (self.in_code, self.in_title) = (true, self.title.is_empty()),
            "meta" => self.found.is_unlisted |= tag.is_for_robots && tag.says_noindex,
            name @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6") if self.is_markdown() => {
                let level = name.trim_start_matches('h').parse().unwrap_or(1);
                self.has_top_heading |= level == 1 && !self.furniture.is_open();
                self.bullet = Some("#".repeat(level) + " ");
            }
            "table" => self.table = Some((Table::default(), self.text.len())),
            "tr" => self.table.iter_mut().for_each(|(table, _)| table.begin_row()),
            "br" => self.breaks += 1,
            "hr" => {
                self.word("________");
                self.breaks = 1;
            }
            "pre" => self.preformatted += 1,
            "blockquote" => {
                self.table = None;
                let is_indent = tag.style.contains("border:none") && !tag.style.contains("border-left");
                self.quotes.push(self.quote_depth() + usize::from(!is_indent));
            }
            "ul" => self.lists.push(None),
            "ol" => self.lists.push(tag.start.or(Some(1))),
            "li" => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let number = number.map(|next| std::mem::replace(next, next.saturating_add(1)));
                self.bullet = Some(number.map_or("- ".into(), |number| format!("{number}. ")));
            }
            "td" | "th" => {
                self.gap = " | ";
                self.table.iter_mut().for_each(|(table, _)| table.begin_cell(tag.colspan, tag.rowspan));
            }
            "a" => {
                self.end_link();
                let resolves = !tag.href.starts_with('#') && self.text.len() < MAX_LINKED_BYTES;
                let absolute = self.base.as_ref().filter(|_| resolves).and_then(|base| base.join(&tag.href).ok());
                self.found.links.extend(absolute.clone().filter(|_| self.found.links.len() < MAX_LINKS));
                self.link = Some((absolute.map_or_else(|| tag.href.clone(), String::from), self.text.len()));
            }
            "img" if !tag.alt.is_empty() => self.characters(&format!("[{}]", tag.alt)),
            _ => {}
        }
    }

    fn follow_layout(&mut self, tag: &Tag) {
        if tag.is_main() {
            // An unclosed menu must not hide the main content.
            self.furniture = Open::default();
            self.main_text.get_or_insert((self.text.len(), usize::MAX));
        }
        let is_boilerplate = match self.purpose {
            Purpose::Page => tag.name == "nav",
            Purpose::Article => !tag.is_main() && tag.is_boilerplate(self.main.is_open() || self.article.is_open()),
            Purpose::Mail | Purpose::Document => false,
        };
        self.furniture.open(tag, is_boilerplate);
        self.main.open(tag, tag.is_main());
        self.article.open(tag, tag.name == "article");
    }

    pub fn close(&mut self, name: &str) {
        (self.in_code, self.in_title) = (false, false);
        match name {
            "table" => self.end_table(),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" if self.is_markdown() => self.bullet = None,
            "a" => self.end_link(),
            "pre" => self.preformatted = self.preformatted.saturating_sub(1),
            "blockquote" => drop(self.quotes.pop()),
            "ul" | "ol" => drop(self.lists.pop()),
            "li" => self.bullet = None,
            _ => {}
        }
        if self.main.close(name) {
            self.main_text = self.main_text.map(|(start, _)| (start, self.text.len()));
        }
        for element in [&mut self.struck, &mut self.furniture, &mut self.article] {
            element.close(name);
        }
        self.separate(name);
    }

    /// Rewrites a data table as Markdown. Mail mostly uses tables for layout, so there a table is rewritten only if it
    /// has an empty or merged cell, which plain rows would hide.
    fn end_table(&mut self) {
        let Some((table, start)) = self.table.take() else { return };
        let has_merged_cells = table.has_merged_cells();
        let mut rows = table.into_rows();
        rows.retain(|row| table::filled(row) > 0);
        let is_labelled = |row: &Vec<String>| row.len() <= 2 && row.first().is_some_and(|it| it.ends_with([':', '：']));
        let is_prose = rows.iter().flatten().any(|cell| cell.len() > MAX_CELL_BYTES);
        let is_data = rows.len() > 1 && rows.iter().any(|row| table::filled(row) > 1) && !rows.iter().any(is_labelled);
        if !is_data || is_prose {
            return;
        }
        let markdown = table::to_markdown(&rows);
        let has_gaps = has_merged_cells || markdown.contains("|  |");
        if (has_gaps || self.is_markdown()) && self.text.is_char_boundary(start) {
            self.found.has_markup_with_meaning |= has_gaps && self.quote_depth() == 0;
            self.text.truncate(start);
            (self.link, self.breaks) = (None, 2);
            for line in markdown.lines() {
                self.word(line);
                self.breaks += 1;
            }
            self.breaks = 2;
        }
    }

    fn separate(&mut self, tag: &str) {
        let breaks = match tag {
            "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "blockquote" | "pre" => 2,
            "div" | "table" | "tr" | "ul" | "ol" | "li" | "dl" | "dt" | "dd" | "hr" | "center" | "section" => 1,
            "summary" | "details" | "aside" => 1,
            "article" | "header" | "footer" | "address" | "caption" | "figure" | "form" | "nav" | "main" => 1,
            _ => 0,
        };
        self.breaks = self.breaks.max(breaks);
    }

    fn end_link(&mut self) {
        let Some((target, start)) = self.link.take() else { return };
        let Some((scheme, rest)) = target.split_once(':') else { return };
        let label = self.text.get(start..).unwrap_or_default().trim();
        let is_shown = label.contains(rest.trim_matches('/'));
        if !is_shown && ["http", "https", "mailto", "tel", "ftp"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
        {
            self.gap = " ";
            self.word(&format!("<{target}>"));
        }
    }

    pub fn characters(&mut self, characters: &str) {
        if self.in_title {
            self.title.push_str(characters);
        }
        if self.in_code {
            return;
        }
        if self.preformatted > 0 {
            for (n, line) in characters.split('\n').enumerate() {
                self.breaks += usize::from(n > 0);
                self.word(line);
            }
            return;
        }
        for (n, word) in characters.split(char::is_whitespace).enumerate() {
            if n > 0 && self.gap.is_empty() {
                self.gap = " ";
            }
            // Newsletters pad their preview line with invisible characters.
            if !word.chars().all(|c| matches!(c, '\u{200B}' | '\u{200C}' | '\u{34F}' | '\u{AD}' | '\u{FEFF}')) {
                self.word(word);
            }
        }
    }

    fn quote_depth(&self) -> usize {
        self.quotes.last().copied().unwrap_or(0)
    }

    fn word(&mut self, word: &str) {
        if word.is_empty() || self.furniture.is_open() {
            return;
        }
        let is_struck = self.struck.is_open();
        self.found.has_markup_with_meaning |= is_struck;
        if let Some(cell) = self.table.as_mut().and_then(|(table, _)| table.cell()) {
            table::push_words(cell, if self.breaks > 0 || !self.gap.is_empty() { " " } else { "" }, word, is_struck);
        }
        if self.breaks > 0 || self.text.is_empty() {
            let breaks = if self.text.is_empty() { 0 } else { self.breaks.min(2) };
            let marks = self.quote_depth().min(MAX_QUOTE_MARKS);
            self.text.extend(std::iter::repeat_n('\n', breaks).chain(std::iter::repeat_n('>', marks)));
            self.gap = if marks > 0 { " " } else { "" };
        }
        if self.gap == " | " || self.bullet.is_some() {
            self.text.extend([std::mem::take(&mut self.gap), &self.bullet.take().unwrap_or_default()]);
        }
        table::push_words(&mut self.text, self.gap, word, is_struck);
        (self.breaks, self.gap) = (0, "");
    }
}
