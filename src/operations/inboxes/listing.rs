//! The parameters that all lists share: a time range, paging and filters.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::store::{MailFilter, Span};

const USUAL_PAGE: u32 = 50;
const LARGEST_PAGE: u32 = 200;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Paging {
    /// By default 50, and never more than 200.
    pub limit: Option<u32>,
    /// `next_page_token` of the page before.
    pub page_token: Option<String>,
    /// Oldest first.
    pub ascending: bool,
    pub before: Option<DateTime<Utc>>,
    pub after: Option<DateTime<Utc>>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MailQuery {
    #[serde(flatten)]
    pub paging: Paging,
    /// It has all of these.
    pub labels: Vec<String>,
    /// Each is a part of the sender's name or address.
    pub from: Vec<String>,
    /// The same as `from`.
    pub senders: Vec<String>,
    /// Each is a part of an address in To or Cc.
    pub to: Vec<String>,
    /// The same as `to`.
    pub recipients: Vec<String>,
    pub subject: Vec<String>,
    /// Each is a part of the subject or the text.
    pub text: Vec<String>,
    /// Its sender is proven, and has exactly this address or this domain.
    pub proven_from: Option<String>,
    pub include_spam: bool,
    pub include_blocked: bool,
    pub include_unauthenticated: bool,
    pub include_trash: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    pub q: String,
    #[serde(flatten)]
    pub paging: Paging,
}

/// What a page says besides its items.
#[derive(Serialize, JsonSchema)]
pub struct PageHead {
    count: usize,
    limit: u32,
    next_page_token: Option<String>,
}

impl Paging {
    pub fn span(&self) -> Result<Span> {
        let position = |token: &String| token.split_once('.').and_then(|(at, id)| Some((at.parse().ok()?, id.into())));
        let position = self.page_token.iter().filter(|token| !token.is_empty()).map(position).next();
        Ok(Span {
            before: self.before.map(|time| time.timestamp_millis()),
            after: self.after.map(|time| time.timestamp_millis()),
            ascending: self.ascending,
            position: position.map(|found| found.context("that is no page_token of this list")).transpose()?,
            limit: self.limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE),
        })
    }

    /// Returns one page of a list that is fully in memory. `place` gives an item's time and id.
    pub fn of<T>(&self, items: Vec<T>, place: impl Fn(&T) -> (i64, String)) -> Result<(PageHead, Vec<T>)> {
        let span = self.span()?;
        let is_within = |place: &(i64, String)| {
            span.before.is_none_or(|before| place.0 < before)
                && span.after.is_none_or(|after| place.0 > after)
                && span.position.as_ref().is_none_or(|last| if span.ascending { place > last } else { place < last })
        };
        let mut placed: Vec<_> = items.into_iter().map(|it| (place(&it), it)).filter(|(at, _)| is_within(at)).collect();
        placed.sort_by(|(a, _), (b, _)| if span.ascending { a.cmp(b) } else { b.cmp(a) });
        Ok(PageHead::cut(placed.into_iter().map(|(_, item)| item).collect(), &span, place))
    }
}

impl PageHead {
    /// Truncates sorted `items` to one page. The caller passes more than the limit to show that another page follows.
    pub fn cut<T>(mut items: Vec<T>, span: &Span, place: impl Fn(&T) -> (i64, String)) -> (Self, Vec<T>) {
        let has_more = items.len() > span.limit as usize;
        items.truncate(span.limit as usize);
        let next_page_token = items.last().filter(|_| has_more).map(place).map(|(at, id)| format!("{at}.{id}"));
        (Self { count: items.len(), limit: span.limit, next_page_token }, items)
    }
}

impl MailQuery {
    pub fn filter(&self) -> MailFilter {
        let lower = |texts: &[String]| texts.iter().map(|text| text.trim().to_lowercase()).collect::<Vec<_>>();
        let labels = lower(&self.labels);
        let included = [
            ("spam", self.include_spam),
            ("blocked", self.include_blocked),
            ("unauthenticated", self.include_unauthenticated),
            ("trash", self.include_trash),
        ];
        let hidden =
            included.into_iter().filter(|(label, is_included)| !is_included && !labels.iter().any(|it| it == label));
        let (from, to) =
            ([lower(&self.from), lower(&self.senders)].concat(), [lower(&self.to), lower(&self.recipients)].concat());
        let (subject, text) = (lower(&self.subject), lower(&self.text));
        let proven_from = self.proven_from.as_ref().map(|it| it.trim().trim_start_matches('@').to_lowercase());
        let hidden = hidden.map(|(label, _)| label).collect();
        MailFilter { hidden, proven_from, labels, from, to, subject, text, query: None }
    }
}

impl Search {
    pub fn filter(&self) -> Result<MailFilter> {
        anyhow::ensure!(!self.q.trim().is_empty(), "q is empty");
        Ok(MailFilter { query: Some(self.q.clone()), ..MailQuery::default().filter() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(testkit::seeded(64))]

        #[test]
        fn pages_give_each_item_once(times in prop::collection::vec(0..5i64, 0..20), limit in 1..6u32, ascending: bool) {
            let items: Vec<_> = times.iter().enumerate().map(|(n, at)| (*at, format!("a.{n}"))).collect();
            let (mut paging, mut seen) = (Paging { limit: Some(limit), ascending, ..Paging::default() }, Vec::new());
            loop {
                let (head, page) = paging.of(items.clone(), Clone::clone).unwrap();
                seen.extend(page);
                paging.page_token = head.next_page_token;
                if paging.page_token.is_none() {
                    break;
                }
            }
            let mut expected = items;
            expected.sort_by(|a, b| if ascending { a.cmp(b) } else { b.cmp(a) });
            prop_assert_eq!(seen, expected);
        }
    }
}
