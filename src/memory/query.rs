//! Parses a search query into keywords and the time period that it mentions.

use std::collections::HashSet;

use chrono::{DateTime, Datelike, Days, Month, Months, NaiveDate};

use crate::store::memory::{is_stop_word, words};

/// A longer query is cut down to its start and its end, which is where people put their question.
const MOST_CHARS: usize = 4000;
const MOST_KEYWORDS: usize = 96;
const DAY: f32 = 24.0 * 3600.0 * 1000.0;
/// How slowly a match decays after the period ends. People mention events some days after they happen.
const TOLD_WITHIN_DAYS: f32 = 7.0;

pub struct Query {
    text: String,
    pub keywords: Vec<String>,
    pub period: Option<Period>,
}

/// A year, a month or a day. A month without a year matches that month in any year.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    year: Option<i32>,
    month: Option<u32>,
    day: Option<u32>,
}

impl Query {
    pub fn parse(text: &str) -> Self {
        let text = match text.char_indices().nth_back(MOST_CHARS / 2) {
            Some((tail, _)) if tail > MOST_CHARS / 2 => {
                format!("{} {}", text.split_at(text.floor_char_boundary(MOST_CHARS / 2)).0, text.split_at(tail).1)
            }
            _ => text.into(),
        };
        let (all, mut seen) = (words(&text), HashSet::new());
        let mut keywords: Vec<_> = all.iter().filter(|word| seen.insert(*word)).cloned().collect();
        let is_telling = |word: &String| !is_stop_word(word);
        if keywords.iter().any(is_telling) {
            keywords.retain(is_telling);
        }
        if keywords.len() > MOST_KEYWORDS {
            keywords.drain(MOST_KEYWORDS / 2..keywords.len() - MOST_KEYWORDS / 2);
        }
        Self { text, keywords, period: Period::named_in(&all) }
    }

    /// Returns the query's text without `names`, or the whole text if nothing else would be left.
    pub fn without(&self, names: &[&String]) -> String {
        let is_name = |part: &&str| !names.is_empty() && words(part).iter().any(|word| names.contains(&word));
        let rest: Vec<_> = self.text.split_whitespace().filter(|part| !is_name(part)).collect();
        if rest.is_empty() { self.text.clone() } else { rest.join(" ") }
    }
}

impl Period {
    /// Finds a date such as `2026-05-08`, `8 May 2026`, `May 8th`, `in May` or `2026`.
    fn named_in(words: &[String]) -> Option<Self> {
        let word = |at: Option<usize>| at.and_then(|at| words.get(at)).map_or("", String::as_str);
        let year_of = |word: &str| word.parse().ok().filter(|year| (1900..2200).contains(year));
        let up_to = |word: &str, most| {
            word.trim_end_matches(char::is_alphabetic).parse().ok().filter(|n| (1..=most).contains(n))
        };
        let year = words.iter().find_map(|word| year_of(word));
        let at = |at: usize| {
            let [before, this, after, next] = [at.checked_sub(1), Some(at), Some(at + 1), Some(at + 2)].map(word);
            if let (Some(year), Some(month), 2) = (year_of(this), up_to(after, 12), after.len()) {
                return Some(Self { year: Some(year), month: Some(month), day: up_to(next, 31) });
            }
            let month = this.parse::<Month>().ok()?.number_from_month();
            let day = up_to(before, 31).or(up_to(after, 31));
            // "May", "March" and "Jan" are also ordinary words or names, so a month needs context to count as a date.
            let is_date = day.is_some() || year_of(after).is_some() || ["in", "of", "during", "last"].contains(&before);
            is_date.then_some(Self { year, month: Some(month), day })
        };
        (0..words.len()).find_map(at).or(year.map(|_| Self { year, month: None, day: None }))
    }

    /// Returns 1 if `at` is within the period, decaying towards 0 before and after it.
    pub fn closeness(self, at: i64) -> Option<f32> {
        let year = self.year.unwrap_or(DateTime::from_timestamp_millis(at)?.year());
        let first = NaiveDate::from_ymd_opt(year, self.month.unwrap_or(1), self.day.unwrap_or(1))?;
        let next = match (self.month, self.day) {
            (_, Some(_)) => first + Days::new(1),
            (Some(_), _) => first.checked_add_months(Months::new(1))?,
            _ => first.checked_add_months(Months::new(12))?,
        };
        let days_after =
            |date: NaiveDate| (at - date.and_time(Default::default()).and_utc().timestamp_millis()) as f32 / DAY;
        Some(days_after(first).min(-days_after(next) / TOLD_WITHIN_DAYS).min(0.0).exp())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn dates_are_read_as_people_write_them() {
        let read = |text| Query::parse(text).period.map(|Period { year, month, day }| (year, month, day));
        for text in ["on 2026-05-08?", "8 May, 2026", "May 8th 2026"] {
            assert_eq!(read(text), Some((Some(2026), Some(5), Some(8))), "{text}");
        }
        assert_eq!(read("back in June"), Some((None, Some(6), None)));
        assert_eq!(read("May I ask Jan about order 12345?"), None);
    }

    #[test]
    fn common_words_count_only_when_there_are_no_others() {
        assert_eq!(Query::parse("Where is the NEAR(\"key\") key*").keywords, ["near", "key"]);
        assert_eq!(Query::parse("The Who").keywords, ["the", "who"]);
    }

    proptest! {
        #![proptest_config(testkit::seeded(64))]

        #[test]
        fn any_text_is_a_bounded_query(text in "(\\PC{0,9} |feb |[0-9]{1,4}[ -]){0,900}", at: i32) {
            let query = Query::parse(&text);
            prop_assert!(query.keywords.len() <= MOST_KEYWORDS && query.without(&[]).chars().count() <= MOST_CHARS + 2);
            let closeness = query.period.and_then(|period| period.closeness(i64::from(at) * 1000));
            prop_assert!((0.0..=1.0).contains(&closeness.unwrap_or(0.0)));
        }
    }
}
