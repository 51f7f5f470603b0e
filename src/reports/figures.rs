//! The figures of a report. Each is defined by what one conversation contributes to it.

use crate::config::ReportSettings;
use crate::store::Conversation;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Sum,
    /// A median of durations in milliseconds.
    Median,
    Money,
}

pub struct Figure {
    pub key: &'static str,
    pub title: &'static str,
    pub kind: Kind,
    /// Returns the conversation's contribution, or `None` if it does not count towards this figure.
    pub of: fn(&Conversation, &ReportSettings) -> Option<f64>,
}

const fn sum(key: &'static str, title: &'static str, of: fn(&Conversation, &ReportSettings) -> Option<f64>) -> Figure {
    Figure { key, title, kind: Kind::Sum, of }
}

fn some(count: impl Into<i64>) -> Option<f64> {
    Some(count.into() as f64).filter(|count| *count > 0.0)
}

/// Returns whether the persona resolved the conversation. One that got no reply was resolved by whoever marked it so.
fn is_personas(it: &Conversation) -> bool {
    it.resolved_at.is_some() && it.first_reply_at.is_some() && !it.has_person
}

fn cost(it: &Conversation, settings: &ReportSettings) -> Option<f64> {
    let name = it.model.as_ref()?.split_once(' ')?.1;
    let (_, price) = settings.prices.iter().find(|(model, _)| model.trim().eq_ignore_ascii_case(name))?;
    Some((it.tokens[0] as f64 * price.input + it.tokens[1] as f64 * price.output) / 1e6)
}

pub const FIGURES: [Figure; 18] = [
    sum("conversations", "Conversations", |_, _| some(1)),
    sum("messages", "Messages received", |it, _| some(it.received)),
    sum("resolvedByPersona", "Resolved by the persona", |it, _| some(is_personas(it))),
    sum("confirmed", "… and confirmed by the customer", |it, _| some(is_personas(it) && it.is_confirmed)),
    sum("silent", "… with no word from the customer", |it, _| some(is_personas(it) && !it.is_confirmed)),
    sum("resolvedByPerson", "Resolved by a person", |it, _| some(it.resolved_at.is_some() && !is_personas(it))),
    sum("stillOpen", "Still open", |it, _| some(it.resolved_at.is_none())),
    sum("reopened", "Reopened", |it, _| some(it.is_reopened)),
    Figure {
        kind: Kind::Median,
        ..sum("firstReplyMillis", "Median time to first reply", |it, _| {
            Some((it.first_reply_at? - it.started_at) as f64)
        })
    },
    Figure {
        kind: Kind::Median,
        ..sum("resolutionMillis", "Median time to resolution", |it, _| Some((it.resolved_at? - it.started_at) as f64))
    },
    sum("draftsAsWritten", "Drafts sent as written", |it, _| some(it.drafts[0])),
    sum("draftsEdited", "Drafts edited", |it, _| some(it.drafts[1])),
    sum("draftsRejected", "Drafts rejected", |it, _| some(it.drafts[2])),
    sum("ratedGood", "Rated as helpful", |it, _| some(it.is_rated_good?)),
    sum("ratedBad", "Rated as not helpful", |it, _| some(!it.is_rated_good?)),
    sum("inputTokens", "Tokens in", |it, _| some(it.tokens[0])),
    sum("outputTokens", "Tokens out", |it, _| some(it.tokens[1])),
    Figure { kind: Kind::Money, ..sum("cost", "Cost", cost) },
];

impl Figure {
    /// Computes the figure over `conversations`. Returns `None` for a median or a cost with no data.
    pub fn over(&self, conversations: &[&Conversation], settings: &ReportSettings) -> Option<f64> {
        let mut values: Vec<_> = conversations.iter().filter_map(|it| (self.of)(it, settings)).collect();
        let middle = values.len() / 2;
        match self.kind {
            Kind::Median | Kind::Money if values.is_empty() => None,
            Kind::Median => Some(values.select_nth_unstable_by(middle, f64::total_cmp).1.max(0.0)),
            Kind::Sum => Some(values.iter().fold(0.0, |sum, value| sum + value)),
            Kind::Money => Some((values.iter().sum::<f64>() * 1e6).round() / 1e6),
        }
    }

    pub fn in_words(&self, value: Option<f64>) -> String {
        match (self.kind, value) {
            (_, None) => "–".into(),
            (Kind::Sum, Some(count)) => indicatif::HumanCount(count as u64).to_string(),
            (Kind::Median, Some(millis)) => crate::counting::duration(millis as i64),
            (Kind::Money, Some(cost)) => format!("{cost:.*}", if cost < 1.0 { 4 } else { 2 }),
        }
    }
}
