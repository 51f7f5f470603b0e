//! Finds the headings, paragraphs and tables among a page's lines. A PDF only says where each glyph is.

use std::collections::BTreeMap;

use unicode_bidi::{BidiClass, BidiInfo, Level, bidi_class};
use unicode_normalization::UnicodeNormalization;

use super::glyphs::{Glyph, Line};
use crate::mail::table;

// Distances are in multiples of the font size.
const WORD_GAP: f64 = 0.13;
const CELL_GAP: f64 = 1.1;
const PARAGRAPH_GAP: f64 = 1.7;
const ROW_GAP: f64 = 4.0;
const MAX_HEADING_BYTES: usize = 160;

/// Counts the glyphs of each size so far. The most common size is taken to be the body text.
#[derive(Default)]
pub struct BodySize(BTreeMap<u32, usize>);

struct Row {
    baseline: f64,
    size: f64,
    cells: Vec<Cell>,
}

struct Cell {
    left: f64,
    right: f64,
    text: String,
}

pub fn markdown(lines: Vec<Line>, sizes: &mut BodySize) -> String {
    for glyph in lines.iter().flat_map(|line| &line.glyphs) {
        *sizes.0.entry(glyph.size.round() as u32).or_default() += 1;
    }
    let body_size = sizes.0.iter().max_by_key(|(_, count)| **count).map_or(1.0, |(size, _)| f64::from(*size));
    let rows: Vec<_> = lines.iter().map(Row::of).filter(|row| !row.cells.is_empty()).collect();
    let (mut text, mut at) = (String::new(), 0);
    while let Some(row) = rows.get(at) {
        let length = table_length(&rows[at..], body_size);
        if length > 1 {
            text += &format!("\n\n{}\n", table::to_markdown(&aligned(&rows[at..at + length])));
            at += length;
            continue;
        }
        let line = row.cells.iter().map(|cell| &*cell.text).collect::<Vec<_>>().join("  ");
        let is_apart = at > 0 && (rows[at - 1].baseline - row.baseline).abs() > PARAGRAPH_GAP * row.size;
        text += &match row.size / body_size {
            1.5.. if line.len() < MAX_HEADING_BYTES => format!("\n\n# {line}\n"),
            1.18.. if line.len() < MAX_HEADING_BYTES => format!("\n\n## {line}\n"),
            _ if is_apart => format!("\n\n{line}"),
            _ => format!("\n{line}"),
        };
        at += 1;
    }
    text.trim().replace("\n\n\n", "\n\n")
}

/// Returns how many of the leading `rows` form a table. A few single-cell rows are allowed, since cells can wrap.
fn table_length(rows: &[Row], body_size: f64) -> usize {
    let mut length = 0;
    for (n, row) in rows.iter().enumerate() {
        let is_near = n == 0 || (rows[n - 1].baseline - row.baseline).abs() < ROW_GAP * row.size;
        let crosses_columns = |cell: &Cell| rows[0].cells.iter().filter(|it| it.overlaps(cell)).count() > 1;
        match &*row.cells {
            _ if !is_near => break,
            [cell] if n == 0 || n > length + 2 || row.size > 1.18 * body_size || crosses_columns(cell) => break,
            [_] => {}
            _ => length = n + 1,
        }
    }
    length
}

/// Assigns each cell to a column by its position, so that empty cells do not shift the others.
fn aligned(rows: &[Row]) -> Vec<Vec<String>> {
    let mut fullest_first: Vec<_> = rows.iter().collect();
    fullest_first.sort_by_key(|row| std::cmp::Reverse(row.cells.len()));
    let mut columns: Vec<Cell> = Vec::new();
    // A full row fills the columns in order, since a left-aligned heading may not overlap right-aligned
    // figures.
    let width = fullest_first.first().map_or(0, |row| row.cells.len());
    for row in fullest_first {
        let fits_in_order = columns.len() == width && row.cells.len() == width && {
            let is_astray =
                |(n, cell): (usize, &Cell)| columns.iter().enumerate().any(|(m, it)| m != n && it.overlaps(cell));
            !row.cells.iter().enumerate().any(is_astray)
        };
        for (n, cell) in row.cells.iter().enumerate() {
            let under: Vec<_> = (0..columns.len())
                .filter(|&m| if fits_in_order { m == n } else { columns[m].overlaps(cell) })
                .collect();
            match *under {
                [] => columns.push(Cell { text: String::new(), ..*cell }),
                [m] => {
                    (columns[m].left, columns[m].right) =
                        (columns[m].left.min(cell.left), columns[m].right.max(cell.right))
                }
                _ => {}
            }
        }
        columns.sort_by(|a, b| a.left.total_cmp(&b.left));
    }
    let place = |row: &Row| {
        let mut texts = vec![String::new(); columns.len()];
        for cell in &row.cells {
            let shared = |n: &usize| (columns[*n].right.min(cell.right) - columns[*n].left.max(cell.left)) as i64;
            (0..columns.len())
                .max_by_key(shared)
                .into_iter()
                .for_each(|n| texts[n] = format!("{} {}", texts[n], cell.text).trim().into());
        }
        texts
    };
    rows.iter().map(place).collect()
}

