//! A bar chart over time. Only the bars are drawn; the labels are text, so they keep their size on a phone.

use chrono::{DateTime, TimeDelta, Utc};
use maud::{Markup, html};

use super::parts::time;

pub struct Plot {
    pub title: &'static str,
    /// The figure for the whole period.
    pub headline: String,
    pub values: Vec<i64>,
    pub in_words: fn(i64) -> String,
    pub is_trouble: bool,
}

impl Plot {
    /// Draws one bar per value. Each bar covers one `step`, and the first begins at `start`.
    pub fn draw(&self, start: DateTime<Utc>, step: TimeDelta) -> Markup {
        let highest = self.values.iter().copied().max().unwrap_or(0);
        html! {
            figure.card.padded.plot.trouble[self.is_trouble] {
                figcaption { h3 { (self.title) } b { (self.headline) } }
                div.axis.top { @if highest > 0 { ((self.in_words)(highest)) } @else { "None in this time" } }
                svg viewBox={ "0 0 " (self.values.len() * 10) " 100" } preserveAspectRatio="none" role="img"
                    aria-label={ (self.title) " over time" } {
                    @for (n, value) in (0..).zip(&self.values).filter(|(_, value)| **value > 0) {
                        @let height = (value * 100 / highest).max(2);
                        rect x=(n * 10 + 1) y=(100 - height) width="8" height=(height) {
                            title { "From " (time(start + step * n)) ": " ((self.in_words)(*value)) }
                        }
                    }
                }
                div.axis { (time(start)) span { "Now" } }
            }
        }
    }
}
