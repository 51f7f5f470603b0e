//! Reads Excel workbooks and CSV files. Values are formatted roughly as their cells display them.

use std::io::Cursor;

use calamine::{Data, Dimensions, Reader, SheetVisible, Xls, XlsError, Xlsb, Xlsx};

use super::markdown::Markdown;
use super::{MAX_TEXT_BYTES, Unreadable};
use crate::mail::table;

type Bytes<'a> = Cursor<&'a [u8]>;

pub fn read(bytes: &[u8]) -> Result<String, Unreadable> {
    let workbook = Xlsx::new(Cursor::new(bytes)).map_err(|_| Unreadable::Damaged)?;
    sheets(workbook, |workbook, name| workbook.merge_cells_by_sheet_name(name).unwrap_or_default())
}

pub fn read_binary(bytes: &[u8]) -> Result<String, Unreadable> {
    sheets(Xlsb::new(Cursor::new(bytes)).map_err(|_| Unreadable::Damaged)?, |_, _| Vec::new())
}

pub fn read_old(bytes: &[u8]) -> Result<String, Unreadable> {
    match Xls::new(Cursor::new(bytes)) {
        Ok(workbook) => sheets(workbook, |_, _| Vec::new()),
        Err(XlsError::Password) => Err(Unreadable::Encrypted),
        Err(_) => Err(Unreadable::Damaged),
    }
}

/// Renders the visible sheets. Hidden sheets are left out, because they may hold private data such as margins.
fn sheets<'a, R: Reader<Bytes<'a>>>(
    mut workbook: R,
    merged: impl Fn(&mut R, &str) -> Vec<Dimensions>,
) -> Result<String, Unreadable> {
    let (mut out, mut bytes) = (Markdown::default(), 0);
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.visible != SheetVisible::Visible || sheet.typ != calamine::SheetType::WorkSheet {
            continue;
        }
        let range = workbook.worksheet_range(&sheet.name).map_err(|_| Unreadable::Damaged)?;
        let (styles, (top, left)) = (workbook.worksheet_style(&sheet.name).ok(), range.start().unwrap_or_default());
        let mut rows = Vec::new();
        for (row, values) in (top..).zip(range.rows()) {
            let show = |(column, value)| {
                let style = styles.as_ref().and_then(|styles| styles.get((row, column)));
                let code = style.and_then(|it| it.number_format.as_ref()).map_or("", |it| &it.format_code);
                let is_struck = style.and_then(|it| it.font.as_ref()).is_some_and(|font| font.has_strikethrough());
                let mut text = String::new();
                table::push_words(&mut text, "", shown(value, code).trim(), is_struck);
                bytes += text.len();
                text
            };
            rows.push((left..).zip(values).map(show).collect::<Vec<_>>());
            if bytes > MAX_TEXT_BYTES {
                break;
            }
        }
        for Dimensions { start, end } in merged(&mut workbook, &sheet.name) {
            let place =
                |(row, column): (u32, u32)| Some((row.checked_sub(top)? as usize, column.checked_sub(left)? as usize));
            place(start).zip(place(end)).into_iter().for_each(|(start, end)| repeat_over(&mut rows, start, end));
        }
        out.sheet(&sheet.name, &rows);
    }
    Ok(out.finish())
}

/// Copies a merged cell's value into each cell that it covers, unless it is a title in a row of its own.
fn repeat_over(rows: &mut [Vec<String>], (top, left): (usize, usize), (bottom, right): (usize, usize)) {
    let value = rows.get(top).filter(|row| table::filled(row) > 1).and_then(|row| row.get(left)).cloned();
    let covered = rows.iter_mut().take(bottom + 1).skip(top).flat_map(|row| row.iter_mut().take(right + 1).skip(left));
    if let Some(value) = value {
        covered.for_each(|cell| cell.clone_from(&value));
    }
}

