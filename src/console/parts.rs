//! Small pieces that several pages are made of.

use std::sync::LazyLock;

use chrono::{DateTime, Local, SecondsFormat, Utc};
use maud::{Markup, PreEscaped, Render, html};
use regex::Regex;

use crate::contact::{ChannelKind, Contact};
pub(super) use crate::counting::{counted, duration};
use crate::envelope::ID_LENGTH;
use crate::operations::threads::Call;
use crate::store::CallStatus;

pub const PAGE: u32 = 50;

/// Returns the name and display title of each kind of channel.
pub fn channels() -> [(&'static str, &'static str); ChannelKind::ALL.len()] {
    ChannelKind::ALL.map(|kind| (kind.name(), kind.title()))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

pub fn badge(tone: Tone, text: impl Render) -> Markup {
    html! { span.badge.good[tone == Tone::Good].warn[tone == Tone::Warn].bad[tone == Tone::Bad] { (text) } }
}

/// Renders a badge for the state of a delivery or a queue entry.
pub fn state(state: &str) -> Markup {
    let tone = match state {
        "sent" => Tone::Good,
        "waiting" | "held" | "pending" => Tone::Warn,
        "failed" | "quarantined" => Tone::Bad,
        _ => Tone::Plain,
    };
    badge(tone, capitalised(state))
}

/// Renders a time. The script rewrites it in the reader's time zone and language.
pub fn time(at: DateTime<Utc>) -> Markup {
    let text = at.with_timezone(&Local).format("%-d %b %Y, %H:%M");
    html! { time datetime=(at.to_rfc3339_opts(SecondsFormat::Secs, true)) { (text) } }
}

pub fn avatar(name: &str) -> Markup {
    let initial = name.chars().find(|c| c.is_alphanumeric()).unwrap_or('?').to_uppercase();
    let hue = name.bytes().fold(0, u8::wrapping_add) % 6;
    html! { span.avatar data-hue=(hue) aria-hidden="true" { (initial.to_string()) } }
}

pub fn heading(title: &str, about: impl Render, beside: Markup) -> Markup {
    html! { header.heading { div { h1 dir="auto" { (title) } p { (about) } } (beside) } }
}

pub fn back(path: &str, label: &str) -> Markup {
    html! { a.back href=(path) { "← " (label) } }
}

pub fn empty(title: &str, help: &str) -> Markup {
    html! { div.empty { h2 { (title) } p { (with_code(help)) } } }
}

/// Renders text, showing the parts between backticks as code.
pub fn with_code(text: &str) -> Markup {
    html! { @for (n, part) in text.split('`').enumerate() { @if n % 2 == 1 { code { (part) } } @else { (part) } } }
}

/// Removes ids and OS error numbers from one of the gateway's messages, since they are useful only in a log.
pub fn for_people(text: &str) -> String {
    static NOISE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r" \((os error \d+|[0-9a-f]{16})\)").ok());
    let is_id = |word: &str| word.get(..ID_LENGTH).is_some_and(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let text =
        text.split_once(' ').filter(|(first, _)| is_id(first)).map_or(text.into(), |(_, rest)| format!("It {rest}"));
    NOISE.as_ref().map_or(text.clone(), |noise| noise.replace_all(&text, "").into())
}

/// Renders a message after cleaning it with [`for_people`].
pub fn explanation(text: &str) -> Markup {
    with_code(&for_people(text))
}

/// Renders the "N more" line under a truncated list.
pub fn and_more(count: usize, advice: &str) -> Markup {
    html! { @if count > 0 { p.more { (count) " more " (advice) } } }
}

pub fn action(path: &str, label: &str) -> Markup {
    html! { form method="post" action=(path) { button { (label) } } }
}

/// Renders a button that asks for confirmation first, for an action that cannot be undone.
pub fn confirmed_action(path: &str, label: &str, question: &str) -> Markup {
    html! { form method="post" action=(path) data-confirm=(question) { button.danger { (label) } } }
}

/// Renders `option` elements from pairs of value and label, with `chosen` selected.
pub fn options<V: AsRef<str>>(chosen: &str, all: impl IntoIterator<Item = (V, impl Render)>) -> Markup {
    html! {
        @for (value, label) in all { option value=(value.as_ref()) selected[value.as_ref() == chosen] { (label) } }
    }
}

/// Renders a `textarea`'s content. An HTML parser drops a leading line break there, so an extra one is added.
pub fn editable(text: &str) -> Markup {
    html! { "\n" (text) }
}

pub fn link(path: &str, query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    format!("{path}?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish())
}

pub fn older(path: &str, filter: &[(&str, &str)], next: Option<&str>) -> Markup {
    html! {
        @if let Some(next) = next {
            a.more rel="next" href=(link(path, &[filter, &[("cursor", next)]].concat())) { "Show older" }
        }
    }
}

/// Returns a form field's trimmed value, or `None` if it is blank.
pub fn given(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

pub fn thread_path(persona: &str, thread: &str) -> String {
    format!("/threads/{persona}/{thread}")
}

pub fn subject(subject: &str) -> &str {
    given(subject).unwrap_or("(no subject)")
}

/// Renders Markdown. Raw HTML in it is shown as text, and the result loads no remote content.
pub fn markdown(text: &str) -> Markup {
    html! { div.prose dir="auto" { (PreEscaped(crate::mail::markdown_to_html(text))) } }
}

pub fn plain(text: &str) -> Markup {
    html! { div.plain dir="auto" { (text.trim()) } }
}

pub fn tool_call(Call { tool, arguments, status, result }: &Call) -> Markup {
    let outcome = match status {
        CallStatus::Done => badge(Tone::Good, "Done"),
        CallStatus::Failed => badge(Tone::Bad, "Failed"),
        CallStatus::Held => badge(Tone::Warn, "Held for approval"),
        CallStatus::Unknown => badge(Tone::Warn, "Outcome unknown"),
    };
    html! {
        details.fold {
            summary { "Used " code { (tool) } (outcome) } pre { (format!("{arguments:#}")) } pre { (result) }
        }
    }
}

pub fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn channel_name(channel: &str) -> &str {
    ChannelKind::named(channel).map_or(channel, |kind| kind.title())
}

pub fn labels(contacts: &[Contact]) -> String {
    contacts.iter().map(Contact::label).collect::<Vec<_>>().join(", ")
}
