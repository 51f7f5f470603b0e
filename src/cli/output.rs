//! Standard output: text for people, or one JSON value for programs.

use std::io::{self, Write};

use anyhow::Result;
use chrono::{DateTime, Local, Utc};
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

const CELL_CHARS: usize = 90;
const TABLE_ROWS: u32 = 1000;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let line = if self.json { serde_json::to_string(value)? } else { printable(text().trim_end()) };
        Ok(writeln!(io::stdout(), "{line}")?)
    }

    /// Calls `fetch` with a row limit. Without `--limit`, JSON output gets all rows and a table gets `TABLE_ROWS`.
    pub async fn rows<T, E>(
        self,
        limit: Option<u32>,
        fetch: impl AsyncFnOnce(u32) -> Result<Vec<T>, E>,
    ) -> Result<Vec<T>, E> {
        let asked = limit.or(self.json.then_some(u32::MAX));
        let (mut rows, shown) = (fetch(asked.unwrap_or(TABLE_ROWS + 1)).await?, asked.unwrap_or(TABLE_ROWS) as usize);
        if asked.is_none() && rows.len() > shown {
            eprintln!("Only the first {shown} are shown; --limit or --json gives more.");
        }
        rows.truncate(shown);
        Ok(rows)
    }

    /// Prints `rows` as a table or as JSON. In place of an empty table, prints the hint `when_empty`.
    pub fn table<T: Serialize, const N: usize>(
        self,
        rows: &[T],
        when_empty: &str,
        header: [&str; N],
        cells: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        self.show(&rows, || {
            if rows.is_empty() {
                return when_empty.into();
            }
            let rows = rows.iter().map(|row| cells(row).map(|cell| shortened(&cell)));
            Table::new().load_preset(presets::UTF8_FULL_CONDENSED).set_header(header).add_rows(rows).to_string()
        })
    }
}

/// Replaces control and bidi override characters, so that a sender's text cannot manipulate the terminal.
pub fn printable(text: &str) -> String {
    let is_harmless = |c: char| matches!(c, '\n' | '\t') || !c.is_control() && !matches!(c, '\u{202a}'..='\u{202e}');
    text.chars().filter(|c| *c != '\r').map(|c| if is_harmless(c) { c } else { '\u{fffd}' }).collect()
}

fn shortened(cell: &str) -> String {
    let line = cell.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= CELL_CHARS { line } else { line.chars().take(CELL_CHARS - 1).chain(['…']).collect() }
}

pub fn local_time(time: DateTime<Utc>) -> String {
    time.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Returns whether the error is a broken pipe, as after `| head`.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Creates a progress bar on standard error, shown only on a terminal. The bar is cleared when it is dropped.
pub fn progress(what: &'static str) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}").unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(0).with_style(style).with_message(what).with_finish(ProgressFinish::AndClear);
    bar.tick();
    bar
}