impl Cell {
    fn overlaps(&self, other: &Self) -> bool {
        self.left <= other.right && other.left <= self.right
    }
}

impl Row {
    fn of(line: &Line) -> Self {
        let mut cells: Vec<Vec<(&Glyph, bool)>> = Vec::new();
        let (mut before, mut is_spaced) = (None::<&Glyph>, false);
        for glyph in &line.glyphs {
            if glyph.text.trim().is_empty() {
                is_spaced |= !glyph.text.is_empty();
                continue;
            }
            let gap = before.map_or(f64::MAX, |before| (glyph.left - before.right) / glyph.size.max(before.size));
            // Some PDF producers fake bold by drawing a glyph twice.
            if before.is_some_and(|it| it.text == glyph.text && glyph.left - it.left < 0.2 * (it.right - it.left)) {
                continue;
            }
            let follows_bullet = cells.len() == 1 && is_bullet(&cells[0]);
            match cells.last_mut() {
                Some(cell) if gap < CELL_GAP || follows_bullet => cell.push((glyph, is_spaced || gap > WORD_GAP)),
                _ => cells.push(vec![(glyph, false)]),
            }
            (before, is_spaced) = (Some(glyph), false);
        }
        let cell = |glyphs: &Vec<(&Glyph, bool)>| {
            Some(Cell { left: glyphs.first()?.0.left, right: glyphs.last()?.0.right, text: in_reading_order(glyphs) })
        };
        let size = cells.iter().flatten().map(|(glyph, _)| glyph.size).fold(f64::MAX, f64::min);
        Self { baseline: line.baseline, size, cells: cells.iter().filter_map(cell).collect() }
    }
}

fn is_bullet(cell: &[(&Glyph, bool)]) -> bool {
    match cell {
        [(only, _)] => !only.text.contains(char::is_alphanumeric),
        [_, (last, _)] | [_, _, (last, _)] => matches!(&*last.text, "." | ")"),
        _ => false,
    }
}

/// Joins glyphs into text in reading order. They come from left to right, each with a flag for a preceding space.
/// Hebrew and Arabic are reversed, but the numbers and Latin words within them are not.
fn in_reading_order(glyphs: &[(&Glyph, bool)]) -> String {
    let mut pieces: Vec<(&str, bool)> = Vec::new();
    for (glyph, is_spaced) in glyphs {
        pieces.extend(is_spaced.then_some((" ", false)).into_iter().chain([(&*glyph.text, glyph.is_struck)]));
    }
    let firsts: String =
        pieces.iter().map(|(text, _)| text.chars().next().filter(|c| !c.is_control()).unwrap_or(' ')).collect();
    let count = |classes: &[BidiClass]| firsts.chars().filter(|c| classes.contains(&bidi_class(*c))).count();
    let right_to_left = count(&[BidiClass::R, BidiClass::AL]);
    if right_to_left > 0 {
        let base = if right_to_left >= count(&[BidiClass::L]) { Level::rtl() } else { Level::ltr() };
        let bidi = BidiInfo::new(&firsts, Some(base));
        let levels: Vec<_> = firsts.char_indices().map(|(at, _)| bidi.levels[at]).collect();
        pieces = BidiInfo::reorder_visual(&levels).into_iter().map(|n| pieces[n]).collect();
    }
    let mut text = String::new();
    for (piece, is_struck) in pieces {
        // Normalise ligatures and Arabic presentation forms to plain letters, so that a search finds them.
        let is_shape = piece.contains(|c| matches!(c, '\u{FB00}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}'));
        table::push_words(&mut text, "", &if is_shape { piece.nfkc().collect() } else { piece.to_owned() }, is_struck);
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
