//! Gathers a page's glyphs into lines, in the order in which they were drawn. That keeps columns of prose apart.

use pdf_extract::{ColorSpace, MediaBox, OutputDev, OutputError, Path, PathOp, Transform};

/// How many lines to search back for a glyph's line. A table cell may be drawn after a wrapped cell to its left.
const LINES_BACK: usize = 6;
const MAX_RULES: usize = 5_000;
const NOTE_SIZE: f64 = 10.0;

/// A glyph's position is measured along its direction of writing, so that a rotated page reads like any other.
pub struct Glyph {
    pub text: String,
    pub left: f64,
    pub right: f64,
    pub size: f64,
    pub is_struck: bool,
}

pub struct Line {
    pub baseline: f64,
    pub size: f64,
    pub glyphs: Vec<Glyph>,
}

#[derive(Default)]
pub struct Page {
    lines: Vec<Line>,
    current: usize,
    /// The left end, right end and y position of each thin horizontal stroke.
    rules: Vec<[f64; 3]>,
}

type Outcome = Result<(), OutputError>;

impl Page {
    /// Adds `text` to the line whose baseline is within the rectangle, or else as a new line.
    pub fn add_note(&mut self, [x1, y1, x2, y2]: [f64; 4], text: String) {
        let (left, bottom, top) = (x1.min(x2), y1.min(y2), y1.max(y2));
        let glyph = Glyph { text: format!(" {text} "), left, right: left, size: NOTE_SIZE, is_struck: false };
        match self.lines.iter_mut().find(|line| (bottom - 2.0..top - 2.0).contains(&line.baseline)) {
            Some(line) => line.glyphs.push(glyph),
            None => {
                let at = self.lines.iter().rposition(|line| line.baseline > bottom).map_or(0, |above| above + 1);
                self.lines.insert(at, Line { baseline: bottom, size: NOTE_SIZE, glyphs: vec![glyph] });
            }
        }
    }

    pub fn strike(&mut self, [x1, y1, x2, y2]: [f64; 4]) {
        let struck = self.lines.iter().filter(|line| (y1.min(y2)..y1.max(y2)).contains(&line.baseline));
        self.rules.extend(struck.map(|line| [x1.min(x2), x1.max(x2), line.baseline + 0.3 * line.size]));
    }

    pub fn into_lines(mut self) -> Vec<Line> {
        self.rules.truncate(MAX_RULES);
        for Line { baseline, size, glyphs } in &mut self.lines {
            glyphs.sort_by(|a, b| a.left.total_cmp(&b.left));
            for [left, right, _] in
                self.rules.iter().filter(|[.., y]| (0.15..0.55).contains(&((y - *baseline) / *size)))
            {
                let is_crossed = |glyph: &&mut Glyph| (*left..*right).contains(&glyph.left.midpoint(glyph.right));
                glyphs.iter_mut().filter(is_crossed).for_each(|glyph| glyph.is_struck = true);
            }
        }
        self.lines
    }

    fn add_rules(&mut self, ctm: &Transform, path: &Path) -> Outcome {
        let place = |x: f64, y: f64| (x * ctm.m11 + y * ctm.m21 + ctm.m31, x * ctm.m12 + y * ctm.m22 + ctm.m32);
        let mut pen = (0.0, 0.0);
        for operation in &path.ops {
            let (from, to) = match *operation {
                PathOp::MoveTo(x, y) | PathOp::CurveTo(.., x, y) => (place(x, y), place(x, y)),
                PathOp::LineTo(x, y) => (pen, place(x, y)),
                PathOp::Rect(x, y, width, height) => (place(x, y), place(x + width, y + height)),
                PathOp::Close => continue,
            };
            pen = to;
            if (from.1 - to.1).abs() < 2.0 && (from.0 - to.0).abs() > 3.0 {
                self.rules.push([from.0.min(to.0), from.0.max(to.0), from.1.midpoint(to.1)]);
            }
        }
        Ok(())
    }
}

impl OutputDev for Page {
    fn output_character(&mut self, at: &Transform, width: f64, _: f64, font_size: f64, text: &str) -> Outcome {
        let (along, across) = (at.m11.hypot(at.m12).max(f64::EPSILON), at.m21.hypot(at.m22));
        let (cos, sin) = (at.m11 / along, at.m12 / along);
        let (left, baseline) = (at.m31 * cos + at.m32 * sin, at.m32 * cos - at.m31 * sin);
        let (size, right) = ((font_size * across).abs().max(1.0), left + width * font_size.abs() * along);
        let is_level = |line: &Line| (line.baseline - baseline).abs() < 0.5 * size.max(line.size);
        if !self.lines.get(self.current).is_some_and(is_level) {
            let mut recent = self.lines.iter().enumerate().rev().take(LINES_BACK);
            self.current = recent.find(|(_, line)| is_level(line)).map_or(self.lines.len(), |(n, _)| n);
        }
        if self.current == self.lines.len() {
            self.lines.push(Line { baseline, size, glyphs: Vec::new() });
        }
        self.lines[self.current].glyphs.push(Glyph { text: text.into(), left, right, size, is_struck: false });
        Ok(())
    }

    fn stroke(&mut self, ctm: &Transform, _: &ColorSpace, _: &[f64], path: &Path) -> Outcome {
        self.add_rules(ctm, path)
    }

    fn fill(&mut self, ctm: &Transform, _: &ColorSpace, _: &[f64], path: &Path) -> Outcome {
        // Only a single filled rectangle can act as a line. The edges of other filled shapes are ignored.
        let is_bar = matches!(*path.ops, [PathOp::Rect(..)]);
        if is_bar { self.add_rules(ctm, path) } else { Ok(()) }
    }

    fn begin_page(&mut self, _: u32, _: &MediaBox, _: Option<(f64, f64, f64, f64)>) -> Outcome {
        Ok(())
    }

    fn end_page(&mut self) -> Outcome {
        Ok(())
    }

    fn begin_word(&mut self) -> Outcome {
        Ok(())
    }

    fn end_word(&mut self) -> Outcome {
        Ok(())
    }

    fn end_line(&mut self) -> Outcome {
        Ok(())
    }
}
