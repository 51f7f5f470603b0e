//! Renders a table as Markdown, keeping every value under its heading.

#[derive(Default)]
pub(crate) struct Table {
    rows: Vec<Vec<Cell>>,
}

struct Cell {
    text: String,
    columns: usize,
    rows: usize,
}

impl Table {
    pub fn begin_row(&mut self) {
        self.rows.push(Vec::new());
    }

    pub fn begin_cell(&mut self, columns: usize, rows: usize) {
        if self.rows.is_empty() {
            self.begin_row();
        }
        let cell = Cell { text: String::new(), columns: columns.max(1), rows: rows.max(1) };
        if let Some(row) = self.rows.last_mut() {
            row.push(cell);
        }
    }

    /// Returns the text of the cell that was begun last.
    pub fn cell(&mut self) -> Option<&mut String> {
        Some(&mut self.rows.last_mut()?.last_mut()?.text)
    }

    pub fn widen_cell(&mut self, columns: usize) {
        self.rows.last_mut().and_then(|row| row.last_mut()).into_iter().for_each(|cell| cell.columns = columns.max(1));
    }

    /// Copies the text above into the current cell. Word marks continued cells instead of giving a row
    /// span.
    pub fn continue_cell_above(&mut self) {
        let [.., above, row] = &mut *self.rows else { return };
        let Some((cell, before)) = row.split_last_mut() else { return };
        let mut left = before.iter().fold(0_usize, |left, cell| left.saturating_add(cell.columns));
        let found = above.iter().find(|cell| left.checked_sub(cell.columns).map(|rest| left = rest).is_none());
        cell.text = found.map(|above| above.text.clone()).unwrap_or_default();
    }

    pub fn has_merged_cells(&self) -> bool {
        self.rows.iter().flatten().any(|cell| cell.columns > 1 || cell.rows > 1)
    }

    /// Returns the grid. A merged cell's text fills each position that it covers, unless it is alone in its
    /// row.
    pub fn into_rows(self) -> Vec<Vec<String>> {
        // A tiny input can declare huge spans, so their expansion is limited in proportion to the table's size.
        let mut room = 1_000 + self.rows.iter().flatten().map(|cell| 8 + 4 * cell.text.len()).sum::<usize>();
        let mut rows: Vec<Vec<Option<String>>> = vec![Vec::new(); self.rows.len()];
        for (top, cells) in self.rows.into_iter().enumerate() {
            let (mut left, is_banner) = (0, cells.len() == 1 && rows[top].is_empty());
            for Cell { text, columns, rows: height } in cells {
                left += rows[top].iter().skip(left).take_while(|taken| taken.is_some()).count();
                let (columns, height) = (if is_banner { 1 } else { columns }, height.min(rows.len() - top));
                let copies = columns.saturating_mul(height) - 1;
                let cost = copies.saturating_mul(text.len() + 4).saturating_add(left * (height - 1));
                let (columns, height) = if cost <= room { (columns, height) } else { (1, 1) };
                room = room.checked_sub(cost).unwrap_or(room);
                for row in &mut rows[top..top + height] {
                    row.resize(row.len().max(left + columns), None);
                    row[left..left + columns].fill(Some(text.trim().into()));
                }
                left += columns;
            }
        }
        rows.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect()).collect()
    }
}

pub(crate) fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

/// Renders the rows as Markdown. Empty rows and columns are dropped, and lone cells above the headings become titles.
pub(crate) fn to_markdown(rows: &[Vec<String>]) -> String {
    let rows: Vec<_> = rows.iter().filter(|row| filled(row) > 0).collect();
    let mut is_used = vec![false; rows.iter().map(|row| row.len()).max().unwrap_or(0)];
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        is_used[column] |= !cell.is_empty();
    }
    let width = is_used.iter().filter(|used| **used).count();
    let first_used = is_used.iter().position(|used| *used).unwrap_or(0);
    // A lone cell is a title only in the first column. After an empty corner cell, it is a column heading.
    let is_title = |row: &[String]| filled(row) == 1 && row.get(first_used).is_some_and(|cell| !cell.is_empty());
    let (titles, body) = rows.split_at(rows.iter().take_while(|row| is_title(row)).count());
    let mut lines: Vec<String> = titles.iter().map(|row| row.concat() + "\n").collect();
    for (n, row) in body.iter().enumerate() {
        let cells = row.iter().zip(&is_used).filter(|(_, used)| **used).map(|(cell, _)| escaped(cell));
        let mut cells: Vec<_> = cells.collect();
        if n == 0 {
            cells.resize(width, String::new());
        }
        lines.push(format!("| {} |", cells.join(" | ")));
        lines.extend((n == 0).then(|| "|---".repeat(width) + "|"));
    }
    lines.join("\n").trim_end().into()
}

fn escaped(cell: &str) -> String {
    cell.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}

/// Adds `words` to `text`, between `~~` if they are struck through. Adjacent struck words share one pair of marks.
pub(crate) fn push_words(text: &mut String, gap: &str, words: &str, is_struck: bool) {
    let core = words.trim();
    if !is_struck || core.is_empty() {
        return text.extend([gap, words]);
    }
    let (before, after) = words.split_once(core).unwrap_or_default();
    let end = text.len() - text.bytes().rev().take(8).take_while(|byte| *byte == b' ').count();
    let goes_on = text.get(..end).is_some_and(|text| text.ends_with("~~"));
    if goes_on {
        text.replace_range(end - 2..end, "");
    }
    text.extend([gap, before, if goes_on { "" } else { "~~" }, core, "~~", after]);
}