fn shown(value: &Data, format_code: &str) -> String {
    match value {
        Data::Float(number) => formatted(*number, format_code),
        Data::Int(number) => formatted(*number as f64, format_code),
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let minutes = (time.as_f64() * 24.0 * 60.0).round() as i64;
            format!("{:02}:{:02}", minutes / 60, minutes % 60)
        }
        Data::DateTime(time) => {
            let pattern = if time.as_f64().fract() == 0.0 { "%Y-%m-%d" } else { "%Y-%m-%d %H:%M" };
            time.as_datetime().map_or_else(|| value.to_string(), |time| time.format(pattern).to_string())
        }
        _ => value.to_string(),
    }
}

/// Applies a number format's decimals, leading zeros, percent sign and unit (ECMA-376 §18.8.31), so 0.15 may be 15%.
fn formatted(number: f64, format_code: &str) -> String {
    let (mut before, mut digits, mut after) = (String::new(), String::new(), String::new());
    let mut characters = format_code.split(';').next().unwrap_or_default().chars();
    while let Some(character) = characters.next() {
        let literal = if digits.is_empty() { &mut before } else { &mut after };
        match character {
            '0' | '#' | '?' | '.' => digits.push(character),
            '"' => literal.extend(characters.by_ref().take_while(|c| *c != '"')),
            '[' => {
                let inside: String = characters.by_ref().take_while(|c| *c != ']').collect();
                literal.extend(inside.strip_prefix('$').and_then(|currency| currency.split('-').next()));
            }
            '\\' => literal.extend(characters.next()),
            '_' | '*' => drop(characters.next()),
            'E' | 'e' | '/' | '@' => return formatted(number, ""),
            ',' => {}
            _ => literal.push(character),
        }
    }
    if digits.is_empty() {
        // Round to fifteen digits as Excel does, which hides floating-point error.
        return format!("{number:.14e}").parse::<f64>().unwrap_or(number).to_string();
    }
    let number = if after.contains('%') && !format_code.contains("\"%") { number * 100.0 } else { number };
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let (decimals, zeros) = (fraction.len().min(15), whole.matches('0').count().min(20));
    // Excel rounds halves away from zero and Rust rounds them to even, so nudge the number outwards.
    let number = number * (1.0 + 4.0 * f64::EPSILON);
    let sign = if number < 0.0 { "-" } else { "" };
    format!("{sign}{}{:0zeros$.decimals$}{after}", before.trim_start(), number.abs())
}

/// Renders CSV as a table. The delimiter is detected, because Excel uses semicolons in locales with a decimal comma.
pub fn read_csv(text: &str) -> String {
    let text = text.trim_start_matches(['\n', ' ']);
    let (named, text) = match text.strip_prefix("sep=").and_then(|rest| rest.split_once('\n')) {
        Some((delimiter, rest)) => (delimiter.bytes().next(), rest),
        None => (None, text),
    };
    let unquoted: String = text.split('"').step_by(2).flat_map(str::chars).take(2_000).collect();
    let in_every_line = |delimiter: &u8| {
        let counts = unquoted
            .lines()
            .filter(|line| !line.trim().is_empty())
            .take(5)
            .map(|line| line.matches(char::from(*delimiter)).count());
        counts.fold((usize::MAX, 0), |(least, all), count| (least.min(count), all + count))
    };
    let delimiter = named.or([b',', b';', b'\t'].into_iter().max_by_key(in_every_line)).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter);
    let records = reader.from_reader(text.as_bytes()).into_records().flatten();
    let rows: Vec<Vec<String>> = records.map(|record| record.iter().map(String::from).collect()).collect();
    if rows.iter().filter(|row| table::filled(row) > 0).count() < 2 { text.into() } else { table::to_markdown(&rows) }
}

#[cfg(test)]
mod tests {
    use super::formatted;

    #[test]
    fn a_number_keeps_the_meaning_that_its_format_gives_it() {
        let cases = [
            (0.15, "0%", "15%"),
            (12.5, "#,##0.00\\ [$€-407];[Red]-#,##0.00", "12.50 €"),
            (-4.125, "\"$\"#,##0.00_)", "-$4.13"),
            (1067.0, "00000", "01067"),
            (0.1 + 0.2, "General", "0.3"),
            (3.0, "0.0 \"kg\"", "3.0 kg"),
        ];
        for (number, code, shown) in cases {
            assert_eq!(formatted(number, code), shown, "{code}");
        }
    }
}
