//! Parses the figures in a text with their units, so that `4,90 €` and `EUR 4.9` compare equal.

use std::ops::Range;

const NUMBER_WORDS: [&str; 28] = [
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
    "twenty",
    "thirty",
    "forty",
    "fifty",
    "sixty",
    "seventy",
    "eighty",
    "ninety",
    "hundred",
];
const MONTHS: [&str; 12] = [
    "january januar janvier enero jan",
    "february februar février febrero feb",
    "march märz mars marzo mar",
    "april avril abril apr",
    "may mai mayo",
    "june juni juin junio jun",
    "july juli juillet julio jul",
    "august août agosto aug",
    "september septembre septiembre sep sept",
    "october oktober octobre octubre oct",
    "november novembre noviembre nov",
    "december dezember décembre diciembre dec",
];
/// Each entry lists the spellings of one currency. The first spelling is the canonical one.
const CURRENCIES: [&str; 8] = [
    "€ eur euro euros",
    "$ usd dollar dollars cad aud",
    "£ gbp pound pounds",
    "chf franc francs franken",
    "kr nok sek dkk kroner kronor",
    "¥ jpy cny yen yuan",
    "₹ inr rupee rupees",
    "zł pln",
];
const MEASURES: [&str; 7] = [
    "% percent prozent",
    "minute minutes min mins minuten minutos",
    "hour hours h hrs stunde stunden heure heures hora horas",
    "day days tag tage tagen werktage werktagen jour jours día días",
    "week weeks woche wochen semaine semaines semana semanas",
    "month months monat monate monaten mois mes meses",
    "year years jahr jahre jahren an ans año años",
];
/// Words that may come between a figure and its unit, as in "two to four working days".
const BETWEEN: [&str; 13] =
    ["-", "–", "to", "or", "and", "bis", "working", "business", "calendar", "full", "more", "th", "of"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    None,
    Money(&'static str),
    Measure(&'static str),
    /// The value is a day of this month.
    Month(usize),
    /// The value is the minutes since twelve o'clock.
    Clock,
}

#[derive(Debug)]
pub struct Figure {
    pub place: Range<usize>,
    /// Every possible reading of the figure: `1,000` is a thousand in England and one in Germany.
    pub values: Vec<f64>,
    pub unit: Unit,
    pub is_spelt_out: bool,
    /// The first character of the next token.
    next: char,
}

type Token<'a> = (usize, &'a str);

/// Splits `text` into numbers (with their inner separators), words and single symbols.
fn tokens(text: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    while let Some((rest, first)) = text.get(start..).and_then(|rest| Some((rest, rest.chars().next()?))) {
        let is_digit_at = |at: usize| rest.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        let goes_on = |(at, c): &(usize, char)| match first {
            '0'..='9' => c.is_ascii_digit() || ".,:'".contains(*c) && is_digit_at(at + 1),
            _ => first.is_alphabetic() && c.is_alphabetic() && c.is_ascii() | (*c < '\u{2e80}') || *at == 0,
        };
        let length = rest.char_indices().find(|it| !goes_on(it)).map_or(rest.len(), |(at, _)| at);
        if first == '\n' || !first.is_whitespace() && first != '*' {
            tokens.push((start, rest.get(..length).unwrap_or_default()));
        }
        start += length;
    }
    tokens
}

fn position_in(table: &[&'static str], word: &str) -> Option<usize> {
    let word = word.to_lowercase();
    table.iter().position(|spellings| spellings.split(' ').any(|it| it == word))
}

fn unit_in(table: &[&'static str], word: &str) -> Option<&'static str> {
    table[position_in(table, word)?].split(' ').next()
}

fn spelt_out(word: &str) -> Option<f64> {
    let n = NUMBER_WORDS.iter().position(|it| it.eq_ignore_ascii_case(word))? + 1;
    Some(if n <= 20 { n } else { (n - 18) * 10 } as f64)
}

fn values(digits: &str) -> Vec<f64> {
    let read = |decimal: char| {
        let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, "0"));
        let mut groups = whole.split(['.', ',', '\'']);
        groups.next();
        groups
            .all(|group| group.len() == 3)
            .then(|| format!("{}.{fraction}", whole.replace(['.', ',', '\''], "")).parse().ok())?
    };
    ['.', ','].into_iter().filter_map(read).collect()
}

pub fn figures(text: &str) -> Vec<Figure> {
    let tokens = tokens(text);
    let word = |n: Option<usize>| n.and_then(|n| tokens.get(n)).map_or("", |token| token.1);
    let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) || spelt_out(word).is_some();
    let mut found = Vec::new();
    for (n, &(start, written)) in tokens.iter().enumerate().filter(|(_, token)| is_number(token.1)) {
        let [before, after] = [n.checked_sub(1), Some(n + 1)].map(word);
        let is_filler = |it: &&str| is_number(it) || BETWEEN.iter().any(|filler| filler.eq_ignore_ascii_case(it));
        let named = (n + 1..n + 6).map(|n| word(Some(n))).find(|it| !is_filler(it)).unwrap_or_default();
        let named = if is_number(after) { "" } else { named };
        let mut add = |values, unit| {
            found.push(Figure {
                place: start..start + written.len(),
                values,
                unit,
                is_spelt_out: spelt_out(written).is_some(),
                next: after.chars().next().unwrap_or_default(),
            });
        };
        let parts: Vec<f64> = written.split(['.', ',', ':']).filter_map(|part| part.parse().ok()).collect();
        let is_half_day = ["am", "pm", "uhr", "a", "p"].contains(&&*after.to_lowercase())
            && (after.len() > 1 || word(Some(n + 2)) == ".");
        if let [hour, rest @ ..] = &parts[..]
            && (written.contains(':') || is_half_day)
        {
            add(vec![hour % 12.0 * 60.0 + rest.first().unwrap_or(&0.0)], Unit::Clock);
            continue;
        }
        let values = spelt_out(written).map_or_else(|| values(written), |value| vec![value]);
        let next = if ["st", "nd", "rd", "th", "."].contains(&after) { word(Some(n + 2)) } else { after };
        let month = [before, next, named].into_iter().find_map(|it| position_in(&MONTHS, it).filter(|_| it != "may"));
        let unit = match (unit_in(&CURRENCIES, before).or(unit_in(&CURRENCIES, named)), unit_in(&MEASURES, named)) {
            (Some(currency), _) => Unit::Money(currency),
            (_, Some(measure)) => Unit::Measure(measure),
            _ => month.filter(|_| written.len() <= 2).map_or(Unit::None, Unit::Month),
        };
        match values.is_empty() {
            // A date or a version, such as 31.01.2030.
            true => parts.into_iter().for_each(|part| add(vec![part], Unit::None)),
            false => add(values, unit),
        }
    }
    found
}

impl Figure {
    /// Returns whether `source` states this figure. A source figure without a unit, as in a table, can match any unit.
    pub fn is_stated_by(&self, source: &Self) -> bool {
        let as_hour = |it: &Self| it.values.iter().map(|value| value % 12.0 * 60.0).collect();
        let is_whole = source.values.iter().all(|value| value.fract() == 0.0);
        let (own, other): (Vec<_>, Vec<_>) = match (self.unit, source.unit) {
            (Unit::Clock, Unit::None) if source.values.iter().all(|value| *value <= 24.0) => {
                (self.values.clone(), as_hour(source))
            }
            (Unit::None, Unit::Clock) if self.values.iter().all(|value| *value <= 24.0) => {
                (as_hour(self), source.values.clone())
            }
            (own, other) if own == other || own == Unit::None && other != Unit::Clock => {
                (self.values.clone(), source.values.clone())
            }
            // The source figure is part of a phone number, or counts something else.
            (_, Unit::None) if is_whole && source.next.is_ascii_digit() => return false,
            (Unit::Money(_), Unit::None) if is_whole && source.next.is_alphabetic() => return false,
            (own, Unit::None) if own != Unit::Clock && !source.is_spelt_out => {
                (self.values.clone(), source.values.clone())
            }
            _ => return false,
        };
        own.iter().any(|value| other.contains(value))
    }
}
